//! Why a handshake fails, on TCP or QUIC, and how that is counted and told.

use super::report;
use crate::context::{Context, warn_of_overload};
use crate::proxy_protocol::BadHeader;
use manyshake_batch::Queue;
use manyshake_metrics::{Event, Incident};
use manyshake_quic::ConnectError;
use manyshake_tls::quic::FailedHandshake;
use manyshake_tls::record::Alert;
use manyshake_tls::{ClientHello, HandshakeCause, HandshakeError, HelloError, Transport};
use std::io;
use std::net::SocketAddr;

/// Each says what the log does.
#[allow(missing_docs)]
#[derive(Debug, thiserror::Error)]
pub enum HandshakeFailure {
    #[error("it took too long")]
    TimedOut,
    #[error("it had waited longest when there were too many handshakes")]
    Evicted,
    #[error("there are too many handshakes")]
    TooManyHandshakes,
    #[error("there are too many connections")]
    TooManyConnections,
    #[error("the signing queue is full")]
    SigningQueueFull,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    ProxyHeader(#[from] BadHeader),
    #[error("it sent a PROXY header, and is not in accept_proxy_from")]
    UnlistedProxy,
    #[error("it is in accept_proxy_from, and QUIC has no PROXY header")]
    ProxiedQuic,
    #[error("it was an ACME challenge, which is now answered")]
    Challenge,
    #[error(transparent)]
    Hello(#[from] HelloError),
    #[error(transparent)]
    Postgres(#[from] crate::postgres::Refusal),
    #[error(transparent)]
    Quic(ConnectError),
    #[error("{error}")]
    Tls {
        error: HandshakeError,
        alert: Vec<u8>,
    },
}

impl From<HandshakeError> for HandshakeFailure {
    fn from(error: HandshakeError) -> Self {
        let record = error.alert().map(|alert| alert.to_plain_record().into());
        Self::Tls {
            error,
            alert: record.unwrap_or_default(),
        }
    }
}

impl HandshakeFailure {
    /// A handshake whose signature `queue` has just refused fails for that, whatever rustls says.
    pub fn unless_refused_by(self, queue: &Queue) -> Self {
        match queue.has_refused() {
            true => Self::SigningQueueFull,
            false => self,
        }
    }

    /// Counts it, and logs it unless there have been too many. `hello` is the client's, if that has
    /// come on TCP.
    pub fn report(
        &self,
        context: &Context,
        transport: Transport,
        client: SocketAddr,
        hello: Option<&ClientHello>,
    ) {
        let hello = hello.or(self.of_quic().and_then(|it| it.hello.as_ref()));
        let certificate = self.tls_error().and_then(HandshakeError::certificate);
        let describe = || report::incident(client, hello, certificate);
        if let Some(cause) = self.count_as(context, hello, describe) {
            report::log(cause, self, (transport, client), hello, describe);
        }
    }

    /// Counts it.
    pub fn count(&self, context: &Context) {
        self.count_as(context, None, Incident::now);
    }

    fn count_as(
        &self,
        context: &Context,
        hello: Option<&ClientHello>,
        describe: impl FnOnce() -> Incident,
    ) -> Option<HandshakeCause> {
        let Some(cause) = self.cause() else {
            context.metrics.count(Event::TlsChallenge);
            return None;
        };
        let cause = hello.map_or(cause, |hello| cause.for_hello(hello));
        context.metrics.count_failed_handshake(cause, describe);
        match self {
            Self::Evicted | Self::TooManyHandshakes => warn_of_overload("handshakes"),
            Self::SigningQueueFull => warn_of_overload("signatures"),
            Self::TooManyConnections => {
                context.report_overload(Event::TooManyConnections, "connections")
            }
            _ => {}
        }
        Some(cause)
    }

    /// Whether to spend nothing more on the client.
    pub fn is_overload(&self) -> bool {
        matches!(
            self,
            Self::Evicted
                | Self::TooManyHandshakes
                | Self::TooManyConnections
                | Self::SigningQueueFull
        )
    }

    /// `None` for an ACME challenge, which has not failed.
    fn cause(&self) -> Option<HandshakeCause> {
        use HandshakeCause as Cause;
        Some(match self {
            Self::Challenge => return None,
            Self::TimedOut => Cause::Timeout,
            Self::Evicted => Cause::Evicted,
            Self::TooManyHandshakes => Cause::TooManyHandshakes,
            Self::TooManyConnections => Cause::TooManyConnections,
            Self::SigningQueueFull => Cause::SigningQueueFull,
            Self::ProxyHeader(_) | Self::ProxiedQuic => Cause::BadProxyHeader,
            Self::UnlistedProxy => Cause::UnlistedProxy,
            Self::Hello(error) => error.cause(),
            Self::Postgres(_) | Self::Quic(ConnectError::Junk) => Cause::NotTls,
            Self::Quic(ConnectError::Alert(alert, _)) => Cause::of_alert(*alert),
            Self::Tls { .. } | Self::Quic(ConnectError::Refused(..)) => {
                (self.tls_error()).map_or(Cause::Malformed, HandshakeError::cause)
            }
            Self::Io(_) | Self::Quic(_) => Cause::Abandoned,
        })
    }

    fn tls_error(&self) -> Option<&HandshakeError> {
        match self {
            Self::Tls { error, .. } => Some(error),
            _ => self.of_quic()?.error.as_ref(),
        }
    }

    fn of_quic(&self) -> Option<&FailedHandshake> {
        use ConnectError::{Abandoned, Alert, Refused};
        match self {
            Self::Quic(Abandoned(known) | Alert(_, known) | Refused(_, known)) => Some(known),
            _ => None,
        }
    }

    /// What to tell the client.
    pub fn into_reply(self) -> Vec<u8> {
        const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\n\
            Content-Length: 56\r\nConnection: close\r\n\r\n\
            This port speaks TLS. Use https:// in place of http://.\n";
        match self {
            Self::Hello(HelloError::PlainHttp) => USE_HTTPS.into(),
            Self::Hello(error) => (error.alert().into_iter())
                .flat_map(Alert::to_plain_record)
                .collect(),
            Self::TooManyHandshakes | Self::TooManyConnections | Self::SigningQueueFull => {
                Alert::InternalError.to_plain_record().into()
            }
            Self::Tls { alert, .. } => alert,
            Self::Postgres(refusal) => refusal.to_message(),
            _ => Vec::new(),
        }
    }
}

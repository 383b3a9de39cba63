//! Why a handshake fails, on TCP or QUIC, and how that is counted and told.

use crate::context::Context;
use crate::proxy_protocol::BadHeader;
use manyshake_batch::Queue;
use manyshake_metrics::Event;
use manyshake_quic::ConnectError;
use manyshake_tls::record::Alert;
use manyshake_tls::{HandshakeError, HelloError, Transport};
use std::io;
use std::net::SocketAddr;

/// Each says what the debug log does.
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

    /// Counts it, and logs it if that is asked for.
    pub fn report(&self, context: &Context, transport: Transport, peer: SocketAddr) {
        self.count(context);
        if manyshake_metrics::log_limits::tells_of_bad_clients() {
            match transport {
                Transport::Tcp => tracing::debug!("handshake with {peer} failed: {self}"),
                Transport::Quic => tracing::debug!("QUIC handshake with {peer} failed: {self}"),
            }
        }
    }

    /// Counts it.
    pub fn count(&self, context: &Context) {
        match (self, self.event()) {
            (Self::Evicted | Self::TooManyHandshakes, event) => {
                context.report_overload(event, "handshakes")
            }
            (Self::TooManyConnections, event) => context.report_overload(event, "connections"),
            (Self::SigningQueueFull, event) => context.report_overload(event, "signatures"),
            (_, event) => context.metrics.count(event),
        }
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

    fn event(&self) -> Event {
        match self {
            Self::Evicted => Event::HandshakeEvicted,
            Self::TooManyHandshakes => Event::TooManyHandshakes,
            Self::TooManyConnections => Event::TooManyConnections,
            Self::SigningQueueFull => Event::SigningQueueFull,
            Self::Quic(ConnectError::Junk) => Event::NotTls,
            Self::Quic(ConnectError::Refused(_)) => Event::HandshakeRefused,
            Self::Quic(_) => Event::HandshakeAbandoned,
            Self::TimedOut => Event::HandshakeTimedOut,
            Self::Challenge => Event::TlsChallenge,
            Self::Io(_) => Event::HandshakeAbandoned,
            Self::ProxyHeader(_) | Self::UnlistedProxy | Self::ProxiedQuic => Event::BadProxyHeader,
            Self::Hello(HelloError::PlainHttp | HelloError::NotTls) | Self::Postgres(_) => {
                Event::NotTls
            }
            Self::Hello(_) | Self::Tls { .. } => Event::HandshakeRefused,
        }
    }

    /// What to tell the client.
    pub fn into_reply(self) -> Vec<u8> {
        const USE_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\n\
            Content-Length: 56\r\nConnection: close\r\n\r\n\
            This port speaks TLS. Use https:// in place of http://.\n";
        match self {
            Self::Hello(HelloError::PlainHttp) => USE_HTTPS.into(),
            Self::Hello(HelloError::Malformed(alert)) => alert.to_plain_record().into(),
            Self::TooManyHandshakes | Self::TooManyConnections | Self::SigningQueueFull => {
                Alert::InternalError.to_plain_record().into()
            }
            Self::Tls { alert, .. } => alert,
            Self::Postgres(refusal) => refusal.to_message(),
            _ => Vec::new(),
        }
    }
}

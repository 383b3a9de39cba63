//! Drives rustls through a handshake, and takes the keys from it at the end.

mod hidden;

use crate::cipher::{Ciphers, TAG_LEN};
use crate::ech::Ech;
use crate::record::{APPLICATION_DATA, Alert, HANDSHAKE, HEADER_LEN, MAX_RECORD_LEN};
use crate::{ClientChain, ClientHello, Group, Session, Suite};
use hidden::Hidden;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{ConnectionState, EncodeError, EncodeTlsData, UnbufferedStatus};
use rustls::{CommonState, HandshakeKind, ServerConfig, server::ServerConnectionData};
use rustls::{Error, InvalidMessage, PeerMisbehaved, ProtocolVersion};
use std::sync::Arc;

/// Bounds what rustls leaves unconsumed: a handshake message of 64 KiB, and the records around it.
const MAX_PENDING: usize = 128 << 10;

/// Spares the first flight from growing record by record.
const USUAL_FLIGHT_LEN: usize = 4 << 10;

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum HandshakeError {
    #[error(transparent)]
    Tls(#[from] Error),
    #[error("a handshake message is too long")]
    TooLong,
    #[error("the second ClientHello breaks a rule of ECH")]
    SecondHello(Alert),
    #[error("the client ended the handshake")]
    Abandoned,
    #[error("no site has the name that it asked for")]
    NoSite,
    #[error("the site does not serve HTTP/3")]
    NoHttp3,
    #[error("no ACME challenge is under way for the name that it asked for")]
    NoChallenge,
    #[error("the negotiated cipher is not one of ours")]
    UnknownCipher,
}

impl HandshakeError {
    /// What to send, if a hello was refused and rustls has sent no alert.
    pub fn alert(&self) -> Option<Alert> {
        match self {
            Self::NoSite => Some(Alert::UnrecognizedName),
            Self::NoHttp3 | Self::NoChallenge => Some(Alert::NoApplicationProtocol),
            Self::SecondHello(alert) => Some(*alert),
            // rustls has no alert of its own for this.
            Self::Tls(Error::PeerMisbehaved(PeerMisbehaved::ServerNameDifferedOnRetry)) => {
                Some(Alert::IllegalParameter)
            }
            _ => None,
        }
    }
}

/// A version of TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Version {
    Tls12,
    Tls13,
}

impl Version {
    /// The name that OpenSSL and nginx use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tls12 => "TLSv1.2",
            Self::Tls13 => "TLSv1.3",
        }
    }
}

/// What the two sides agreed on.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Negotiated {
    pub version: Version,
    pub resumed: bool,
    pub alpn: Option<Vec<u8>>,
    pub suite: Suite,
    /// A resumed TLS 1.2 session has none.
    pub group: Option<Group>,
    /// Verified, in this handshake or again when its session resumed.
    pub client: Option<Arc<ClientChain>>,
}

impl Negotiated {
    /// For a handshake that is complete, or has accepted early data. `None` if it has no suite yet.
    pub fn new(state: &CommonState) -> Option<Self> {
        let suite = Suite::of(state.negotiated_cipher_suite()?.suite())?;
        let group = state.negotiated_key_exchange_group();
        let chain = state.peer_certificates().filter(|chain| !chain.is_empty());
        Some(Self {
            version: suite.version(),
            resumed: state.handshake_kind() == Some(HandshakeKind::Resumed),
            alpn: state.alpn_protocol().map(<[u8]>::to_vec),
            suite,
            group: group.and_then(|group| Group::of(group.name())),
            client: chain.map(|chain| ClientChain(chain.to_vec()).into()),
        })
    }
}

/// The outcome of a handshake.
pub struct Established {
    /// The record layer, ready for the first record in each direction. Boxed, because each move
    /// would leave a copy of its keys behind.
    pub session: Box<Session>,
    /// What was agreed.
    pub negotiated: Negotiated,
    /// What arrived behind the client's Finished. It belongs to `session`.
    pub unread: Vec<u8>,
}

/// A handshake under way.
pub struct Handshake {
    connection: UnbufferedServerConnection,
    ciphers: Ciphers,
    has_slow_key: bool,
    issues_tickets: bool,
    hidden: Option<Box<Hidden>>,
    /// What rustls has yet to see.
    input: Vec<u8>,
    /// The records that rustls has seen and still needs.
    pending: Vec<u8>,
    output: Vec<u8>,
}

impl Handshake {
    pub(crate) fn new(
        config: Arc<ServerConfig>,
        hello: &ClientHello,
        has_slow_key: bool,
        ciphers: Ciphers,
    ) -> Result<Self, HandshakeError> {
        let issues_tickets = config.send_tls13_tickets > 0;
        let connection = UnbufferedServerConnection::new(config)?;
        Ok(Self {
            connection,
            ciphers,
            has_slow_key,
            issues_tickets,
            hidden: None,
            input: hello.to_records(),
            pending: vec![],
            output: Vec::with_capacity(USUAL_FLIGHT_LEN),
        })
    }

    /// Takes what [`crate::Sites::open_ech`] gave for its hello.
    pub fn with_ech(mut self, ech: Option<Ech>) -> Self {
        self.hidden = ech.map(Hidden::new);
        self
    }

    /// Adds bytes from the client.
    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// Whether [`Self::advance`] may have work for the queue, which it can wait for on a fiber.
    pub fn may_suspend(&self) -> bool {
        // No step that follows a complete key exchange has any.
        self.connection.negotiated_key_exchange_group().is_none()
    }

    /// Whether that may be a signature that even a lone client waits for, so that it needs a fiber.
    pub fn may_wait_long(&self) -> bool {
        // TLS 1.2 signs in its first step, and completes its exchange in the second.
        let has_signed = self.connection.protocol_version() == Some(ProtocolVersion::TLSv1_2);
        self.has_slow_key && self.may_suspend() && !has_signed
    }

    /// Whether it is known that nothing of ours will answer the client's next flight: no Finished, no
    /// ticket, and not the settings of HTTP/2.
    pub fn ends_in_silence(&self) -> bool {
        let has_last_word = match self.connection.protocol_version() {
            Some(ProtocolVersion::TLSv1_3) => self.issues_tickets || self.may_suspend(),
            _ => self.connection.handshake_kind() != Some(HandshakeKind::Resumed),
        };
        !has_last_word && self.connection.alpn_protocol() != Some(b"h2")
    }

    /// Processes what has been received, and returns whether the handshake is complete. Whatever
    /// the result, there may be output to send: after an error it is the alert.
    pub fn advance(&mut self) -> Result<bool, HandshakeError> {
        let input = std::mem::take(&mut self.input);
        let mut rest = &input[..];
        // rustls sees one more record at a time, so that it stops at the client's Finished.
        while self.connection.is_handshaking()
            && let Some(record) = take_record(&mut rest)
        {
            self.take(record)
                .inspect_err(|error| self.encode_alert(error))?;
        }
        self.input = match input.len() - rest.len() {
            0 => input,
            _ => rest.to_vec(),
        };
        Ok(!self.connection.is_handshaking())
    }

    /// Takes the bytes to send to the client.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Ends a complete handshake, whose output has been taken.
    pub fn finish(self) -> Result<Established, HandshakeError> {
        let negotiated = Negotiated::new(&self.connection).ok_or(HandshakeError::UnknownCipher)?;
        let (secrets, schedule) = self.connection.dangerous_into_kernel_connection()?;
        let session = Session::new(negotiated.version, self.ciphers, secrets, schedule);
        Ok(Established {
            session: session.ok_or(HandshakeError::UnknownCipher)?,
            negotiated,
            unread: self.input,
        })
    }

    /// Shows `record` to rustls, unless it is part of an outer hello.
    fn take(&mut self, record: &[u8]) -> Result<(), HandshakeError> {
        let Some(hidden) = self.hidden.as_mut().filter(|hidden| hidden.wants(record)) else {
            return self.show(record);
        };
        let inner = hidden.gather(record).map_err(HandshakeError::SecondHello)?;
        inner.map_or(Ok(()), |inner| self.show(&inner.to_records()))
    }

    fn show(&mut self, record: &[u8]) -> Result<(), HandshakeError> {
        let start = self.pending.len();
        self.pending.extend_from_slice(record);
        self.process()?;
        // rustls skips early data by failing to decrypt it (RFC 8446, section 4.2.10), but does
        // not discard it. Left here, it would be tried and counted again with every later record.
        let is_kept = self.pending.len() == start + record.len();
        if is_kept && record[0] == APPLICATION_DATA && !is_opened_fragment(&self.pending[start..]) {
            self.pending.truncate(start);
        }
        match self.pending.len() {
            ..=MAX_PENDING => Ok(()),
            _ => Err(HandshakeError::TooLong),
        }
    }

    fn encode_alert(&mut self, error: &HandshakeError) {
        if let Some(alert) = error.alert() {
            self.output.extend(alert.to_plain_record());
        } else if let HandshakeError::TooLong
        | HandshakeError::Tls(Error::InvalidMessage(
            InvalidMessage::HandshakePayloadTooLarge,
        )) = error
            && !self.connection.wants_write()
        {
            // rustls has sent nothing, and only it has the keys. An over-long record makes it
            // send the decode_error that is due.
            self.pending.extend([HANDSHAKE, 3, 3, 0xff, 0xff]);
            drop(self.connection.process_tls_records(&mut self.pending));
        }
        while self.connection.wants_write() {
            match self.connection.process_tls_records(&mut []).state {
                Ok(ConnectionState::EncodeTlsData(data)) => encode(data, &mut self.output),
                _ => break,
            }
        }
    }

    fn process(&mut self) -> Result<(), HandshakeError> {
        loop {
            let (connection, pending) = (&mut self.connection, &mut self.pending[..]);
            let step = move || { connection }.process_tls_records(pending);
            let UnbufferedStatus { discard, state } = match &mut self.hidden {
                Some(hidden) => hidden.ech.during(step),
                None => step(),
            };
            let is_blocked = match state? {
                ConnectionState::EncodeTlsData(data) => {
                    let start = self.output.len();
                    encode(data, &mut self.output);
                    if let Some(hidden) = &mut self.hidden {
                        hidden.patch(&mut self.output, start);
                    }
                    false
                }
                ConnectionState::TransmitTlsData(data) => {
                    data.done();
                    false
                }
                ConnectionState::BlockedHandshake | ConnectionState::WriteTraffic(_) => true,
                _ => return Err(HandshakeError::Abandoned),
            };
            self.pending.drain(..discard);
            if is_blocked {
                return Ok(());
            }
        }
    }
}

/// Takes the first record from `input`, if it is whole. Of one that is too long it takes the
/// header, which is enough for rustls to refuse it.
fn take_record<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let &[_, _, _, high, low] = input.first_chunk()?;
    match HEADER_LEN + usize::from(u16::from_be_bytes([high, low])) {
        len @ ..=MAX_RECORD_LEN => input.split_off(..len),
        _ => input.split_off(..HEADER_LEN),
    }
}

/// Whether rustls has opened `record` in place and found part of a handshake message. It moves
/// such a part up to the one before, which leaves the inner type and the padding where they were.
/// A record that fails to open is wiped.
fn is_opened_fragment(record: &[u8]) -> bool {
    let inner = record.iter().skip(HEADER_LEN).rev().skip(TAG_LEN);
    inner.copied().find(|&byte| byte != 0) == Some(HANDSHAKE)
}

fn encode(mut data: EncodeTlsData<'_, ServerConnectionData>, output: &mut Vec<u8>) {
    let start = output.len();
    while let Err(EncodeError::InsufficientSize(needed)) = data.encode(&mut output[start..]) {
        output.resize(start + needed.required_size, 0);
    }
}

#[cfg(test)]
mod tests;

//! Drives rustls through a handshake, and takes the keys from it at the end.

mod early_data;
mod ech;

use crate::cipher::Ciphers;
use crate::ech::Ech;
use crate::record::{Alert, HEADER_LEN, MAX_RECORD_LEN};
use crate::rustls_internals::{refused_certificate, unbuffered};
use crate::{ClientHello, Negotiated, RecordLayer};
use ech::EchRecords;
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{ConnectionState, EncodeError, EncodeTlsData, UnbufferedStatus};
use rustls::{Error, HandshakeKind, InvalidMessage, PeerMisbehaved, ProtocolVersion, ServerConfig};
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
    Tls(Error),
    /// With the certificate, in DER.
    #[error("{0}")]
    ClientCertificate(Error, Vec<u8>),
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

impl From<Error> for HandshakeError {
    fn from(error: Error) -> Self {
        match refused_certificate::take(&error) {
            Some(leaf) => Self::ClientCertificate(error, leaf),
            None => Self::Tls(error),
        }
    }
}

impl HandshakeError {
    /// The client's certificate in DER, if that is what was refused.
    pub fn certificate(&self) -> Option<&[u8]> {
        match self {
            Self::ClientCertificate(_, leaf) => Some(leaf),
            _ => None,
        }
    }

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

/// The outcome of a handshake.
pub struct Established {
    /// The record layer, ready for the first record in each direction. Boxed, because each move
    /// would leave a copy of its keys behind.
    pub session: Box<RecordLayer>,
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
    ech: Option<Box<EchRecords>>,
    /// What rustls has yet to see.
    input: Vec<u8>,
    /// The records that rustls has seen and still needs.
    pending: Vec<u8>,
    output: Vec<u8>,
    /// What has been accepted of it, and not yet taken.
    early_data: Vec<u8>,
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
            ech: None,
            input: hello.to_records(),
            pending: vec![],
            early_data: vec![],
            output: Vec::with_capacity(USUAL_FLIGHT_LEN),
        })
    }

    /// Takes what [`crate::Sites::open_ech`] gave for its hello.
    pub fn with_ech(mut self, ech: Option<Ech>) -> Self {
        self.ech = ech.map(EchRecords::new);
        self
    }

    /// Adds bytes from the client.
    pub fn receive(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    /// Whether [`Self::advance`] may have work for the queue, which it can wait for on a fiber.
    pub fn may_suspend(&self) -> bool {
        !unbuffered::has_exchanged_keys(&self.connection)
    }

    /// Whether that may be a signature that even a lone client waits for, so that it needs a fiber.
    pub fn may_wait_long(&self) -> bool {
        self.has_slow_key && !unbuffered::has_signed(&self.connection)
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
        let session = RecordLayer::new(negotiated.version, self.ciphers, secrets, schedule);
        Ok(Established {
            session: session.ok_or(HandshakeError::UnknownCipher)?,
            negotiated,
            unread: self.input,
        })
    }

    /// Shows `record` to rustls, unless it is part of an outer hello.
    fn take(&mut self, record: &[u8]) -> Result<(), HandshakeError> {
        let Some(ech) = self.ech.as_mut().filter(|ech| ech.wants(record)) else {
            return self.show(record);
        };
        let inner = ech
            .read_hello(record)
            .map_err(HandshakeError::SecondHello)?;
        inner.map_or(Ok(()), |inner| self.show(&inner.to_records()))
    }

    fn show(&mut self, record: &[u8]) -> Result<(), HandshakeError> {
        let start = self.pending.len();
        self.pending.extend_from_slice(record);
        self.process()?;
        unbuffered::drop_if_skipped(&mut self.pending, start, record);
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
            unbuffered::queue_decode_error(&mut self.connection, &mut self.pending);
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
            let UnbufferedStatus { discard, state } = match &mut self.ech {
                Some(ech) => ech.state.during(step),
                None => step(),
            };
            let is_blocked = match state? {
                ConnectionState::EncodeTlsData(data) => {
                    let start = self.output.len();
                    encode(data, &mut self.output);
                    if let Some(ech) = &mut self.ech {
                        ech.patch(&mut self.output, start);
                    }
                    false
                }
                ConnectionState::ReadEarlyData(mut data) => {
                    while let Some(record) = data.next_record() {
                        self.early_data.extend_from_slice(record?.payload);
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

fn encode(mut data: EncodeTlsData<'_, ServerConnectionData>, output: &mut Vec<u8>) {
    let start = output.len();
    while let Err(EncodeError::InsufficientSize(needed)) = data.encode(&mut output[start..]) {
        output.resize(start + needed.required_size, 0);
    }
}

#[cfg(test)]
mod tests;

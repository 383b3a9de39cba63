//! The record layer of TLS 1.3 (RFC 8446, section 5) and TLS 1.2 (RFC 5246, section 6.2), for a
//! server whose handshake is over.
//!
//! Records are sealed and opened in place in the caller's buffer, so a [`RecordLayer`] holds keys and
//! counters and nothing else.

mod key_cache;
mod keys;
mod plaintext;
mod receive;
mod send;
mod sizes;

pub use receive::{Opened, ReceiveError};
pub use send::{Ended, MIN_SEAL_BUFFER};
pub(crate) use sizes::SMALL_RECORD_LEN;

use crate::Version;
use crate::cipher::Ciphers;
use keys::{OpeningKey, SealingKey};
use rustls::ExtractedSecrets;
use rustls::kernel::KernelConnection;
use rustls::server::ServerConnectionData;

pub(crate) const HEADER_LEN: usize = 5;
/// The most content in one record.
pub const MAX_PLAINTEXT: usize = 1 << 14;
/// The longest record that a peer may send, in either version.
pub const MAX_RECORD_LEN: usize = HEADER_LEN + MAX_PLAINTEXT + 2048;

const ALERT: u8 = 21;
pub(crate) const HANDSHAKE: u8 = 22;
pub(crate) const APPLICATION_DATA: u8 = 23;

const WARNING: u8 = 1;
const FATAL: u8 = 2;
const CLOSE_NOTIFY: u8 = 0;
const KEY_UPDATE: u8 = 24;

/// A fatal alert that we send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Alert {
    UnexpectedMessage = 10,
    BadRecordMac = 20,
    RecordOverflow = 22,
    IllegalParameter = 47,
    AccessDenied = 49,
    DecodeError = 50,
    DecryptError = 51,
    ProtocolVersion = 70,
    InternalError = 80,
    MissingExtension = 109,
    UnrecognizedName = 112,
    NoApplicationProtocol = 120,
}

impl Alert {
    /// The record that carries the alert before there are keys.
    pub fn to_plain_record(self) -> [u8; 7] {
        [ALERT, 3, 3, 0, 2, FATAL, self as u8]
    }
}

/// Both directions of an established connection.
pub struct RecordLayer {
    /// `None` once the direction has ended. Nothing more can then be opened, or sealed.
    opening: Option<OpeningKey>,
    sealing: Option<SealingKey>,
    /// Derives the next keys. TLS 1.2 has none.
    schedule: Option<KernelConnection<ServerConnectionData>>,
    ciphers: Ciphers,
    message: receive::PartialMessage,
    /// The peer has sent a message that we have yet to answer.
    owes_reply: bool,
    sizes: sizes::RecordSizer,
}

impl RecordLayer {
    pub(crate) fn new(
        version: Version,
        ciphers: Ciphers,
        secrets: ExtractedSecrets,
        schedule: KernelConnection<ServerConnectionData>,
    ) -> Option<Box<Self>> {
        Some(Box::new(Self {
            opening: Some(OpeningKey::new(version, ciphers, secrets.rx)?),
            sealing: Some(SealingKey::new(version, ciphers, secrets.tx)?),
            schedule: (version == Version::Tls13).then_some(schedule),
            ciphers,
            message: receive::PartialMessage::default(),
            owes_reply: false,
            sizes: sizes::RecordSizer::default(),
        }))
    }
}

#[cfg(test)]
mod tests;

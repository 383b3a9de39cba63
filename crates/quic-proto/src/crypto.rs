//! What a connection needs of TLS (RFC 9001).

use crate::TransportError;
use std::any::Any;

pub(crate) use crate::packet::Level;
pub use crate::packet::{Mask, PacketKey, PacketRun, TAG_LEN, Tag, UnsealedPacket};

/// The keys of both directions.
pub struct KeyPair {
    /// For what we send.
    pub own: Box<dyn PacketKey>,
    /// For what the client sends.
    pub peer: Box<dyn PacketKey>,
}

impl KeyPair {
    pub(crate) fn trim(&mut self) {
        self.own.trim();
        self.peer.trim();
    }
}

/// The server's side of one TLS handshake.
pub trait TlsHandshake: Any {
    /// Takes the client's next handshake bytes.
    fn read(&mut self, bytes: &[u8]) -> Result<(), TransportError>;

    /// Appends ours, up to the next change of keys, and returns those keys: first the
    /// handshake's, and then the application's.
    fn write(&mut self, output: &mut Vec<u8>) -> Option<KeyPair>;

    /// How many bytes of PADDING frames are to go with `flight`, which is all that we write under
    /// the handshake's keys.
    fn padding(&self, _flight: &[u8]) -> usize {
        0
    }

    /// The client's transport parameters, by the time that [`Self::write`] first returns keys.
    fn peer_parameters(&self) -> Option<&[u8]>;

    /// By that time too, the key for early data, if that is accepted.
    fn early_key(&self) -> Option<Box<dyn PacketKey>>;

    /// The application's keys after one more update (section 6.1).
    fn next_keys(&mut self) -> Option<KeyPair>;

    /// Whether the client's Finished has yet to be verified.
    fn is_handshaking(&self) -> bool;
}

//! What a connection needs of TLS (RFC 9001).

use crate::Fault;
use std::any::Any;

pub use crate::packet::{Run, Unsealed};

/// Every AEAD of QUIC has a tag of this length.
pub const TAG_LEN: usize = 16;

/// What authenticates a packet.
pub type Tag = [u8; TAG_LEN];
/// What hides a packet's number, and a part of its first byte (section 5.4.1).
pub type Mask = [u8; 5];

/// One direction's packet key, together with its header key.
pub trait PacketKey {
    /// Encrypts `text` in place. Returns its tag, and the mask for the sample that starts at
    /// `sample_at` in the ciphertext followed by the tag. `text` is at least that long.
    fn seal(&self, number: u64, header: &[u8], text: &mut [u8], sample_at: usize) -> (Tag, Mask);

    /// Seals the packets of a download. A key that needs no copy of their data does better than this.
    fn seal_run(&self, run: Run<'_>) {
        run.copy_and_seal(self);
    }

    /// The mask for a packet that has come.
    fn mask(&self, sample: &[u8; 16]) -> Option<Mask>;

    /// Decrypts `text` in place, and returns whether `tag` is right.
    fn open(&self, number: u64, header: &[u8], text: &mut [u8], tag: &Tag) -> bool;

    /// The packets that one key may seal (section 6.6).
    fn most_sealed(&self) -> u64;

    /// The packets that may fail to open in a connection's life (section 6.6).
    fn most_forged(&self) -> u64;
}

/// The keys of both directions.
pub struct Keys {
    /// For what we send.
    pub own: Box<dyn PacketKey>,
    /// For what the client sends.
    pub peer: Box<dyn PacketKey>,
}

/// The server's side of one TLS handshake.
pub trait Session: Any {
    /// Takes the client's next handshake bytes.
    fn read(&mut self, bytes: &[u8]) -> Result<(), Fault>;

    /// Appends ours, up to the next change of keys, and returns those keys: first the
    /// handshake's, and then the application's.
    fn write(&mut self, output: &mut Vec<u8>) -> Option<Keys>;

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
    fn next_keys(&mut self) -> Option<Keys>;

    /// Whether the client's Finished has yet to be verified.
    fn is_handshaking(&self) -> bool;
}

/// A stage of the handshake, with its own keys and packet numbers. Early data counts as `Data`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Initial,
    Handshake,
    Data,
}

impl Level {
    pub(crate) const ALL: [Self; 3] = [Self::Initial, Self::Handshake, Self::Data];
}

//! What protects a packet (RFC 9001, section 5).

use super::PacketRun;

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
    fn seal_run(&self, run: PacketRun<'_>) {
        run.copy_and_seal(self);
    }

    /// The mask for a packet that has come.
    fn mask(&self, sample: &[u8; 16]) -> Option<Mask>;

    /// Decrypts `text` in place, and returns whether `tag` is right.
    fn open(&self, number: u64, header: &[u8], text: &mut [u8], tag: &Tag) -> bool;

    /// Frees the tables that make it fast. Its next use makes them again.
    fn trim(&mut self) {}

    /// Makes those tables now, so that its next use takes no longer than any.
    fn prepare(&self) {}

    /// The packets that one key may seal (section 6.6).
    fn confidentiality_limit(&self) -> u64;

    /// The packets that may fail to open in a connection's life (section 6.6).
    fn integrity_limit(&self) -> u64;
}

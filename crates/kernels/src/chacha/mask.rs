//! QUIC's header protection with ChaCha20 (RFC 9001 5.4.4).
//!
//! A mask is one block, whose time is all latency. That is lowest in the general registers.

use std::fmt;

use super::{CONSTANT, Secret};

/// A QUIC header-protection key. It is wiped on drop.
pub struct HeaderKey(Secret);

impl HeaderKey {
    /// Copies `key`, or returns `None` unless it has 32 bytes.
    pub fn new(key: &[u8]) -> Option<HeaderKey> {
        Secret::new(key).map(HeaderKey)
    }

    /// The mask for the first byte and the packet number of the packet with this sample.
    #[must_use]
    pub fn mask(&self, sample: &[u8; 16]) -> [u8; 5] {
        let key = self.0.0.as_chunks().0;
        let rows = [CONSTANT, &key[0], &key[1], sample];
        let start: [u32; 16] =
            std::array::from_fn(|i| u32::from_le_bytes(rows[i / 4].as_chunks().0[i % 4]));
        let mut words = start;
        for _ in 0..10 {
            unroll!(SLANT in [0, 1] {
                unroll!(I in [0, 1, 2, 3] {
                    let at = |row| 4 * row + (I + row * SLANT) % 4;
                    quarter_round(&mut words, [at(0), at(1), at(2), at(3)]);
                });
            });
        }
        let [a, b, c, d] = words[0].wrapping_add(start[0]).to_le_bytes();
        [a, b, c, d, words[1].wrapping_add(start[1]) as u8]
    }
}

impl fmt::Debug for HeaderKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeaderKey").finish_non_exhaustive()
    }
}

#[inline(always)]
fn quarter_round(words: &mut [u32; 16], [a, b, c, d]: [usize; 4]) {
    for (sum, term, mixed, left) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
        words[sum] = words[sum].wrapping_add(words[term]);
        words[mixed] = (words[mixed] ^ words[sum]).rotate_left(left);
    }
}

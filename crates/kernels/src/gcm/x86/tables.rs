//! The expanded form of an AES-GCM key.

use super::aes::RoundKeys;
use super::ghash::Powers;
use super::vector::Cpu;
use crate::gcm::BLOCK_LEN;

/// All that is derived from a key.
pub struct Tables {
    pub round_keys: RoundKeys,
    pub powers: Powers,
}

impl Tables {
    pub const BLANK: Tables = Tables {
        round_keys: RoundKeys::BLANK,
        powers: Powers::BLANK,
    };

    /// Fills the tables in place, or fails unless `key` has 16 or 32 bytes.
    #[inline(always)]
    pub fn expand<C: Cpu>(&mut self, cpu: C, key: &[u8]) -> Option<()> {
        self.round_keys.expand(cpu.narrow(), key)?;
        let hash_key = self.round_keys.encrypt_block(cpu.narrow(), &[0; BLOCK_LEN]);
        self.powers.expand(cpu, hash_key);
        Some(())
    }
}

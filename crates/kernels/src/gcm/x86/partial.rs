//! Blocks of fewer than 16 bytes, moved without touching a byte beyond them.
//!
//! Two overlapping accesses of one width cover any length from that width to twice it. Branches
//! and shifts depend only on the length.

use super::vector::Cpu;
use super::xmm::{Aesni, Xmm};
use crate::gcm::{BLOCK_LEN, Block};

/// Sixteen set bytes, then sixteen clear ones. A window into it is a mask for any length.
static MASKS: [Block; 2] = [[0xff; BLOCK_LEN], [0; BLOCK_LEN]];

/// Reads up to 16 bytes, padded with zeros.
#[inline(always)]
pub fn load(cpu: Aesni, bytes: &[u8]) -> Xmm {
    let len = bytes.len();
    if let Some(block) = bytes.first_chunk() {
        cpu.splat(block)
    } else if let (Some(first), Some(last), 9..) = (bytes.first_chunk(), bytes.last_chunk(), len) {
        let high = u64::from_le_bytes(*last) >> (8 * (BLOCK_LEN - len));
        cpu.halves(u64::from_le_bytes(*first), high)
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let (first, last) = (u32::from_le_bytes(*first), u32::from_le_bytes(*last));
        cpu.halves(u64::from(first) | u64::from(last) << (8 * (len - 4)), 0)
    } else if let (Some(&first), Some(last)) = (bytes.first(), bytes.last_chunk()) {
        let last = u16::from_le_bytes(*last);
        cpu.halves(u64::from(first) | u64::from(last) << (8 * (len - 2)), 0)
    } else {
        cpu.halves(bytes.first().copied().unwrap_or(0).into(), 0)
    }
}

/// Writes the start of `block` over `bytes`, which has up to 16.
#[inline(always)]
pub fn store(block: Xmm, bytes: &mut [u8]) {
    let len = bytes.len();
    let block = block.to_block();
    let value = u128::from_le_bytes(block);
    let low = value as u64;
    match len {
        BLOCK_LEN.. => bytes[..BLOCK_LEN].copy_from_slice(&block),
        8.. => {
            let last = (value >> (8 * (len - 8))) as u64;
            bytes[..8].copy_from_slice(&low.to_le_bytes());
            bytes[len - 8..].copy_from_slice(&last.to_le_bytes());
        }
        4.. => {
            let last = (low >> (8 * (len - 4))) as u32;
            bytes[..4].copy_from_slice(&(low as u32).to_le_bytes());
            bytes[len - 4..].copy_from_slice(&last.to_le_bytes());
        }
        2.. => {
            let last = (low >> (8 * (len - 2))) as u16;
            bytes[0] = low as u8;
            bytes[len - 2..].copy_from_slice(&last.to_le_bytes());
        }
        1 => bytes[0] = low as u8,
        0 => {}
    }
}

/// Clears all but the first `len` bytes, for `len` up to 16.
#[inline(always)]
pub fn truncate(cpu: Aesni, block: Xmm, len: usize) -> Xmm {
    block.and(load(cpu, &MASKS.as_flattened()[BLOCK_LEN - len..]))
}

//! Poly1305 (RFC 8439 2.5) in the general registers, which ChaCha20's rounds leave idle.

use std::hint::black_box;

const CLAMP: u128 = 0x0ffffffc_0ffffffc_0ffffffc_0fffffff;

/// A tag in the making.
#[derive(Clone, Copy)]
pub struct Poly1305 {
    sum: Residue,
    r: u128,
}

impl Poly1305 {
    /// `r` is the first half of the one-time key.
    #[inline(always)]
    pub fn new(r: u128) -> Self {
        let (sum, r) = (Residue(0, 0), r & CLAMP);
        Self { sum, r }
    }

    /// A last block that is not whole is filled with zeros (section 2.8).
    #[inline(always)]
    pub fn absorb(&mut self, bytes: &[u8]) {
        let (blocks, rest) = bytes.as_chunks();
        for block in blocks {
            self.absorb_block(u128::from_le_bytes(*block));
        }
        if !rest.is_empty() {
            let mut block = [0; 16];
            block[..rest.len()].copy_from_slice(rest);
            self.absorb_block(u128::from_le_bytes(block));
        }
    }

    /// `s` is the second half of the one-time key.
    #[inline(always)]
    pub fn finish(mut self, aad_len: usize, text_len: usize, s: u128) -> [u8; 16] {
        self.absorb_block(aad_len as u128 | (text_len as u128) << 64);
        self.sum.low_128().wrapping_add(s).to_le_bytes()
    }

    #[inline(always)]
    fn absorb_block(&mut self, block: u128) {
        self.sum = self.sum.add(block, 1).times(self.r);
    }
}

/// A number modulo 2¹³⁰ - 5, as its low 128 bits and the rest. The rest is at most 4, or 6 with a
/// block added. Nothing wraps, but a checked operation would branch on a secret.
#[derive(Clone, Copy)]
struct Residue(u128, u64);

impl Residue {
    #[inline(always)]
    fn add(self, low: u128, high: u64) -> Self {
        let (low, carry) = self.0.overflowing_add(low);
        Self(low, self.1.wrapping_add(high).wrapping_add(carry.into()))
    }

    /// Both halves of `r` are below 2⁶⁰, and the upper is a multiple of 4. So 2¹²⁸ times that is
    /// 5/4 of it, and no sum overflows.
    #[inline(always)]
    fn times(self, r: u128) -> Self {
        let wide = |a: u64, b: u64| u128::from(a).wrapping_mul(b.into());
        let (h0, h1, r0, r1) = (
            self.0 as u64,
            (self.0 >> 64) as u64,
            r as u64,
            (r >> 64) as u64,
        );
        let folded = r1.wrapping_add(r1 >> 2);
        let low = wide(h0, r0).wrapping_add(wide(h1, folded));
        let middle = (wide(h0, r1).wrapping_add(wide(h1, r0)))
            .wrapping_add(self.1.wrapping_mul(folded).into())
            .wrapping_add(low >> 64);
        let high = self.1.wrapping_mul(r0).wrapping_add((middle >> 64) as u64);
        Self(middle << 64 | u128::from(low as u64), high).fold()
    }

    /// 2¹³⁰ is 5.
    #[inline(always)]
    fn fold(self) -> Self {
        Self(self.0, self.1 & 3).add((self.1 >> 2).wrapping_mul(5).into(), 0)
    }

    /// Of the least residue.
    #[inline(always)]
    fn low_128(self) -> u128 {
        let is_too_large = black_box(self.add(5, 0).1 >> 2);
        self.0.wrapping_add(is_too_large.wrapping_mul(5).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use num_bigint::BigUint;

    fn big(Residue(low, high): Residue) -> BigUint {
        (BigUint::from(high) << 128) + low
    }

    #[test]
    fn extreme_sums_and_keys_match_the_definition() {
        let modulus = big(Residue(u128::MAX - 4, 3));
        let lows = (0..8).flat_map(|i| {
            [
                i,
                u128::MAX - i,
                u128::from(u64::MAX) - i,
                (u128::MAX << 64) + i,
            ]
        });
        for sum in lows.flat_map(|low| (0..=6).map(move |high| Residue(low, high))) {
            if sum.1 <= 4 {
                assert_eq!(
                    BigUint::from(sum.low_128()),
                    (big(sum) % &modulus) & BigUint::from(u128::MAX)
                );
            }
            for r in [0, 1, 2, CLAMP, CLAMP >> 64 << 64, CLAMP >> 64] {
                let product = sum.times(r);
                assert!(product.1 <= 4);
                assert_eq!(big(product) % &modulus, big(sum) * r % &modulus);
            }
        }
    }
}

//! The arithmetic of K-PKE.Encrypt (FIPS 203, algorithm 14), once the hashing is done.
//!
//! In the transform's domain a product is, for each pair with its root γ,
//!
//! ```text
//! (a0 + a1·X)(y0 + y1·X) = (a0, a1)·(y0, γ·y1) + (a0, a1)·(y1, y0)·X
//! ```
//!
//! So each y is stored in those two forms, and the matrix and the key are used as they come, with
//! two dot products a vector. A row's three products are summed in 32 bits and reduced once. The
//! forms also carry R/128, which cancels that reduction and scales the inverse transform. They are
//! below 2,000, so a reduced sum is below 1665 + 6·q·2000/R < 2,300.

use super::field::{self, Factors};
use super::hashes::Hashed;
use super::lanes::{Cpu, N, Q, Shorts};
use super::ntt::{self, Poly};
use super::{CIPHERTEXT_LEN, EncapsulationInput, KEY_LEN};

/// R/128.
const SCALE: i32 = 512;

/// `SCALE` for the first of each pair, and `SCALE`·γ for the second.
static TWIST: Factors<N> = {
    let (mut factors, mut pair) = (Factors::ZERO, 0);
    while pair < N / 2 {
        let sign = if pair % 2 == 0 { 1 } else { -1 };
        factors.set(2 * pair, SCALE);
        factors.set(2 * pair + 1, SCALE * sign * ntt::root(64 + pair / 2));
        pair += 1;
    }
    factors
};

/// The modulus check of FIPS 203, section 7.2.
pub fn is_valid<C: Cpu>(cpu: C, key: &[u8; KEY_LEN]) -> bool {
    cpu.enabled_for_public(
        #[inline(always)]
        || {
            let mut largest = cpu.splat(0);
            for i in 0..3 * C::VECTORS {
                largest = largest.max(key_vector(cpu, key, i));
            }
            !largest.any_above(cpu.splat(Q - 1))
        },
    )
}

pub fn encrypt<C: Cpu>(
    cpu: C,
    request: EncapsulationInput<'_>,
    hashed: &Hashed,
    ciphertext: &mut [u8; CIPHERTEXT_LEN],
) {
    cpu.enabled(
        #[inline(always)]
        || encrypt_inlined(cpu, request, hashed, ciphertext),
    );
}

#[inline(always)]
fn encrypt_inlined<C: Cpu>(
    cpu: C,
    request: EncapsulationInput<'_>,
    hashed: &Hashed,
    ciphertext: &mut [u8; CIPHERTEXT_LEN],
) {
    let zero = cpu.splat(0);
    let scale = const { field::factor(SCALE) };
    let scale = (cpu.splat(scale.0), cpu.splat(scale.1));
    let mut forms = [[[zero; 2]; 3]; 16];
    for column in 0..3 {
        let mut y: Poly<C> = [zero; 16];
        for i in 0..C::VECTORS {
            y[i] = noise(cpu, &hashed.noise[column], i);
        }
        ntt::forward(cpu, &mut y);
        for i in 0..C::VECTORS {
            let twisted = field::multiply(cpu, y[i], TWIST.load(cpu, i));
            forms[i][column] = [twisted, field::multiply(cpu, y[i], scale).swap_pairs()];
        }
    }
    // Three rows of the matrix make u, and the key as a fourth row makes v.
    for row in 0..4 {
        let mut poly: Poly<C> = [zero; 16];
        for i in 0..C::VECTORS {
            let (mut even, mut odd) = (zero, zero);
            for column in 0..3 {
                let a = match row {
                    3 => key_vector(cpu, request.key, column * C::VECTORS + i),
                    _ => cpu.load(&hashed.matrix[3 * row + column].0, i),
                };
                even = even.add_32(a.dot(forms[i][column][0]));
                odd = odd.add_32(a.dot(forms[i][column][1]));
            }
            let (low, high) = even.halves(odd);
            poly[i] = field::divide_by_r(cpu, low, high);
        }
        ntt::backward(cpu, &mut poly);
        let (error, out) = (&hashed.noise[3 + row], &mut ciphertext[320 * row..]);
        if row < 3 {
            for i in 0..C::VECTORS {
                let u = poly[i].add(noise(cpu, error, i));
                field::compress::<C, 10>(cpu, u).pack_10(&mut out[i * C::WIDTH * 10 / 8..]);
            }
        } else {
            for i in 0..C::VECTORS {
                let message = cpu.select(&request.randomness[i * C::WIDTH / 8..], (Q + 1) / 2);
                let v = poly[i].add(noise(cpu, error, i)).add(message);
                field::compress::<C, 4>(cpu, v).pack_4(&mut out[i * C::WIDTH / 2..]);
            }
        }
    }
}

/// The seed that ends the key keeps the last load within it.
#[inline(always)]
fn key_vector<C: Cpu>(cpu: C, key: &[u8; KEY_LEN], index: usize) -> C::Shorts {
    cpu.unpack_12(&key[index * C::WIDTH * 12 / 8..])
}

#[inline(always)]
fn noise<C: Cpu>(cpu: C, bytes: &[u8; 128], index: usize) -> C::Shorts {
    cpu.binomial(&bytes[index * C::WIDTH / 2..])
}

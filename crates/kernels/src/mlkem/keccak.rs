//! Keccak-f\[1600\] (FIPS 202) on as many unrelated sponges as a vector has words.
//!
//! Each state lies in memory as its own 200 bytes, and is transposed into and out of the vectors
//! around each permutation. In return for those shuffles, a sponge may start or end in any lane at
//! any step, and absorbs and squeezes with plain loads and stores.
//!
//! With three-input logic a round is 90 instructions: 10 for the column parities, 5 to rotate them,
//! 25 to apply them, 24 rotations, 25 for χ and one for ι.

use super::lanes::{Cpu, Words};

/// One sponge: 25 little-endian words, and padding to whole vectors.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct State(pub [u8; 256]);

impl State {
    pub const ZERO: State = State([0; 256]);
}

/// The constants of ι, from the shift register of FIPS 202, algorithm 5.
static IOTA: [u64; 24] = {
    let (mut constants, mut register, mut i) = ([0; 24], 1u8, 0);
    while i < 24 * 7 {
        constants[i / 7] |= (register as u64 & 1) << ((1 << (i % 7)) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x71);
        i += 1;
    }
    constants
};

/// The rotation of word x + 5y in ρ (algorithm 2).
const RHO: [i32; 25] = {
    let (mut offsets, mut x, mut y, mut t) = ([0; 25], 1, 0, 0);
    while t < 24 {
        offsets[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        (x, y, t) = (y, (2 * x + 3 * y) % 5, t + 1);
    }
    offsets
};

/// Applies Keccak-f to the first `C::SPONGES` states.
#[inline(always)]
pub fn permute<C: Cpu>(cpu: C, states: &mut [State; 8]) {
    cpu.enabled(
        #[inline(always)]
        || {
            align_frame();
            let mut words = cpu.gather(states);
            for constants in IOTA.as_chunks::<4>().0 {
                unroll!(I in [0, 1, 2, 3] {
                    words = round(&words, cpu.splat_word(constants[I]));
                });
            }
            cpu.scatter(&words, states);
        },
    );
}

/// Makes the compiler align the caller's frame. It does not do so for spills alone, and a spilled
/// vector then lies across two cache lines.
#[inline(always)]
fn align_frame() {
    #[repr(align(64))]
    struct CacheLine(u8);
    let line = CacheLine(0);
    zeroize::optimization_barrier(&line.0);
}

#[inline(always)]
fn round<W: Words>(a: &[W; 25], iota: W) -> [W; 25] {
    let (mut parity, mut rotated, mut out) = ([iota; 5], [iota; 5], *a);
    unroll!(X in [0, 1, 2, 3, 4] {
        parity[X] = a[X].xor3(a[X + 5], a[X + 10]).xor3(a[X + 15], a[X + 20]);
        rotated[X] = parity[X].rotate::<1, 63>();
    });
    unroll!(Y in [0, 1, 2, 3, 4] {
        let mut row = [iota; 5];
        unroll!(X in [0, 1, 2, 3, 4] {
            // π brings this word to (X, Y).
            const FROM: usize = (X + 3 * Y) % 5 + 5 * X;
            let word = a[FROM].xor3(parity[(FROM + 4) % 5], rotated[(FROM + 1) % 5]);
            row[X] = word.rotate::<{ RHO[FROM] }, { 64 - RHO[FROM] }>();
        });
        unroll!(X in [0, 1, 2, 3, 4] {
            out[X + 5 * Y] = row[X].chi(row[(X + 1) % 5], row[(X + 2) % 5]);
        });
    });
    out[0] = out[0].xor(iota);
    out
}

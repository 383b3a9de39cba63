//! Shared secrets: a Montgomery ladder in each lane.
//!
//! The step is that of RFC 7748, without its swaps. The sum of the two points does not depend on
//! their order, so only the point to double is selected. The double then always comes out first,
//! and whether it is the lower multiple is the bit just used.
//!
//! Every product of a step waits for the last product of the step before. So the groups of a batch
//! take turns, and the processor starts on one group's step while it finishes another's.

use super::{clamp, write_quotients};
use crate::curves::field::{Field25519, Sum};
use crate::curves::lanes::{Lanes, MAX_LANES, transpose};
use crate::curves::scalar::{ONE, from_little_endian, mask_if_equal};
use crate::curves::scratch::Scratch;

/// (486662 - 2) / 4.
const A24: u32 = 121_665;

/// The ladders of one group of lanes. Each coordinate is one term.
#[derive(Clone, Copy)]
struct Ladder<F: Field25519> {
    /// Each bit is set where the secret's bit differs from the one above it.
    changes: [F::Lanes; 4],
    u: F,
    doubled: [Sum<F>; 2],
    added: [Sum<F>; 2],
}

pub fn agree<F: Field25519>(
    scratch: &mut Scratch<'_>,
    secrets: &[[u8; 32]],
    peers: &[[u8; 32]],
    shared: &mut [[u8; 32]],
) {
    let lanes = F::Lanes::LANES;
    let ladders = scratch.list(secrets.len().div_ceil(lanes), |group| {
        Ladder::<F>::new(&secrets[group * lanes..], &peers[group * lanes..])
    });
    F::Lanes::enabled(
        #[inline(always)]
        || {
            for position in (0..255).rev() {
                for ladder in ladders.iter_mut() {
                    ladder.step(position);
                }
            }
        },
    );
    let fractions = scratch.list(ladders.len(), |group| ladders[group].finish());
    write_quotients(scratch, fractions, shared);
}

impl<F: Field25519> Ladder<F> {
    fn new(secrets: &[[u8; 32]], peers: &[[u8; 32]]) -> Self {
        F::Lanes::enabled(
            #[inline(always)]
            || {
                let changes = transpose(secrets, |secret| {
                    let [a, b, c, d] = clamp(secret);
                    [
                        a ^ (a >> 1 | b << 63),
                        b ^ (b >> 1 | c << 63),
                        c ^ (c >> 1 | d << 63),
                        d ^ (d >> 1),
                    ]
                });
                let u = F::from_words(&transpose(peers, |peer| {
                    let [a, b, c, d] = from_little_endian(peer);
                    [a, b, c, d & (!0 >> 1)]
                }));
                let one = F::constant(ONE).term();
                Self {
                    changes,
                    u,
                    doubled: [one, F::zero().term()],
                    added: [u.term(), one],
                }
            },
        )
    }

    /// No product comes straight after one that it needs.
    #[inline(always)]
    fn step(&mut self, position: u32) {
        let change = self.changes[position as usize / 64].mask_of_bit(position % 64);
        let ([x2, z2], [x3, z3]) = (self.doubled, self.added);
        let (a, d) = ((x2 + z2).factor(), (x3 - z3).factor());
        let (b, c) = ((x2 - z2).factor(), (x3 + z3).factor());
        let (da, cb) = (d.times(a), c.times(b));
        let aa = F::select(change, c, a).square();
        let (plus, minus) = ((da + cb).factor(), (da - cb).factor());
        let bb = F::select(change, d, b).square();
        let minus_squared = minus.square();
        let e = (aa - bb).factor();
        self.added[0] = plus.square();
        let scaled = e.times_small_plus(A24, aa);
        self.doubled[0] = aa.factor().times(bb.factor());
        self.added[1] = minus_squared.factor().times(self.u);
        self.doubled[1] = e.times(scaled.factor());
    }

    /// The last bit is zero, so the result is the double.
    ///
    /// Infinity, which a peer's point of low order gives, becomes 0 / 1. Left as it is, its zero
    /// would pass through the shared inversion into every other handshake.
    fn finish(&self) -> [F; 2] {
        F::Lanes::enabled(
            #[inline(always)]
            || {
                let (x, z) = (self.doubled[0].factor(), self.doubled[1].factor());
                let (exported, mut masks) = (z.export(), [0; MAX_LANES]);
                for (lane, mask) in masks.iter_mut().enumerate().take(F::Lanes::LANES) {
                    *mask = mask_if_equal(&exported.words(lane), &[0; 4]);
                }
                let infinite = F::Lanes::load(&masks);
                [
                    F::select(infinite, F::zero(), x),
                    F::select(infinite, F::constant(ONE), z),
                ]
            },
        )
    }
}

//! Shared secrets: a Montgomery ladder in each lane.
//!
//! The step is that of RFC 7748, without its swaps. The sum of the two points does not depend on
//! their order, so only the point to double is selected. The double then always comes out first,
//! and whether it is the lower multiple is the bit just used.
//!
//! Every product of a step waits for the last product of the step before. So the groups of a batch
//! take turns, and the processor starts on one group's step while it finishes another's.
//!
//! The two points always differ by the peer's, and a fault in the arithmetic breaks that for good.

use super::{Fraction, clamp, decode, without_top_bit, write_quotients};
use crate::curves::Error;
use crate::curves::field::{Field25519, P25519, Sum};
use crate::curves::lanes::{Lanes, transpose};
use crate::curves::scalar::{ONE, Words, mask};
use crate::curves::scratch::Scratch;

/// The curve is v^2 = u^3 + A u^2 + u.
const A: u32 = 486_662;
const A24: u32 = (A - 2) / 4;

/// The points of order 2, 4 and 8, on the curve and on its twist. A clamped secret is 8 times a
/// number below the large prime order of either, so it takes these to infinity, and no others.
const LOW_ORDER: [Words; 5] = [
    [0; 4],
    ONE,
    [!19, !0, !0, !0 >> 1],
    [
        0xaeb8_413b_7c7a_ebe0,
        0x6ac4_9ff1_fae3_5616,
        0xfdb1_329c_eb8d_09da,
        0x00b8_495f_1605_6286,
    ],
    [
        0x248c_50a3_bc95_9c5f,
        0x5bef_839c_55b1_d0b1,
        0x868e_1c58_c45c_4404,
        0x5711_9fd0_dd4e_22d8,
    ],
];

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
) -> Result<(), Error> {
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
    #[cfg(any(test, feature = "fault-injection"))]
    crate::curves::injection::strike(&mut ladders[0].doubled[0]);
    let fractions = scratch.list(ladders.len(), |group| {
        ladders[group].finish(&peers[group * lanes..])
    });
    write_quotients(scratch, fractions, |i| has_low_order(&peers[i]), shared)
}

fn has_low_order(peer: &[u8; 32]) -> bool {
    LOW_ORDER.contains(&P25519.reduce(&without_top_bit(peer)))
}

impl<F: Field25519> Ladder<F> {
    fn new(secrets: &[[u8; 32]], peers: &[[u8; 32]]) -> Self {
        let u = decode::<F>(peers);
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
    #[inline(never)]
    fn finish(&self, peers: &[[u8; 32]]) -> Fraction<F> {
        let (low, mut fraction) = F::Lanes::enabled(
            #[inline(always)]
            || {
                let [low] = transpose(peers, |peer| [mask(has_low_order(peer))]);
                let fraction = Fraction {
                    numerator: F::select(low, F::zero(), self.doubled[0].factor()),
                    denominator: F::select(low, F::constant(ONE), self.doubled[1].factor()),
                    residue: F::zero(),
                };
                (low, fraction)
            },
        );
        // Read again, in case the ladder's copy was wrong from the start.
        let residue = self.residue(&fraction.numerator, &fraction.denominator, &decode(peers));
        F::Lanes::enabled(
            #[inline(always)]
            || fraction.residue = F::select(low, F::zero(), residue),
        );
        fraction
    }

    /// Zero if `u` belongs to the sum or the difference of `x1 / z1` and the other point. With z = 1
    /// it is u^2 (x1 - x2)^2 - 2u ((x1 x2 + 1)(x1 + x2) + 2A x1 x2) + (x1 x2 - 1)^2, on the twist too.
    #[inline(never)]
    fn residue(&self, x1: &F, z1: &F, u: &F) -> F {
        let [x2, z2] = F::Lanes::enabled(
            #[inline(always)]
            || [self.added[0].factor(), self.added[1].factor()],
        );
        let (xx, zz, xz, zx) = (
            x1.product(&x2),
            z1.product(&z2),
            x1.product(&z2),
            z1.product(&x2),
        );
        let mut sum = F::constant([2 * u64::from(A), 0, 0, 0]);
        sum = sum.product(&xx).product(&zz);
        sum = xx.sum(&zz).product(&xz.sum(&zx)).sum(&sum);
        sum = sum.product(&u.sum(u));
        let mut root = xz.difference(&zx).product(u);
        sum = root.product(&root).difference(&sum);
        root = xx.difference(&zz);
        root.product(&root).sum(&sum)
    }
}

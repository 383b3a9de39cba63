//! GHASH on four lanes. The representation and the products are those of the narrower paths.
//!
//! **Groups.** A batch of 32 blocks takes H^32 down to H. The tail of t blocks takes H^(t+1) down
//! to H^2, by loading from further along the same table, and the lengths take H. The hash so far is
//! added to a group's first block.

use super::super::ghash::{P, P_MIDDLE, PowersStorage, REVERSE};
use crate::wide::{Cpu, Vector};

/// The highest power kept. A tail can need the 33rd.
const HIGHEST: usize = 34;

/// The powers of one hash key: H^34 down to H, and then the folds of H^32 down to H, with one vector
/// for each two. A tail's last vectors run into the folds, and multiply them by zero.
#[derive(Clone, Copy)]
pub struct Powers<'a>(pub &'a PowersStorage);

/// Fills `room`, given the encryption of the zero block in every lane.
#[inline(always)]
pub fn expand<C: Cpu>(cpu: C, room: &mut PowersStorage, hash_key: C::Vector) {
    // Multiplying by x as the product with x^129 keeps the key's top bit from being a branch.
    const X_129: u128 = P << 1 ^ P;
    let h = multiply(
        cpu,
        reverse(cpu, hash_key),
        cpu.splat_block(&X_129.to_le_bytes()),
    );
    let square = multiply(cpu, h, h);
    let two = square.blend(h, 0xcc);
    // Vector i runs down from H^(4i + 4).
    let mut vectors = [multiply(cpu, two, square).blend(two, 0xf0); 9];
    unroll!(I in [1, 2, 3, 4, 5, 6, 7, 8] {
        const STEP: usize = 1 << I.ilog2();
        let step = vectors[STEP - 1].shuffle_blocks::<0>(vectors[STEP - 1]);
        vectors[I] = multiply(cpu, vectors[I - STEP], step);
    });
    let (descending, folds) = room.split_at_mut(HIGHEST);
    vectors[8]
        .shuffle_blocks::<0xee>(vectors[8])
        .store(descending.as_flattened_mut(), 0);
    for i in 0..8 {
        vectors[7 - i].store(descending[HIGHEST - 32..].as_flattened_mut(), i);
    }
    for pair in 0..4 {
        fold(vectors[7 - 2 * pair], vectors[6 - 2 * pair]).store(folds.as_flattened_mut(), pair);
    }
}

impl Powers<'_> {
    /// The table from H^`exponent` on.
    #[inline(always)]
    fn down_from(&self, exponent: usize) -> &[u8] {
        self.0[HIGHEST - exponent..].as_flattened()
    }

    /// The hash of the AAD, a vector at a time.
    #[inline(always)]
    pub fn hash_aad<C: Cpu>(&self, cpu: C, aad: &[u8]) -> C::Vector {
        let mut hash = cpu.splat_64(0);
        for chunk in aad.chunks(64) {
            let powers = cpu.load(self.down_from(chunk.len().div_ceil(16)), 0);
            let blocks = reverse(cpu, cpu.load_partial(chunk, 0));
            hash = multiply(cpu, blocks ^ hash, powers).xor_blocks();
        }
        hash
    }

    /// Closes the hash with `tail`, which is `len` bytes and then zeros, and the `lengths` in bytes
    /// of the AAD and the text. The result is in the byte order of a tag.
    #[inline(always)]
    pub fn close<C: Cpu, const N: usize>(
        &self,
        cpu: C,
        hash: C::Vector,
        tail: [C::Vector; N],
        len: usize,
        lengths: (usize, usize),
    ) -> C::Vector {
        let bits = cpu.words([8 * lengths.1 as u64, 8 * lengths.0 as u64, 0, 0, 0, 0, 0, 0]);
        let mut sum = Sum::product(bits, cpu.splat_block(&self.0[HIGHEST - 1]));
        let powers = self.down_from(len.div_ceil(16) + 1);
        for pair in (0..N / 2).rev() {
            let mut blocks = [
                reverse(cpu, tail[2 * pair]),
                reverse(cpu, tail[2 * pair + 1]),
            ];
            if pair == 0 {
                blocks[0] = blocks[0] ^ hash;
            }
            let powers = [cpu.load(powers, 2 * pair), cpu.load(powers, 2 * pair + 1)];
            let pair = Pair {
                blocks,
                powers,
                folded_powers: fold(powers[0], powers[1]),
            };
            unroll!(PART in [0, 1, 2] { sum.add::<PART>(&pair); });
        }
        reverse(cpu, sum.reduce(cpu).xor_blocks())
    }

    /// Loads pair `pair` of a batch. Pair 0 takes in the `hash` so far.
    #[inline(always)]
    pub fn pair<C: Cpu>(
        &self,
        cpu: C,
        hash: C::Vector,
        batch: &[u8],
        pair: usize,
    ) -> Pair<C::Vector> {
        let (first, second) = (2 * pair, 2 * pair + 1);
        let mut blocks = [
            reverse(cpu, cpu.load(batch, first)),
            reverse(cpu, cpu.load(batch, second)),
        ];
        if pair == 0 {
            blocks[0] = blocks[0] ^ hash;
        }
        let powers = [
            cpu.load(self.down_from(32), first),
            cpu.load(self.down_from(32), second),
        ];
        Pair {
            blocks,
            powers,
            folded_powers: cpu.load(self.0[HIGHEST..].as_flattened(), pair),
        }
    }
}

/// Two vectors of blocks, and what they are to be multiplied by.
pub struct Pair<V> {
    blocks: [V; 2],
    powers: [V; 2],
    folded_powers: V,
}

/// A sum of unreduced products in each lane.
pub struct Sum<V> {
    low: V,
    folds: V,
    high: V,
}

impl<V: Vector> Sum<V> {
    #[inline(always)]
    pub fn zero<C: Cpu<Vector = V>>(cpu: C) -> Self {
        let zero = cpu.splat_64(0);
        Sum {
            low: zero,
            folds: zero,
            high: zero,
        }
    }

    #[inline(always)]
    fn product(a: V, b: V) -> Self {
        let folds = (a ^ swap(a)).carryless::<0x00>(b ^ swap(b));
        Sum {
            low: a.carryless::<0x00>(b),
            folds,
            high: a.carryless::<0x11>(b),
        }
    }

    /// Adds one of a pair's three parts, which is two multiplications.
    #[inline(always)]
    pub fn add<const PART: usize>(&mut self, pair: &Pair<V>) {
        let Pair {
            blocks: [a, b],
            powers: [p, q],
            folded_powers: f,
        } = *pair;
        let (sum, first, second) = match PART {
            0 => (
                &mut self.low,
                a.carryless::<0x00>(p),
                b.carryless::<0x00>(q),
            ),
            1 => (
                &mut self.high,
                a.carryless::<0x11>(p),
                b.carryless::<0x11>(q),
            ),
            _ => (
                &mut self.folds,
                fold(a, b).carryless::<0x00>(f),
                fold(a, b).carryless::<0x11>(f),
            ),
        };
        *sum = (*sum ^ first ^ second).pin();
    }

    /// Divides each lane by x^128 modulo P. A step adds P times the low word, and drops that word.
    #[inline(always)]
    pub fn reduce<C: Cpu<Vector = V>>(self, cpu: C) -> V {
        let p = cpu.splat_64(P_MIDDLE);
        let middle = self.folds.xor3(self.low, self.high);
        let middle = middle.xor3(swap(self.low), self.low.carryless::<0x00>(p));
        self.high.xor3(swap(middle), middle.carryless::<0x00>(p))
    }
}

#[inline(always)]
fn reverse<C: Cpu>(cpu: C, blocks: C::Vector) -> C::Vector {
    blocks.shuffle_8(cpu.splat_block(&REVERSE)).pin()
}

#[inline(always)]
fn swap<V: Vector>(blocks: V) -> V {
    blocks.shuffle_32::<0x4e>()
}

/// The fold of `first` in the low words, and the fold of `second` in the high words.
#[inline(always)]
fn fold<V: Vector>(first: V, second: V) -> V {
    let (lows, highs) = first.zip_64(second);
    lows ^ highs
}

#[inline(always)]
fn multiply<C: Cpu>(cpu: C, a: C::Vector, b: C::Vector) -> C::Vector {
    Sum::product(a, b).reduce(cpu)
}

//! Multiples of a fixed point P with no doubling: one table look-up and one addition per six bits.
//!
//! The bits `b` of window `i` stand for the odd digit `2b - 63`, and row `i` of the table holds
//! 1, 3, .. 63 times 64^i P. The digits of a number `x` of `w` windows add up to `2x + 1 - 64^w`.
//! No digit is zero, so there is no point at infinity to look up or to add.
//!
//! A row is stored limb by limb, so that a shuffle picks a limb for all the lanes at once. Callers
//! take the whole batch through a row before the next, so each is fetched once per batch.

use crate::curves::field::Field;
use crate::curves::lanes::{CHOICES, Choices, Lanes, bits};
use std::marker::PhantomData;

pub const WINDOW: u32 = CHOICES.ilog2() + 1;

/// An affine point, the same in every lane.
pub type Affine<F> = [F; 2];

/// Each entry is `K` field elements.
pub struct Table<F, const K: usize>(Vec<Choices>, PhantomData<F>);

pub struct Digit<V> {
    index: V,
    /// All ones if the entry is to be subtracted.
    pub negative: V,
}

impl<V: Lanes> Digit<V> {
    #[inline(always)]
    pub fn at(words: &[V], position: u32) -> Self {
        let window = bits(words, position, WINDOW);
        let negative = window.mask_of_bit(WINDOW - 1).xor(V::splat(!0));
        Self {
            index: window.xor(negative),
            negative,
        }
    }
}

impl<F: Field, const K: usize> Table<F, K> {
    /// Also returns 64^`rows` P. `add` is never given the same point twice, nor opposite points.
    pub fn new(
        mut point: Affine<F>,
        rows: usize,
        double: impl Fn(&Affine<F>) -> Affine<F>,
        add: impl Fn(&Affine<F>, &Affine<F>) -> Affine<F>,
        entry: impl Fn(&Affine<F>) -> [F; K],
    ) -> (Self, Affine<F>) {
        let mut table = vec![Choices([0; CHOICES]); rows * K * F::LIMBS];
        for row in table.chunks_mut(K * F::LIMBS) {
            let (twice, mut multiple) = (double(&point), point);
            for index in 0..CHOICES {
                for (element, limbs) in entry(&multiple).iter().zip(row.chunks_mut(F::LIMBS)) {
                    for (i, choices) in limbs.iter_mut().enumerate() {
                        choices.0[index] = element.limb(i).to_array()[0];
                    }
                }
                multiple = add(&multiple, if index + 1 < CHOICES { &twice } else { &point });
            }
            point = multiple;
        }
        (Self(table, PhantomData), point)
    }

    /// One element of the entry for the digit's size.
    #[inline(always)]
    pub fn lookup(&self, row: u32, element: usize, digit: &Digit<F::Lanes>) -> F {
        let limbs = &self.0[(row as usize * K + element) * F::LIMBS..][..F::LIMBS];
        F::from_limbs(
            #[inline(always)]
            |i| digit.index.lookup(&limbs[i]),
        )
    }
}

#[cfg(test)]
impl<F: Field, const K: usize> Table<F, K> {
    /// The limbs of one element of a row's entries, for tests to corrupt.
    pub fn limbs_mut(&mut self, row: usize, element: usize) -> &mut [Choices] {
        &mut self.0[(row * K + element) * F::LIMBS..][..F::LIMBS]
    }
}

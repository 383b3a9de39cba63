//! Fields on IFMA: five digits of 52 bits.
//!
//! The multiplier ignores the upper 12 bits of a lane. So a carry is a shift and an addition, with
//! no mask: a factor's digits are the lower 52 bits of its limbs, and the bits above are litter.
//!
//! A product has ten columns. Each is the sum of at most nine halves of digit products, and so is
//! below 9 * 2^52.

pub mod p25519;
pub mod p256;

use crate::curves::lanes::{Ifma, bits, unrolled};

const BITS: u32 = 52;
const POSITIONS: &[u32] = &[0, 52, 104, 156, 208];

type Limbs<V> = [V; 5];
type Columns<V> = [V; 10];

#[inline(always)]
fn limbs<V>(limb: impl Fn(usize) -> V) -> Limbs<V> {
    [limb(0), limb(1), limb(2), limb(3), limb(4)]
}

#[inline(always)]
fn split<V: Ifma>(words: &[V; 4]) -> Limbs<V> {
    limbs(
        #[inline(always)]
        |i| bits(words, POSITIONS[i], BITS),
    )
}

/// Clears the litter.
#[inline(always)]
fn digits<V: Ifma>(x: Limbs<V>) -> Limbs<V> {
    limbs(
        #[inline(always)]
        |i| x[i].and(V::splat((1 << BITS) - 1)),
    )
}

/// Carries from each signed limb into the next.
#[inline(always)]
fn carry<V: Ifma>(mut x: Limbs<V>) -> Limbs<V> {
    unrolled!(i in [0 1 2 3] => x[i + 1] = x[i + 1].add(x[i].shift_right_signed(BITS)));
    x
}

#[inline(always)]
fn add_product<V: Ifma>(z: &mut Columns<V>, column: usize, x: V, y: V) {
    z[column] = z[column].add_low(x, y);
    z[column + 1] = z[column + 1].add_high(x, y);
}

/// Takes the digits in the order in which `carry` finishes them.
#[inline(always)]
fn product<V: Ifma>(x: Limbs<V>, y: Limbs<V>) -> Columns<V> {
    let mut z = [V::splat(0); 10];
    unrolled!(i in [0 1 2 3 4] => {
        unrolled!(j in [0 1 2 3] => if j < i {
            add_product(&mut z, i + j, x[i], y[j]);
            add_product(&mut z, i + j, x[j], y[i]);
        });
        add_product(&mut z, 2 * i, x[i], y[i]);
    });
    z
}

/// Takes each cross term once, and doubles the columns.
#[inline(always)]
fn square<V: Ifma>(x: Limbs<V>) -> Columns<V> {
    let mut z = [V::splat(0); 10];
    unrolled!(i in [1 2 3 4] => unrolled!(j in [0 1 2 3] => if j < i {
        add_product(&mut z, i + j, x[i], x[j]);
    }));
    unrolled!(i in [1 2 3 4 5 6 7 8] => z[i] = z[i].add(z[i]));
    unrolled!(i in [0 1 2 3 4] => add_product(&mut z, 2 * i, x[i], x[i]));
    z
}

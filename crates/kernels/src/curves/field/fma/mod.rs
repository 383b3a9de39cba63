//! Fields on FMA: six signed limbs, held exactly in doubles.
//!
//! A limb carries its own weight: it is a whole multiple of its *unit*, a power of two, and the
//! element is the plain sum of its limbs. Arithmetic on it is exact while it is below 2^53 units.
//!
//! Adding `rounder(e)` = 1.5 * 2^(52 + e) to a number below 2^(51 + e) in size rounds it to a
//! multiple of 2^e. That gives both the carries and, in `Column`, the two halves of a product.
//!
//! A product or a square is a call of 200 to 370 instructions. Inlined, they are no faster, and the
//! loops are of up to 4,400 instructions, which is more than Zen 3's micro-op cache holds.
//!
//! All this needs the default rounding mode. No subnormal, infinity or NaN arises.

pub mod p25519;
pub mod p256;

use crate::curves::lanes::Fma;

type Limbs<V> = [V; 6];

#[inline(always)]
fn limbs<V>(limb: impl Fn(usize) -> V) -> Limbs<V> {
    [limb(0), limb(1), limb(2), limb(3), limb(4), limb(5)]
}

const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// The start of a sum. The compiler may drop an addition to -0, but not one to +0.
#[inline(always)]
fn nothing<V: Fma>() -> V {
    V::splat((-0.0f64).to_bits())
}

#[inline(always)]
fn rounder<V: Fma>(exponent: i32) -> V {
    V::float(1.5 * power_of_two(52 + exponent))
}

/// The nearest multiple of 2^`exponent`, and what is left.
#[inline(always)]
fn round<V: Fma>(x: V, exponent: i32) -> (V, V) {
    let rounded = x.float_add(rounder(exponent)).float_sub(rounder(exponent));
    (rounded, x.float_sub(rounded))
}

/// `integer * 2^exponent`, for an integer below 2^51 in size.
#[inline(always)]
fn from_integer<V: Fma>(integer: V, exponent: i32) -> V {
    integer.add(rounder(exponent)).float_sub(rounder(exponent))
}

/// The reverse of `from_integer`.
#[inline(always)]
fn to_integer<V: Fma>(x: V, exponent: i32) -> V {
    x.float_add(rounder(exponent)).sub(rounder(exponent))
}

/// A sum of products, split at the next column's unit 2^e. It must stay below 2^(51 + e) in size.
///
/// `high` starts at the rounder, so adding a product to it rounds the product. The change in `high`
/// is exact, and the product less that change is its lower half, at most 2^(e - 1) in size. That is
/// two multiplications and two additions, which suits the two pipes that Zen has for each.
#[derive(Clone, Copy)]
struct Column<V> {
    rounder: V,
    high: V,
    low: V,
}

impl<V: Fma> Column<V> {
    #[inline(always)]
    fn new(exponent: i32) -> Self {
        Self {
            rounder: rounder(exponent),
            high: rounder(exponent),
            low: nothing(),
        }
    }

    /// Unpinned, the compiler runs all the `high` chains first, and spills every link of them.
    #[inline(always)]
    fn add(&mut self, x: V, y: V) {
        let high = self.high.add_product(x, y).pinned();
        self.low = self
            .low
            .float_add(self.high.float_sub(high).add_product(x, y))
            .pinned();
        self.high = high;
    }

    /// What belongs to the next column.
    #[inline(always)]
    fn upper(&self) -> V {
        self.high.float_sub(self.rounder)
    }
}

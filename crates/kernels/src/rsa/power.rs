//! Exponentiation by a secret, with fixed windows: neither the sequence of operations nor any
//! address depends on the exponent.

use super::LARGEST_BATCH;
use super::arithmetic::Arithmetic;

pub const MAX_WINDOW: usize = 5;

/// Working space for the first powers of a base.
pub type Powers<Number> = [Number; 1 << MAX_WINDOW];

/// Raises each lane of `x` to its own big-endian exponent, in Montgomery form.
#[inline(never)]
pub fn raise<A: Arithmetic<N>, const N: usize>(
    modulus: &mut A,
    powers: &mut Powers<A::Number>,
    x: &mut A::Number,
    one: &A::Number,
    exponents: &[&[u8]; 2 * LARGEST_BATCH],
) {
    let powers = &mut powers[..1 << A::WINDOW];
    (powers[0], powers[1]) = (*one, *x);
    for i in (2..powers.len()).step_by(2) {
        powers[i] = powers[i / 2];
        modulus.square(&mut powers[i]);
        powers[i + 1] = powers[i];
        modulus.multiply(&mut powers[i + 1], x);
    }
    let windows = |index| move |lane: usize| window(exponents[lane], index, A::WINDOW);
    let top = (8 * exponents[0].len() - 1) / A::WINDOW;
    modulus.select(x, powers, windows(top));
    let mut factor = *one;
    for index in (0..top).rev() {
        for _ in 0..A::WINDOW {
            modulus.square(x);
        }
        modulus.select(&mut factor, powers, windows(index));
        modulus.multiply(x, &factor);
    }
}

/// A window of a big-endian exponent, counting from the least significant.
#[inline]
fn window(exponent: &[u8], index: usize, width: usize) -> u8 {
    let (position, shift) = (index * width / 8, index * width % 8);
    let byte = |position| exponent.iter().nth_back(position).copied().unwrap_or(0);
    (u16::from_le_bytes([byte(position), byte(position + 1)]) >> shift) as u8 & ((1 << width) - 1)
}

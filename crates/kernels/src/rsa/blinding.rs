//! Base blinding that needs no inversion.
//!
//! For a random `r`, let `u = m * r^(e-1)` and `x = u * r = m * r^e`. Since `r^(ed) = r`,
//!
//! ```text
//! x^(d-1) * u = m^(d-1) * r^(1-e) * m * r^(e-1) = m^d
//! ```
//!
//! The secret exponent meets only `x`, the same blinded base as in the usual `x^d / r`. Each lane
//! has its own `r`, modulo its own prime. Drawing one costs 16 squarings when e = 65537.
//! While the lanes keep their keys, `r` and `r^(e-1)` are squared for the next few passes instead.

use super::arithmetic::Arithmetic;
use super::digits::{self, Digits, prime_bits};
use super::operation::Keys;
use super::{Error, LARGEST_BATCH, Random, Size};

/// The passes that one draw serves.
const USES: u32 = 32;

/// The blinding values of the lanes, in Montgomery form. All zeros is the empty state.
pub struct Blinding<A: Arithmetic<N>, const N: usize> {
    /// `r`.
    pub factor: A::Number,
    /// `r^(e-1)`.
    pub cofactor: A::Number,
    key_ids: [u64; LARGEST_BATCH],
    uses_left: u32,
}

impl<A: Arithmetic<N>, const N: usize> Blinding<A, N> {
    /// Moves to values that no pass has used. `modulus` holds the primes of `keys`.
    pub fn advance(
        &mut self,
        modulus: &mut A,
        keys: &Keys,
        one: &A::Number,
        random: Random,
    ) -> Result<(), Error> {
        let key_ids = keys.map(|key| key.id);
        if self.uses_left > 0 && self.key_ids == key_ids {
            modulus.square(&mut self.factor);
            modulus.square(&mut self.cofactor);
        } else {
            self.factor = draw(modulus, random)?;
            let exponents = keys.map(|key| key.public_exponent - 1);
            self.cofactor = public_power(modulus, &[*one, self.factor], exponents);
            (self.key_ids, self.uses_left) = (key_ids, USES);
        }
        self.uses_left -= 1;
        Ok(())
    }
}

/// For each lane, a random number as long as a prime. It is as random read in Montgomery form.
#[inline(never)]
fn draw<A: Arithmetic<N>, const N: usize>(modulus: &A, random: Random) -> Result<A::Number, Error> {
    let length = prime_bits(N) / 8;
    let mut buffer = [0; LARGEST_BATCH * Size::Rsa4096.bytes()];
    let bytes = &mut buffer[..A::LANES * length];
    random(bytes)?;
    let mut values: [Digits<N>; 2 * LARGEST_BATCH] = [[0; N]; _];
    for (value, bytes) in values.iter_mut().zip(bytes.chunks(length)) {
        *value = digits::from_be_bytes(bytes);
        // Zero would make the signature zero. That leaves `p` itself, which is never guessed.
        value[0] |= 1;
    }
    Ok(modulus.number(|lane| &values[lane]))
}

/// Raises each pair of lanes to its own non-zero exponent, in time that depends on the exponents.
#[inline(never)]
fn public_power<A: Arithmetic<N>, const N: usize>(
    modulus: &mut A,
    one_and_base: &[A::Number; 2],
    exponents: [u64; LARGEST_BATCH],
) -> A::Number {
    let bits = |bit: u32| move |lane: usize| (exponents[lane / 2] >> bit & 1) as u8;
    let any = exponents.iter().fold(0, |any, exponent| any | exponent);
    let [mut power, mut factor] = *one_and_base;
    modulus.select(&mut power, one_and_base, bits(any.ilog2()));
    for bit in (0..any.ilog2()).rev() {
        modulus.square(&mut power);
        if any >> bit & 1 == 1 {
            modulus.select(&mut factor, one_and_base, bits(bit));
            modulus.multiply(&mut power, &factor);
        }
    }
    power
}

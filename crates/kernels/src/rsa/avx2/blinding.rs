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

use super::lanes::{LANES, Lanes};
use super::limbs::{self, Number};
use super::modulus::Modulus;
use crate::rsa::digits::{self, Digits, prime_bits};
use crate::rsa::{BATCH, Error, Key, Random, Size};
use std::array::from_fn;

/// The passes that one draw serves.
const USES: u32 = 32;

/// The blinding values of the four lanes, in Montgomery form. All zeros is the empty state.
pub struct Blinding<const N: usize> {
    /// `r`.
    pub factor: Number<N>,
    /// `r^(e-1)`.
    pub cofactor: Number<N>,
    key_ids: [u64; BATCH],
    uses_left: u32,
}

impl<const N: usize> Blinding<N> {
    /// Moves to values that no pass has used. `modulus` holds the primes of `keys`.
    #[target_feature(enable = "avx2,fma")]
    pub fn advance(
        &mut self,
        modulus: &mut Modulus<N>,
        keys: [&Key; BATCH],
        one: &Number<N>,
        random: Random,
    ) -> Result<(), Error> {
        let key_ids = keys.map(|key| key.id);
        if self.uses_left > 0 && self.key_ids == key_ids {
            modulus.square(&mut self.factor);
            modulus.square(&mut self.cofactor);
        } else {
            self.factor = draw(random)?;
            let exponents = from_fn(|lane| keys[lane / 2].public_exponent - 1);
            self.cofactor = public_power(modulus, &self.factor, one, exponents);
            (self.key_ids, self.uses_left) = (key_ids, USES);
        }
        self.uses_left -= 1;
        Ok(())
    }
}

/// Four random numbers as long as a prime. They are as random read in Montgomery form.
#[target_feature(enable = "avx2,fma")]
fn draw<const N: usize>(random: Random) -> Result<Number<N>, Error> {
    let length = prime_bits(N) / 8;
    let mut buffer = [0; BATCH * Size::Rsa4096.bytes()];
    let bytes = &mut buffer[..LANES * length];
    random(bytes)?;
    let values: [Digits<N>; LANES] = from_fn(|lane| {
        let mut value = digits::from_be_bytes(&bytes[lane * length..][..length]);
        // Zero would make the signature zero. That leaves `p` itself, which is never guessed.
        value[0] |= 1;
        value
    });
    Ok(limbs::from_digits(values.each_ref().map(|x| &x[..])))
}

/// Raises each lane to its own non-zero exponent, in time that depends on the exponents.
#[target_feature(enable = "avx2,fma")]
fn public_power<const N: usize>(
    modulus: &mut Modulus<N>,
    base: &Number<N>,
    one: &Number<N>,
    exponents: [u64; LANES],
) -> Number<N> {
    let base_where_set = |bit: u32| -> Number<N> {
        let set = Lanes::new(exponents.map(|exponent| (exponent >> bit & 1) as f64));
        from_fn(|i| set.mul_add(base[i] - one[i], one[i]))
    };
    let any = exponents.iter().fold(0, |any, exponent| any | exponent);
    let mut power = base_where_set(any.ilog2());
    for bit in (0..any.ilog2()).rev() {
        modulus.square(&mut power);
        if any >> bit & 1 == 1 {
            modulus.multiply(&mut power, &base_where_set(bit));
        }
    }
    power
}

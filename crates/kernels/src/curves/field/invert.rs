//! Inverts any number of elements with one inversion, by Montgomery's trick.
//!
//! Running products fold the vectors into one. Its lanes are then multiplied pairwise, four by four
//! and so on, until each holds the product of all, and `others` that of all but its own.

use super::Field;
use crate::curves::lanes::{Lanes, MAX_LANES};
use crate::curves::scalar::ONE;
use crate::curves::scratch::Scratch;
use std::array::from_fn;

/// One zero, in any lane, turns all the elements to zero.
pub fn invert_all<F: Field>(scratch: &mut Scratch<'_>, values: &mut [F]) {
    let Some((first, rest)) = values.split_first_mut() else {
        return;
    };
    let mut total = *first;
    let before = scratch.list(rest.len(), |i| {
        let before = total;
        total = total.product(&rest[i]);
        before
    });

    let mut others = F::constant(ONE);
    for step in 0..F::Lanes::LANES.ilog2() {
        let partner = exchange(&total, 1 << step);
        total = total.product(&partner);
        others = others.product(&partner);
    }
    let mut inverse = reciprocal(&total).product(&others);

    for (value, before) in rest.iter_mut().zip(before.iter()).rev() {
        (inverse, *value) = (inverse.product(value), inverse.product(before));
    }
    *first = inverse;
}

/// The inverse of the first lane, in every lane.
pub fn reciprocal<F: Field>(x: &F) -> F {
    F::constant(F::MODULUS.invert(&x.export().words(0)))
}

/// Gives each lane the element of lane `lane ^ distance`.
fn exchange<F: Field>(x: &F, distance: usize) -> F {
    F::Lanes::enabled(
        #[inline(always)]
        || {
            F::from_limbs(
                #[inline(always)]
                |i| {
                    let limbs = x.limb(i).to_array();
                    F::Lanes::load(&from_fn::<_, MAX_LANES, _>(|lane| limbs[lane ^ distance]))
                },
            )
        },
    )
}

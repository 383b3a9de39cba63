//! A fault that tests ask for, to see the checks catch it. No release has this code.

use super::field::{Field, Sum};
use super::scalar::ONE;
use std::cell::Cell;

thread_local! {
    static IS_PENDING: Cell<bool> = const { Cell::new(false) };
}

/// Has this thread's next pass compute wrong points.
pub fn corrupt_next_pass() {
    IS_PENDING.set(true);
}

/// Adds one to `coordinate` in every lane, if a fault is pending.
pub(super) fn strike<F: Field>(coordinate: &mut Sum<F>) {
    if IS_PENDING.take() {
        *coordinate = coordinate.factor().sum(&F::constant(ONE)).term();
    }
}

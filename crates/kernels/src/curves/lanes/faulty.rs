//! The model, with one fault in the result of a chosen instruction.

use super::model::Model;
use super::{Choices, Ifma, Lanes, MAX_LANES};
use crate::curves::comb::WINDOW;
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub struct Glitch {
    /// Whether to count only the instructions that cut a window of the comb out of a scalar.
    pub in_window: bool,
    /// How many instructions go right first.
    pub after: usize,
    /// The bits to flip in each lane.
    pub flips: [u64; MAX_LANES],
}

thread_local! {
    /// The fault that is yet to happen.
    pub static PENDING: Cell<Option<Glitch>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct Faulty(Model);

#[inline(never)]
fn strike(result: Model, is_window: bool) -> Faulty {
    match PENDING.get().filter(|fault| is_window || !fault.in_window) {
        Some(Glitch {
            after: 0, flips, ..
        }) => {
            PENDING.set(None);
            return Faulty(result.xor(Model::load(&flips)));
        }
        Some(mut fault) => {
            fault.after -= 1;
            PENDING.set(Some(fault));
        }
        None => {}
    }
    Faulty(result)
}

macro_rules! instructions {
    ($($name:ident($($argument:ident: $type:ty => $inner:expr),*);)*) => {
        $(#[inline(never)]
        fn $name(self, $($argument: $type),*) -> Self {
            strike(self.0.$name($($inner),*), false)
        })*
    };
}

impl Lanes for Faulty {
    const LANES: usize = Model::LANES;

    fn enabled<T>(work: impl FnOnce() -> T) -> T {
        Model::enabled(work)
    }

    fn load(values: &[u64]) -> Self {
        strike(Model::load(values), false)
    }

    fn store(self, values: &mut [u64]) {
        strike(self.0, false).0.store(values);
    }

    fn splat(value: u64) -> Self {
        Self(Model::splat(value))
    }

    #[inline(never)]
    fn and(self, other: Self) -> Self {
        let is_window = other.0.to_array() == [(1 << WINDOW) - 1; MAX_LANES];
        strike(self.0.and(other.0), is_window)
    }

    instructions! {
        add(other: Self => other.0);
        sub(other: Self => other.0);
        xor(other: Self => other.0);
        shift_left(bits: u32 => bits);
        shift_right(bits: u32 => bits);
        select(if_ones: Self => if_ones.0, if_zeros: Self => if_zeros.0);
        lookup(choices: &Choices => choices);
    }
}

impl Ifma for Faulty {
    instructions! {
        add_low(x: Self => x.0, y: Self => y.0);
        add_high(x: Self => x.0, y: Self => y.0);
        shift_right_signed(bits: u32 => bits);
    }
}

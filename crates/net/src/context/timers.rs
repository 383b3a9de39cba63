//! Timers that are left running between uses. A new one would be entered into tokio's wheel and taken
//! out again, under a lock.

use std::cell::RefCell;
use std::pin::Pin;
use std::time::Duration;
use tokio::time::{Sleep, sleep};

const MOST_SPARE: usize = 512;

/// The spare ones.
#[derive(Default)]
pub struct Timers(RefCell<Vec<Pin<Box<Sleep>>>>);

impl Timers {
    /// One with any deadline.
    pub fn take(&self) -> Pin<Box<Sleep>> {
        let spare = self.0.borrow_mut().pop();
        spare.unwrap_or_else(|| Box::pin(sleep(Duration::ZERO)))
    }

    /// It may yet wake the task that polled it last, to no effect.
    pub fn put(&self, timer: Pin<Box<Sleep>>) {
        let spare = &mut *self.0.borrow_mut();
        if spare.len() < MOST_SPARE {
            spare.push(timer);
        }
    }
}

//! A thread's clock that moves only when input comes from a socket.
//!
//! What the thread has looked up since the clock last moved is newer than every request that it holds.

use std::cell::Cell;

thread_local!(static NOW: Cell<InputTime> = const { Cell::new(InputTime(0)) });

/// Comparable only on the thread that it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct InputTime(u64);

/// When the latest input came.
#[inline]
pub fn now() -> InputTime {
    NOW.get()
}

/// This crate's sockets call it as they read. So must whatever takes input from another thread.
#[inline]
pub fn note() {
    NOW.set(InputTime(NOW.get().0 + 1));
}

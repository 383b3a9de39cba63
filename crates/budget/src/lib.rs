//! The memory budget, and who gives way when something runs short. No I/O and no clock.
//!
//! Nothing is charged by hand, so nothing can be forgotten: a worker measures what the allocator and
//! its sockets hold, and sets its thread's [`Pressure`]. Only a promise of memory, which cannot be
//! measured, takes a [`Permit`], and a compressor takes a [`CodecMemory`].

#![forbid(unsafe_code)]

mod memory;
mod shares;

pub use memory::{Budget, CodecMemory, Permit, Pressure, pressure, read_size, set_pressure};
pub use shares::{Holder, Holding, Owner, Shares, shedding_order};

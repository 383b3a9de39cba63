//! A stand-in for NVIDIA's `libcuda.so`, for tests. It interprets the PTX that it is given, so it
//! proves the shipped kernels' arithmetic and the host code's logic. It says nothing of speed, of
//! races on a device, or of how the real driver behaves.
//!
//! It is stricter than a GPU. A launch fails if the threads of a warp branch apart, if an access
//! is misaligned or outside an allocation, or if a block leaves anything in shared memory.
//!
//! A test steers it through files in the folder that it was loaded from: see [`StandIn`].

#![allow(unsafe_code)]

mod api;
mod context;
mod control;
mod memory;
mod ptx;
mod warp;

pub use control::{DeviceFault, LaunchRecord, StandIn};

//! The shipped PTX, through the real host code, under the stand-in driver.

#[path = "../../../kernels/tests/rsa/keys.rs"]
mod keys;
mod round_trip;
mod secrets;
mod service;
mod signatures;
mod support;

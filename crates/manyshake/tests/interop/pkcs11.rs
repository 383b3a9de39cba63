//! Keys in SoftHSM 2. Needs `softhsm2-util`, its module, `openssl` and `cc`.

mod faults;
pub mod hsm;
mod quic;
mod signing;
mod start_up;

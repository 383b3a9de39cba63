//! Vector kernels for RSA, X25519, ECDSA P-256, ML-KEM-768 and AES-GCM. No I/O.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod cpu;
pub mod curves;
pub mod gcm;
pub mod mlkem;
pub mod rounds;
pub mod rsa;
mod wipe;

//! Vector kernels for RSA and AES-GCM. No I/O.

#![allow(unsafe_code)]

pub mod gcm;
pub mod rounds;
pub mod rsa;

//! Vector kernels for RSA, X25519, ECDSA P-256, ML-KEM-768, AES-GCM and ChaCha20-Poly1305. No I/O.

#![allow(unsafe_code)]

/// Compares and prints a path by its `name`.
macro_rules! identified_by_name {
    ($path:ty) => {
        impl PartialEq for $path {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
            }
        }

        impl Eq for $path {}

        impl std::fmt::Debug for $path {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name)
            }
        }
    };
}

#[macro_use]
mod macros;

mod aead;
pub mod chacha;
#[cfg(target_arch = "x86_64")]
mod cpu;
pub mod curves;
pub mod gcm;
pub mod mlkem;
pub mod rounds;
pub mod rsa;
#[cfg(target_arch = "x86_64")]
mod wide;
mod wipe;

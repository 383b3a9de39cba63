//! The paths of all our kernels, as one type.

use crate::Algorithm;
use manyshake_kernels::{curves, mlkem, rsa};

/// No path has more.
pub(crate) const MAX_LANES: usize = 8;

/// A kernel, and the set of instructions that it runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KernelPath {
    Rsa(rsa::Path),
    Ecdsa(curves::Path),
    X25519(curves::Path),
    MlKem(mlkem::Path),
}

impl KernelPath {
    /// Those that this CPU has for `algorithm`, the widest first.
    pub(crate) fn detect(algorithm: Algorithm) -> Vec<Self> {
        match algorithm {
            Algorithm::Rsa2048 | Algorithm::Rsa3072 | Algorithm::Rsa4096 => {
                rsa::Path::detect().into_iter().map(Self::Rsa).collect()
            }
            Algorithm::EcdsaP256 => curves::Path::detected().map(Self::Ecdsa).collect(),
            Algorithm::X25519 => curves::Path::detected().map(Self::X25519).collect(),
            Algorithm::MlKem768 => mlkem::Path::detected().map(Self::MlKem).collect(),
            Algorithm::RsaOther | Algorithm::EcdsaP384 | Algorithm::Ed25519 => Vec::new(),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rsa(path) => path.name(),
            Self::Ecdsa(path) | Self::X25519(path) => path.name(),
            Self::MlKem(path) => path.name(),
        }
    }

    pub(crate) fn is_avx512(self) -> bool {
        self.name().starts_with("avx512")
    }

    /// The operations that fill its vectors. Fewer take about as long.
    pub(crate) fn lanes(self) -> usize {
        match self {
            Self::Rsa(path) => path.batch(),
            Self::Ecdsa(path) => path.lanes() / 2,
            Self::X25519(path) => path.lanes(),
            Self::MlKem(path) => path.clients(),
        }
    }

    /// The largest batch that is worth giving it at once.
    pub(crate) fn largest_batch(self) -> usize {
        match self {
            Self::Rsa(_) => self.lanes(),
            // Several vectors share an inversion, or fill each other's gaps in hashing.
            _ => 32,
        }
    }
}

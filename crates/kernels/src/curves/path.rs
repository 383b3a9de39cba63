//! The ways to run the kernels, and which of them this CPU has.

use super::engine::{Kernels, Tables};
use super::field::ifma;
use super::lanes::Ifma;
use super::lanes::model::Model;
use std::fmt;

/// A set of instructions that this CPU has.
#[derive(Clone, Copy)]
pub struct Path {
    name: &'static str,
    lanes: usize,
    pub(super) kernels: fn() -> Box<dyn Kernels>,
}

impl Path {
    /// Every path that this CPU has, fastest first.
    pub fn detected() -> impl Iterator<Item = Self> {
        Self::candidates().into_iter().flatten()
    }

    /// The code of `avx512ifma` on a portable model of its instructions. It is for tests, being
    /// many times slower than any library.
    // Inlined, it would be compiled with the caller, whose tests are not optimised.
    #[inline(never)]
    pub fn model() -> Self {
        Self::ifma::<Model>("model")
    }

    /// `"avx512ifma"`, `"avx2"` or `"model"`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The number of X25519 operations that fill a vector. Fewer take just as long. A signature
    /// takes two lanes.
    pub fn lanes(self) -> usize {
        self.lanes
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(never)]
    fn candidates() -> [Option<Self>; 2] {
        use super::field::fma::{p256, p25519};
        use super::lanes::{Lanes, avx2::Ymm, avx512::Zmm};
        let avx2 = Self {
            name: "avx2",
            lanes: Ymm::LANES,
            kernels: Tables::<p25519::Element<Ymm>, p256::Element<Ymm>>::boxed,
        };
        [
            crate::cpu::has_avx512_ifma().then_some(Self::ifma::<Zmm>("avx512ifma")),
            crate::cpu::has_avx2_fma().then_some(avx2),
        ]
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn candidates() -> [Option<Self>; 0] {
        []
    }

    fn ifma<V: Ifma>(name: &'static str) -> Self {
        Self {
            name,
            lanes: V::LANES,
            kernels: Tables::<ifma::p25519::Element<V>, ifma::p256::Element<V>>::boxed,
        }
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Path {}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

//! The ways to run the kernels, and which of them this CPU has.

use super::field::ifma;
use super::kernels::{Kernels, Tables};
use super::lanes::Lanes;
use super::lanes::model::Model;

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
        type X = ifma::p25519::Element<Model>;
        type P = ifma::p256::Element<Model>;
        Self {
            name: "model",
            lanes: Model::LANES,
            kernels: Tables::<X, P, { 24 << 10 }, { 24 << 10 }, { 40 << 10 }>::boxed,
        }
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
        [Self::avx512ifma(), Self::avx2()]
    }

    #[cfg(target_arch = "x86_64")]
    fn avx512ifma() -> Option<Self> {
        use super::lanes::avx512::Zmm;
        type X = ifma::p25519::Element<Zmm>;
        type P = ifma::p256::Element<Zmm>;
        crate::cpu::has_avx512_ifma().then_some(Self {
            name: "avx512ifma",
            lanes: Zmm::LANES,
            kernels: Tables::<X, P, { 11 << 10 }, { 9 << 10 }, { 13 << 10 }>::boxed,
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn avx2() -> Option<Self> {
        use super::{field::fma, lanes::avx2::Ymm};
        type X = fma::p25519::Element<Ymm>;
        type P = fma::p256::Element<Ymm>;
        crate::cpu::has_avx2_fma().then_some(Self {
            name: "avx2",
            lanes: Ymm::LANES,
            kernels: Tables::<X, P, { 8 << 10 }, { 8 << 10 }, { 13 << 10 }>::boxed,
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn candidates() -> [Option<Self>; 0] {
        []
    }
}

identified_by_name!(Path);

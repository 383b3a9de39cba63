//! What several kernels need of an x86-64 CPU, and the ways into code that uses it.
//!
//! Rust 1.95 ignores `inline(never)` on a function with target features unless its direct caller has
//! them too. So each `with_` function has that attribute, and a function inside it has the features.
//! For the instructions to be inlined there, `work` and all that it calls must be `#[inline(always)]`.

use std::arch::asm;
use std::arch::x86_64::__m512i;

pub fn has_avx2_fma() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// `wipe::registers` needs VL.
pub fn has_avx512_ifma() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512ifma")
}

/// What the ciphers need: Ice Lake, Zen 4 and later.
pub fn has_avx512_ciphers() -> bool {
    has_avx512_ifma()
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vbmi2")
        && is_x86_feature_detected!("vaes")
        && is_x86_feature_detected!("vpclmulqdq")
        && is_x86_feature_detected!("bmi2")
}

/// # Safety
///
/// `has_avx2_fma` must be true.
#[inline(never)]
pub unsafe fn with_avx2_fma<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx2,fma")]
    fn run<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // SAFETY: the caller vouches for the CPU.
    unsafe { run(work) }
}

/// # Safety
///
/// `has_avx512_ifma` must be true.
#[inline(never)]
pub unsafe fn with_avx512_ifma<T>(work: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f,avx512ifma")]
    fn run<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    // SAFETY: the caller vouches for the CPU.
    unsafe { run(work) }
}

/// The same value. Were the compiler to see that it is a mask, it could move it to a mask register,
/// and then load only the lanes chosen.
#[target_feature(enable = "avx512f")]
#[inline]
pub fn hide_mask(mut mask: __m512i) -> __m512i {
    // SAFETY: there is no instruction.
    unsafe {
        asm!("/* {} */", inout(zmm_reg) mask, options(pure, nomem, nostack, preserves_flags))
    };
    mask
}

/// Round to nearest, and trap nothing.
const DEFAULT_MODE: u32 = 0x1f80;

/// Arithmetic in doubles is exact only when rounding to nearest, and it raises "inexact" all the
/// time. No value is ever subnormal, so the flush-to-zero bits do not matter.
pub fn floating_point_mode_is_default() -> bool {
    const ROUNDING: u32 = 0x6000;
    floating_point_mode() & (ROUNDING | DEFAULT_MODE) == DEFAULT_MODE
}

/// Runs `work` in the default floating-point mode, whatever a C library has left the thread in.
#[inline(always)]
pub fn in_default_floating_point_mode<T>(work: impl FnOnce() -> T) -> T {
    let foreign = (!floating_point_mode_is_default()).then(floating_point_mode);
    if foreign.is_some() {
        set_floating_point_mode(DEFAULT_MODE);
    }
    let result = work();
    if let Some(mode) = foreign {
        set_floating_point_mode(mode);
    }
    result
}

fn floating_point_mode() -> u32 {
    let mut mxcsr = 0u32;
    // SAFETY: the instruction writes four bytes, to `mxcsr`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
    mxcsr
}

fn set_floating_point_mode(mxcsr: u32) {
    // SAFETY: the mode is the one that Rust assumes, or the one that the thread came with.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mxcsr, options(nostack)) };
}

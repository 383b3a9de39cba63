//! What this machine can do, found out without asking the program under test.

pub use manyshake_testkit::skip;

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

macro_rules! cpu_has {
    ($($feature:tt),*) => {{
        #[cfg(target_arch = "x86_64")]
        let has = $(is_x86_feature_detected!($feature))&&*;
        #[cfg(not(target_arch = "x86_64"))]
        let has = false;
        has
    }};
}

/// Whether the `simd` provider can sign.
pub fn has_simd() -> bool {
    cpu_has!("avx2", "fma")
}

pub fn has_avx2_chacha() -> bool {
    cpu_has!("avx2", "bmi2")
}

/// Whether the ciphers have their `avx512` path.
pub fn has_avx512_ciphers() -> bool {
    cpu_has!(
        "avx512f",
        "avx512bw",
        "avx512vl",
        "avx512dq",
        "avx512ifma",
        "avx512vbmi2"
    ) && cpu_has!("vaes", "vpclmulqdq", "bmi2")
}

/// Each value of `--aes-gcm`, and whether it can run.
pub fn aes_gcm_paths() -> [(&'static str, bool); 4] {
    [
        ("avx512", has_avx512_ciphers()),
        ("vaes", cpu_has!("vaes", "vpclmulqdq", "avx2")),
        ("aesni", cpu_has!("aes", "pclmulqdq", "avx")),
        ("library", true),
    ]
}

pub fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}

pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}

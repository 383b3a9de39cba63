//! The curve kernels through their public interface, against aws-lc-rs and the RFCs: on every path
//! that this CPU has, and on the model of AVX-512 IFMA.

mod ecdsa;
mod x25519;

use fastrand::Rng;
use manyshake_kernels::curves::{Engine, Path};
use std::sync::LazyLock;

/// Around the ends of a vector and of a pass.
const BATCHES: [usize; 13] = [0, 1, 2, 3, 4, 5, 7, 8, 9, 17, 32, 33, 70];

static ENGINES: LazyLock<Vec<Engine>> = LazyLock::new(|| {
    let paths = Path::detected().chain([Path::model()]);
    paths.map(Engine::new).collect()
});

fn random(rng: &mut Rng, count: usize) -> Vec<[u8; 32]> {
    let mut values = vec![[0; 32]; count];
    rng.fill(values.as_flattened_mut());
    values
}

fn hex(text: &str) -> [u8; 32] {
    std::array::from_fn(|i| u8::from_str_radix(&text[2 * i..][..2], 16).unwrap())
}

#[test]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "it sets the floating-point mode")]
fn another_floating_point_mode_changes_no_result_and_is_kept() {
    use manyshake_kernels::curves::SigningKey;
    use std::arch::asm;
    const DEFAULT: u32 = 0x1f80;
    const STATUS: u32 = 0x3f;
    let replace_mode = |mode: u32| {
        let mut old = 0u32;
        // SAFETY: until the default is back, only the kernel does floating-point arithmetic.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const mode)
        };
        old & !STATUS
    };
    let (key, secrets) = (SigningKey::new(&[7; 32]).unwrap(), [[5; 32]]);
    let results = |path: Path| {
        let (engine, mut publics, mut shared, mut signatures) =
            (Engine::new(path), [[0; 32]], [[0; 32]], [[0; 64]]);
        engine.x25519_public_keys(&secrets, &mut publics).unwrap();
        engine
            .x25519_agree(&secrets, &publics, &mut shared)
            .unwrap();
        let verdict = engine.sign(&[(&key, [1; 32])], &[2; 32], &mut signatures);
        (publics, shared, verdict, signatures)
    };
    for path in Path::detected().chain([Path::model()]) {
        let expected = results(path);
        // The three other ways to round, and a trap on inexact results.
        for mode in [
            DEFAULT | 0x2000,
            DEFAULT | 0x4000,
            DEFAULT | 0x6000,
            DEFAULT & !0x1000,
        ] {
            replace_mode(mode);
            let found = results(path);
            assert_eq!((replace_mode(DEFAULT), found), (mode, expected), "{path:?}");
        }
    }
}

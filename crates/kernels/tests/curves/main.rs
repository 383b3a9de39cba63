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

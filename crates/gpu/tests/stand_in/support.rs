//! One stand-in for the process, with a device of its own for each test.

use crate::keys::{self, F4, LARGE_E, Parts, SIZES};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use cuda_stand_in::StandIn;
use fastrand::Rng;
use manyshake_gpu::{Device, GpuKey, RsaJob, TestVector};
use manyshake_kernels::rsa::Size;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

pub const DEVICES: usize = 32;
/// Only a broken test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(120);

pub static DRIVER: LazyLock<StandIn> = LazyLock::new(|| {
    let driver = StandIn::new(env!("CARGO_TARGET_TMPDIR"), DEVICES);
    driver.load();
    driver
});

pub struct TestKey {
    pub parts: Parts,
    pub key: Arc<GpuKey>,
}

impl TestKey {
    pub fn new(parts: Parts) -> Self {
        let key = Arc::new(GpuKey::new(&parts.key()));
        Self { parts, key }
    }

    pub fn operation(&self, block: Vec<u8>) -> RsaJob {
        RsaJob {
            key: self.key.clone(),
            block: block.into(),
        }
    }

    /// An operation, and the signature that aws-lc-rs makes for it.
    pub fn test_vector(&self, message: &[u8]) -> TestVector {
        let mut signature = vec![0; self.key.size().bytes()];
        let library = self.parts.library_key();
        library
            .sign(
                &RSA_PKCS1_SHA256,
                &SystemRandom::new(),
                message,
                &mut signature,
            )
            .unwrap();
        TestVector {
            operation: self.operation(keys::encode(message, self.key.size())),
            signature,
        }
    }
}

pub fn own_device() -> Device {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    static ALL: LazyLock<Vec<Device>> = LazyLock::new(|| Device::all(TIMEOUT).unwrap());
    LazyLock::force(&DRIVER);
    ALL[NEXT.fetch_add(1, Relaxed)].clone()
}

/// Four keys. The first two have the usual exponent, and their primes in opposite orders.
pub fn keys_of(size: Size) -> &'static [TestKey; 4] {
    static KEYS: [OnceLock<[TestKey; 4]>; SIZES.len()] = [const { OnceLock::new() }; SIZES.len()];
    KEYS[size as usize].get_or_init(|| {
        let primes = keys::primes(size, 3, &mut Rng::with_seed(1));
        [(0, 1, F4), (1, 0, F4), (1, 2, 3), (2, 0, LARGE_E)]
            .map(|(p, q, e)| TestKey::new(Parts::new(&primes[p], &primes[q], e)))
    })
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Whether the device's memory and its pinned memory, freed or not, hold nothing but zeros.
pub fn is_wiped(device: &Device) -> bool {
    let memory = DRIVER.memory(device.ordinal);
    assert!(!memory.is_empty());
    memory.iter().all(|bytes| *bytes == vec![0; bytes.len()])
}

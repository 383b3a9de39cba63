//! The arithmetic, against aws-lc-rs and num-bigint.

use crate::keys::{F4, Parts, SIZES, prime_from};
use crate::support::{DRIVER, TIMEOUT, TestKey, keys_of, own_device, wait_until};
use fastrand::Rng;
use manyshake_gpu::{Error, GpuEngine, RsaJob, STREAMS, TestVector, Variant};
use manyshake_kernels::rsa::Size;
use num_bigint::BigUint;

fn random_vectors(size: Size, count: usize, rng: &mut Rng) -> Vec<TestVector> {
    let keys = keys_of(size).iter().cycle().skip(rng.usize(..4));
    keys.take(count)
        .map(|key| key.test_vector(&rng.u64(..).to_le_bytes()))
        .collect()
}

fn operations(vectors: &[TestVector]) -> Vec<RsaJob> {
    vectors
        .iter()
        .map(|vector| vector.operation.clone())
        .collect()
}

fn assert_answers(signed: &[RsaJob], vectors: &[TestVector]) {
    let found: Vec<_> = signed.iter().map(|operation| &*operation.block).collect();
    let wanted: Vec<_> = vectors.iter().map(|vector| &vector.signature).collect();
    assert_eq!(found, wanted);
}

#[test]
fn every_kernel_matches_the_library_with_mixed_keys_and_odd_batches() {
    let (device, mut rng) = (own_device(), Rng::with_seed(2));
    let mut engine = GpuEngine::open(&device).unwrap();
    for size in SIZES {
        for variant in Variant::ALL {
            for count in [1, 3, 7] {
                let vectors = random_vectors(size, count, &mut rng);
                let signed = engine.run(variant, operations(&vectors), TIMEOUT).unwrap();
                assert_answers(&signed, &vectors);
            }
        }
    }
    let mut kernels = DRIVER.launches(device.ordinal);
    kernels.dedup_by_key(|launch| launch.kernel.clone());
    assert_eq!(kernels.len(), SIZES.len() * Variant::ALL.len());
}

#[test]
fn the_largest_batch_fits_with_a_key_for_each_job() {
    let mut engine = GpuEngine::open(&own_device()).unwrap();
    let parts = &keys_of(Size::Rsa4096)[0].parts;
    let vector = |i: usize| TestKey::new(parts.clone()).test_vector(&i.to_le_bytes());
    let vectors: Vec<_> = (0..engine.capacity()).map(vector).collect();
    let signed = engine.run(Variant::Throughput, operations(&vectors), TIMEOUT);
    assert_answers(&signed.unwrap(), &vectors);
}

#[test]
fn streams_run_side_by_side_without_mixing_their_batches() {
    let (mut engine, mut rng) = (GpuEngine::open(&own_device()).unwrap(), Rng::with_seed(3));
    let mut launch = |stream: usize| {
        let vectors = random_vectors(SIZES[stream % 2], stream + 1, &mut rng);
        engine
            .launch(stream, Variant::Throughput, operations(&vectors))
            .unwrap();
        vectors
    };
    let batches: Vec<_> = (0..STREAMS).map(&mut launch).collect();
    for (stream, vectors) in batches.iter().enumerate().rev() {
        let check = |signed: Vec<_>| assert_answers(&signed, vectors);
        wait_until(|| engine.collect(stream).unwrap().map(check).is_some());
    }
}

/// Primes that are nearly all ones or all zeros make carries cross every thread.
#[test]
fn edge_blocks_and_extreme_primes_agree_with_num_bigint() {
    let mut engine = GpuEngine::open(&own_device()).unwrap();
    for size in SIZES {
        let one = || BigUint::from(1u8);
        let radix = one() << (4 * size.bytes());
        let largest = prime_from(&radix - (one() << 20));
        let smallest = prime_from((&radix >> 1) + (one() << 21));
        for (variant, [p, q]) in [
            (Variant::Latency, [&largest, &smallest]),
            (Variant::Throughput, [&largest, &smallest]),
            (Variant::Latency, [&smallest, &largest]),
            (Variant::Throughput, [&smallest, &largest]),
        ] {
            let (key, n) = (TestKey::new(Parts::new(p, q, F4)), p * q);
            // Chosen as signatures, they are extreme both going in and coming out.
            let raised = |signature: BigUint| signature.modpow(&F4.into(), &n);
            let blocks = [
                BigUint::ZERO,
                one(),
                &n - 1u8,
                p.clone(),
                &n - q,
                &radix - 1u8,
                raised(radix.clone()),
                raised(q - 1u8),
            ];
            let padded = |block: &BigUint| {
                let mut bytes = block.to_bytes_le();
                bytes.resize(size.bytes(), 0);
                key.operation(bytes.into_iter().rev().collect())
            };
            let signed = engine.run(variant, blocks.iter().map(padded).collect(), TIMEOUT);
            for (block, signed) in blocks.iter().zip(signed.unwrap()) {
                let signature = BigUint::from_bytes_be(&signed.block);
                assert!(signature < n);
                assert_eq!(raised(signature), *block, "{size:?} {variant:?}");
            }
        }
    }
}

#[test]
fn a_bad_batch_is_refused_and_the_engine_stays_usable() {
    let mut engine = GpuEngine::open(&own_device()).unwrap();
    let [small, large] =
        [Size::Rsa2048, Size::Rsa3072].map(|size| keys_of(size)[0].test_vector(b""));
    let good = || small.operation.clone();
    for batch in [
        vec![],
        vec![good(); engine.capacity() + 1],
        vec![good(), large.operation],
        vec![keys_of(Size::Rsa2048)[0].operation(vec![0; 255])],
    ] {
        let refusal = engine.launch(0, Variant::Latency, batch);
        assert!(matches!(refusal, Err(Error::Misuse(_))));
    }
    engine.launch(1, Variant::Latency, vec![good()]).unwrap();
    let refusal = engine.launch(1, Variant::Latency, vec![good()]);
    assert!(matches!(refusal, Err(Error::Misuse(_))));
    small.self_test(&mut engine).unwrap();
}

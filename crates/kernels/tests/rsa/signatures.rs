//! Signatures are right, whatever the keys, the blocks and the blinding values.

use crate::keys::{self, F4, LARGE_E, Parts, SIZES};
use crate::{engines, paths, primes, seeded_random, sign, some_parts};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use fastrand::Rng;
use manyshake_kernels::rsa::{Engine, Key, Path, Random, Size};
use num_bigint::BigUint;

#[test]
fn every_batch_size_with_mixed_keys_equals_aws_lc() {
    let mut rng = Rng::with_seed(3);
    for (size, rounds) in SIZES.into_iter().zip([12, 2, 2]) {
        let keys = [3, F4, LARGE_E].map(|e| keys::pairs(primes(size), e));
        let keys: Vec<_> = keys
            .into_iter()
            .flatten()
            .map(|parts| both(&parts))
            .collect();
        for path in paths() {
            let mut engine = Engine::new(path, seeded_random);
            // The model is slow.
            let (rounds, most) = if path == Path::model() {
                (1, 5)
            } else {
                (rounds, 9)
            };
            for count in (0..rounds).flat_map(|_| 0..=most) {
                let chosen: Vec<_> = (0..count).map(|_| rng.choice(&keys).unwrap()).collect();
                compare(&mut engine, &chosen, &mut rng);
            }
        }
    }
}

#[test]
fn one_key_equals_aws_lc_across_blinding_refreshes() {
    let (keys, mut rng) = (SIZES.map(|size| both(&some_parts(size))), Rng::with_seed(4));
    for path in paths() {
        let mut engine = Engine::new(path, seeded_random);
        let (passes, sizes) = if path == Path::model() {
            (34, 1)
        } else {
            (70, 3)
        };
        for count in (1..=path.batch()).cycle().take(passes) {
            for key in &keys[..sizes] {
                compare(&mut engine, &vec![key; count], &mut rng);
            }
        }
    }
}

#[test]
fn a_key_that_takes_a_dropped_key_s_place_is_not_mistaken_for_it() {
    let mut rng = Rng::with_seed(5);
    for mut engine in engines() {
        for parts in keys::pairs(&primes(Size::Rsa2048)[..3], F4) {
            compare(&mut engine, &[&both(&parts); 2], &mut rng);
        }
    }
}

#[test]
fn a_change_of_key_in_any_one_place_of_a_batch_is_noticed() {
    let mut parts = keys::pairs(primes(Size::Rsa2048), F4);
    let [usual, other] = [0, 20].map(|skip| both(&parts.nth(skip).unwrap()));
    for path in paths() {
        let (mut engine, mut rng) = (Engine::new(path, seeded_random), Rng::with_seed(7));
        for place in 0..path.batch() {
            let mut batch = vec![&usual; path.batch()];
            compare(&mut engine, &batch, &mut rng);
            batch[place] = &other;
            compare(&mut engine, &batch, &mut rng);
        }
    }
}

#[test]
fn edge_blocks_are_signed() {
    for size in SIZES {
        let [p, q, ..] = primes(size) else {
            unreachable!()
        };
        check_edges(&Parts::new(p, q, F4), seeded_random);
        check_edges(&Parts::new(q, p, 3), seeded_random);
    }
}

#[test]
fn the_smallest_and_largest_primes_are_served() {
    for size in SIZES {
        let top = BigUint::from(1u8) << (4 * size.bytes());
        let smallest = keys::prime_from(&top >> 1);
        let largest = keys::prime_from(top - (1u32 << 20));
        check_edges(&Parts::new(&smallest, &largest, F4), seeded_random);
        check_edges(&Parts::new(&largest, &smallest, LARGE_E), seeded_random);
    }
}

#[test]
fn extreme_blinding_values_are_harmless() {
    let zeros: Random = |bytes| {
        bytes.fill(0);
        Ok(())
    };
    let ones: Random = |bytes| {
        bytes.fill(0xff);
        Ok(())
    };
    for random in [zeros, ones] {
        check_edges(&some_parts(Size::Rsa2048), random);
    }
}

#[test]
fn a_public_exponent_of_64_bits_is_served() {
    const LARGEST_PRIME: u64 = u64::MAX - 58;
    let primes = primes(Size::Rsa2048);
    check_edges(
        &Parts::new(&primes[0], &primes[1], LARGEST_PRIME),
        seeded_random,
    );
}

#[test]
fn leading_zeros_in_the_components_are_ignored() {
    let plain = some_parts(Size::Rsa2048);
    let mut padded = plain.clone();
    let Parts {
        n,
        e,
        p,
        q,
        dp,
        dq,
        q_inverse,
        ..
    } = &mut padded;
    for part in [n, e, p, q, dp, dq, q_inverse] {
        part.splice(..0, [0; 9]);
    }
    let key = (padded.key(), plain.library_key());
    for mut engine in engines() {
        compare(&mut engine, &[&key], &mut Rng::with_seed(6));
    }
}

fn both(parts: &Parts) -> (Key, KeyPair) {
    (parts.key(), parts.library_key())
}

/// Signs a random message with each key, in one call.
fn compare(engine: &mut Engine, keys: &[&(Key, KeyPair)], rng: &mut Rng) {
    let (mut jobs, mut expected) = (Vec::new(), Vec::new());
    for (key, library) in keys {
        let message = rng.u64(..).to_be_bytes();
        let (random, mut signature) = (SystemRandom::new(), vec![0; key.size().bytes()]);
        library
            .sign(&RSA_PKCS1_SHA256, &random, &message, &mut signature)
            .unwrap();
        jobs.push((key, keys::encode(&message, key.size())));
        expected.push(signature);
    }
    sign(engine, &mut jobs).unwrap();
    let signatures: Vec<_> = jobs.into_iter().map(|(_, block)| block).collect();
    assert_eq!(signatures, expected);
}

/// aws-lc-rs signs only padded blocks, so num-bigint makes the block for each edge signature and
/// verifies the signature of each edge block.
fn check_edges(parts: &Parts, random: Random) {
    let [n, e, p, q] = [&parts.n, &parts.e, &parts.p, &parts.q].map(|x| BigUint::from_bytes_be(x));
    let (key, half) = (parts.key(), BigUint::from(1u8) << p.bits());
    let mut edges = vec![
        0u8.into(),
        1u8.into(),
        2u8.into(),
        &n - 1u8,
        &half - 1u8,
        half,
    ];
    for prime in [&p, &q] {
        edges.extend([prime - 1u8, prime.clone(), prime + 1u8, &n - prime]);
    }
    let preimages: Vec<_> = edges.iter().map(|edge| edge.modpow(&e, &n)).collect();
    let blocks = [edges, preimages].concat();
    let to_block = |value: &BigUint| {
        let bytes = value.to_bytes_be();
        [vec![0; parts.n.len() - bytes.len()], bytes].concat()
    };
    for path in paths() {
        // The model is slow, so with large keys it signs only a batch of them.
        let is_slow = path == Path::model() && key.size() != Size::Rsa2048;
        let blocks: Vec<_> = blocks.iter().step_by(if is_slow { 9 } else { 1 }).collect();
        let mut jobs: Vec<_> = blocks.iter().map(|block| (&key, to_block(block))).collect();
        sign(&mut Engine::new(path, random), &mut jobs).unwrap();
        for (block, (_, signature)) in blocks.iter().zip(jobs) {
            let signature = BigUint::from_bytes_be(&signature);
            assert!(signature < n);
            assert_eq!(signature.modpow(&e, &n), **block, "{path:?}");
        }
    }
}

//! Signatures, as a caller sees them. Tests with chosen nonces and faults are beside the kernel.

use crate::{BATCHES, ENGINES, hex, random};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use fastrand::Rng;
use manyshake_kernels::curves::{Engine, Error, SigningKey};
use std::collections::HashSet;

const ORDER: &str = "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551";

#[test]
fn mixed_keys_sign_at_every_batch_size_and_every_path_agrees() {
    let rng = &mut Rng::with_seed(1);
    let scalars = random(rng, 3);
    let keys = [0, 1, 2].map(|i| SigningKey::new(&scalars[i]).unwrap());
    let publics = [0, 1, 2].map(|i| {
        let private = PrivateKey::from_private_key(&ECDH_P256, &scalars[i]).unwrap();
        UnparsedPublicKey::new(
            &ECDSA_P256_SHA256_FIXED,
            private.compute_public_key().unwrap(),
        )
    });
    for size in BATCHES {
        let (messages, random) = (random(rng, size), random(rng, 1)[0]);
        let hash = |message: &[u8; 32]| digest(&SHA256, message).as_ref().try_into().unwrap();
        let requests: Vec<_> = keys.iter().cycle().zip(messages.iter().map(hash)).collect();
        let signatures = sign(&ENGINES[0], &requests, &random);
        for (i, signature) in signatures.iter().enumerate() {
            publics[i % 3].verify(&messages[i], signature).unwrap();
        }
        for engine in &ENGINES[1..] {
            assert_eq!(sign(engine, &requests, &random), signatures, "{engine:?}");
        }
    }
}

#[test]
fn the_key_the_digest_the_random_bytes_and_the_place_each_change_the_nonce() {
    let keys = [[7; 32], [8; 32]].map(|scalar| SigningKey::new(&scalar).unwrap());
    let mut rs = HashSet::new();
    for (key, digest, random) in [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)] {
        let last_byte = |byte| std::array::from_fn(|i| if i == 31 { byte } else { 0 });
        let requests = [(&keys[key], last_byte(digest)); 70];
        for signature in sign(&ENGINES[0], &requests, &last_byte(random)) {
            assert!(rs.insert(signature[..32].to_vec()));
        }
    }
    assert_eq!(rs.len(), 4 * 70);
}

#[test]
fn only_keys_in_range_are_taken() {
    let (mut one, mut last) = ([0; 32], hex(ORDER));
    one[31] = 1;
    last[31] -= 1;
    assert!(SigningKey::new(&one).is_ok() && SigningKey::new(&last).is_ok());
    for scalar in [[0; 32], hex(ORDER), [0xff; 32]] {
        assert_eq!(SigningKey::new(&scalar).err(), Some(Error::InvalidKey));
    }
}

fn sign(engine: &Engine, requests: &[(&SigningKey, [u8; 32])], random: &[u8; 32]) -> Vec<[u8; 64]> {
    let mut signatures = vec![[0; 64]; requests.len()];
    engine.sign(requests, random, &mut signatures).unwrap();
    signatures
}

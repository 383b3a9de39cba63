//! Shared secrets and public keys.

use crate::{BATCHES, ENGINES, hex, random};
use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey, X25519};
use fastrand::Rng;
use manyshake_kernels::curves::Engine;
use num_bigint::BigUint;

#[test]
fn results_are_those_of_rfc_7748() {
    let secrets = [
        "a546e36bf0527c9d3b16154b82465edd62144c0ac1fc5a18506a2244ba449ac4",
        "4b66e9d4d1b4673c5ad22691957d6af5c11b6421e0ea01d42ca4169e7918ba0d",
    ];
    let peers = [
        "e6db6867583030db3594c1a424b15f7c726624ec26b3353b10a903a6d0ab1c4c",
        "e5210f12786811d3f4b7959d0538ae2c31dbe7106fc03c3efc4cd549c715a493",
    ];
    let shared = [
        "c3da55379de9c6908e94ea4df28d084f32eccf03491c71f754b4075577a28552",
        "95cbde9476e8907d7aade45cb4b873f88b595a68799fa152e6f8f7647aac7957",
    ];
    for engine in ENGINES.iter() {
        assert_eq!(
            agree(engine, &secrets.map(hex), &peers.map(hex)),
            shared.map(hex)
        );
        if engine.path().name() == "model" {
            continue; // A thousand lone calls would take seconds.
        }
        let nine = little_endian(&9u8.into());
        let (k, _) = (0..1000).fold((nine, nine), |(k, u), _| (agree(engine, &[k], &[u])[0], k));
        assert_eq!(
            k,
            hex("684cf59ba83309552800ef566f2f4d3c1c3887c49360e3875f2eb94d99532c51")
        );
    }
}

#[test]
fn points_of_low_order_give_zeros_and_spare_their_neighbours() {
    let rng = &mut Rng::with_seed(1);
    let p = power(255) - 19u8;
    let order_8 = [
        "e0eb7a7c3b41b8ae1656e3faf19fc46ada098deb9c32b1fd866205165f49b800",
        "5f9c95bca3508c24b1d0b1559c83ef5b04445cc4581c8e86d8224eddd09f1157",
    ];
    let [a, b] = order_8.map(|text| BigUint::from_bytes_le(&hex(text)));
    let low = [0u8.into(), 1u8.into(), &p - 1u8, p.clone(), &p + 1u8, a, b];
    let low: Vec<[u8; 32]> = low
        .iter()
        .flat_map(|u| [little_endian(u), little_endian(&(u + power(255)))])
        .collect();
    for engine in ENGINES.iter() {
        assert_eq!(
            check_agreement(engine, &random(rng, low.len()), &low),
            low.len()
        );
        // Alone, it is in the empty lanes too.
        for peer in &low {
            assert_eq!(check_agreement(engine, &random(rng, 1), &[*peer]), 1);
        }
        for place in 0..17 {
            let mut peers = random(rng, 17);
            peers[place] = low[place % low.len()];
            assert_eq!(check_agreement(engine, &random(rng, 17), &peers), 1);
        }
    }
}

#[test]
fn edge_and_non_canonical_coordinates_agree() {
    let rng = &mut Rng::with_seed(2);
    let near_the_top = (1..40u8).flat_map(|less| [power(255) - less, power(256) - less]);
    let powers = (1..256).flat_map(|bit| [power(bit), power(bit) - 1u8]);
    let peers: Vec<_> = near_the_top
        .chain(powers)
        .map(|u| little_endian(&u))
        .collect();
    let mut secrets = random(rng, peers.len());
    (secrets[0], secrets[1]) = ([0; 32], [0xff; 32]);
    for engine in ENGINES.iter() {
        check_agreement(engine, &secrets, &peers);
    }
}

#[test]
fn batches_of_any_size_agree() {
    let rng = &mut Rng::with_seed(3);
    for engine in ENGINES.iter() {
        for size in BATCHES {
            check_agreement(engine, &random(rng, size), &random(rng, size));
            check_public_keys(engine, &random(rng, size));
        }
    }
}

/// Secrets whose windows all have one value read every entry between them, with both signs.
#[test]
fn every_table_entry_is_right() {
    let uniform = |window: u8| (((power(258) - 1u8) / 63u8 * window) << 3) % power(256);
    let secrets: Vec<_> = (0..64)
        .map(|window| little_endian(&uniform(window)))
        .collect();
    for engine in ENGINES.iter() {
        check_public_keys(engine, &secrets);
    }
}

fn agree(engine: &Engine, secrets: &[[u8; 32]], peers: &[[u8; 32]]) -> Vec<[u8; 32]> {
    let mut shared = vec![[0xaa; 32]; secrets.len()];
    engine.x25519_agree(secrets, peers, &mut shared).unwrap();
    shared
}

/// Returns how many results are all zeros, which aws-lc-rs reports as an error.
fn check_agreement(engine: &Engine, secrets: &[[u8; 32]], peers: &[[u8; 32]]) -> usize {
    let shared = agree(engine, secrets, peers);
    for ((secret, peer), shared) in secrets.iter().zip(peers).zip(&shared) {
        let private = PrivateKey::from_private_key(&X25519, secret).unwrap();
        let public = UnparsedPublicKey::new(&X25519, peer);
        let expected = agreement::agree(&private, public, (), |bytes| Ok(bytes.to_vec()));
        assert_eq!(
            shared[..],
            expected.unwrap_or(vec![0; 32]),
            "{engine:?} {secret:x?} {peer:x?}"
        );
    }
    shared.iter().filter(|&&shared| shared == [0; 32]).count()
}

fn check_public_keys(engine: &Engine, secrets: &[[u8; 32]]) {
    let mut publics = vec![[0; 32]; secrets.len()];
    engine.x25519_public_keys(secrets, &mut publics).unwrap();
    for (secret, public) in secrets.iter().zip(publics) {
        let expected = PrivateKey::from_private_key(&X25519, secret)
            .unwrap()
            .compute_public_key();
        assert_eq!(public, expected.unwrap().as_ref(), "{engine:?} {secret:x?}");
    }
}

fn little_endian(number: &BigUint) -> [u8; 32] {
    let mut bytes = number.to_bytes_le();
    bytes.resize(32, 0);
    bytes.try_into().unwrap()
}

fn power(exponent: u32) -> BigUint {
    BigUint::from(1u8) << exponent
}

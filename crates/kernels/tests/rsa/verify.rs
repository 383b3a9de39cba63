//! Checking signatures on lanes, against num-bigint.

use crate::keys::{self, F4, Parts};
use crate::{paths, primes, some_parts};
use fastrand::Rng;
use manyshake_kernels::rsa::{Path, PublicKey, Size, Verification};
use num_bigint::BigUint;

const SIZE: Size = Size::Rsa2048;

/// A key, a signature and its block.
type Case = (PublicKey, Vec<u8>, Vec<u8>);

fn case(parts: &Parts, signature: &BigUint) -> Case {
    let bytes = |number: &BigUint| {
        let bytes = number.to_bytes_be();
        [vec![0; SIZE.bytes() - bytes.len()], bytes].concat()
    };
    let block = signature.modpow(&F4.into(), &BigUint::from_bytes_be(&parts.n));
    (
        PublicKey::new(&parts.key()).unwrap(),
        bytes(signature),
        bytes(&block),
    )
}

fn assert_verdict(cases: &[Case], is_right: bool) {
    let all = cases.iter().map(|(key, signature, block)| Verification {
        key,
        signature,
        block,
    });
    let all = Vec::from_iter(all);
    assert!(Path::model().verifier().is_some());
    for verifier in paths().filter_map(Path::verifier) {
        assert_eq!(verifier.accepts(&all), is_right);
    }
}

#[test]
fn one_wrong_bit_anywhere_fails_a_batch_of_mixed_keys() {
    let rng = &mut Rng::with_seed(1);
    let random_case = |parts| {
        let mut bytes = [0; SIZE.bytes()];
        rng.fill(&mut bytes);
        case(&parts, &(BigUint::from_bytes_be(&bytes) >> 1))
    };
    let mut cases = Vec::from_iter(keys::pairs(primes(SIZE), F4).take(17).map(random_case));
    for count in 1..=cases.len() {
        assert_verdict(&cases[..count], true);
    }
    for byte in 0..SIZE.bytes() {
        let (place, bit) = (byte % cases.len(), 1 << rng.u8(..8));
        for (in_signature, in_block) in [(bit, 0), (0, bit)] {
            for is_restored in [false, true] {
                cases[place].1[byte] ^= in_signature;
                cases[place].2[byte] ^= in_block;
                assert_verdict(&cases[..=place], is_restored);
            }
        }
    }
}

#[test]
fn edge_signatures_pass_only_below_the_modulus_and_at_its_length() {
    let parts = &some_parts(SIZE);
    let [n, p] = [&parts.n, &parts.p].map(|bytes| BigUint::from_bytes_be(bytes));
    let edges = [BigUint::ZERO, 1u8.into(), p, &n - 1u8];
    assert_verdict(&edges.map(|signature| case(parts, &signature)), true);
    assert_verdict(&[case(parts, &n)], false);
    assert_verdict(&[case(parts, &(n + 1u8))], false);
    let zeros = |signature, block| {
        (
            case(parts, &BigUint::ZERO).0,
            vec![0; signature],
            vec![0; block],
        )
    };
    assert_verdict(&[zeros(255, 256)], false);
    assert_verdict(&[zeros(256, 255)], false);
}

#[test]
fn other_sizes_and_exponents_have_no_public_key() {
    let cubing = keys::pairs(primes(SIZE), 3).next().unwrap();
    for parts in [cubing, some_parts(Size::Rsa3072)] {
        assert!(PublicKey::new(&parts.key()).is_none());
    }
}

//! ML-KEM-768 encapsulation against the ml-kem crate and aws-lc-rs: on every path that this CPU
//! has, and on the model of AVX-512.

use aws_lc_rs::kem::{DecapsulationKey, ML_KEM_768};
use fastrand::Rng;
use manyshake_kernels::mlkem::{Encapsulated, EncapsulationInput, InvalidKey, KEY_LEN, Path};
use ml_kem::{EncapsulationKey, MlKem768};

/// A key and the randomness.
type Case = ([u8; KEY_LEN], [u8; 32]);

/// About one key in 14 has a matrix stream that needs a fourth block.
#[test]
fn the_bytes_are_those_of_the_ml_kem_crate_at_every_batch_size() {
    let rng = &mut Rng::with_seed(1);
    for round in 0..40 {
        let cases: Vec<_> = (0..round % 10).map(|_| case(rng)).collect();
        assert_eq!(check(&cases), 0);
    }
}

#[test]
fn a_bad_key_fails_alone_wherever_it_is_in_a_batch() {
    let rng = &mut Rng::with_seed(2);
    for place in 0..6 {
        let mut cases: Vec<_> = (0..6).map(|_| case(rng)).collect();
        set_coefficient(&mut cases[place].0, rng.usize(..768), 3329);
        assert_eq!(check(&cases), 1);
    }
}

#[test]
fn a_coefficient_out_of_range_is_found_at_every_place() {
    let (good, randomness) = case(&mut Rng::with_seed(3));
    for path in paths() {
        assert!(encapsulate(path, &good, &randomness).is_ok());
        for (index, value) in (0..768).flat_map(|index| [(index, 3329), (index, 4095)]) {
            let mut key = good;
            set_coefficient(&mut key, index, value);
            assert_eq!(encapsulate(path, &key, &randomness).err(), Some(InvalidKey));
        }
    }
}

#[test]
fn aws_lc_decapsulates_the_same_secret() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..40 {
        let private = DecapsulationKey::generate(&ML_KEM_768).unwrap();
        let public = private.encapsulation_key().unwrap().key_bytes().unwrap();
        let key = public.as_ref().try_into().unwrap();
        for path in paths() {
            let result = encapsulate(path, key, &case(rng).1).unwrap();
            let secret = private.decapsulate(result.ciphertext[..].into()).unwrap();
            assert_eq!(secret.as_ref(), result.secret, "{path:?} {key:x?}");
        }
    }
}

fn paths() -> impl Iterator<Item = Path> {
    Path::detected().chain([Path::model()])
}

fn encapsulate(
    path: Path,
    key: &[u8; KEY_LEN],
    randomness: &[u8; 32],
) -> Result<Encapsulated, InvalidKey> {
    let mut results = [Err(InvalidKey)];
    path.encapsulate_batch(&[EncapsulationInput { key, randomness }], &mut results);
    let [result] = results;
    result
}

/// Returns how many keys were refused.
fn check(cases: &[Case]) -> usize {
    let by_library = |(key, randomness): &Case| {
        let key = EncapsulationKey::<MlKem768>::new(key.into()).map_err(|_| InvalidKey)?;
        let (ciphertext, secret) = key.encapsulate_deterministic(randomness.into());
        Ok([&ciphertext[..], &secret].concat())
    };
    let expected: Vec<_> = cases.iter().map(by_library).collect();
    let requests = cases
        .iter()
        .map(|(key, randomness)| EncapsulationInput { key, randomness });
    let requests: Vec<_> = requests.collect();
    for path in paths() {
        // Each starts as a success, which a bad key must not leave in place.
        let mut results: Vec<_> = cases
            .iter()
            .map(|_| encapsulate(path, &[0; KEY_LEN], &[0; 32]))
            .collect();
        path.encapsulate_batch(&requests, &mut results);
        for (result, expected) in results.into_iter().zip(&expected) {
            let bytes = result.map(|result| [&result.ciphertext[..], &result.secret].concat());
            assert_eq!(&bytes, expected, "{path:?}");
        }
    }
    expected.iter().filter(|result| result.is_err()).count()
}

/// Some keys are random, and the others have only the extreme coefficients.
fn case(rng: &mut Rng) -> Case {
    let mut case = ([0; KEY_LEN], [0; 32]);
    rng.fill(&mut case.0);
    rng.fill(&mut case.1);
    let kind = rng.u8(..6);
    for index in 0..768 {
        let value = match kind {
            0 => 3328,
            1 => 3328 * rng.u16(..2),
            _ => rng.u16(..3329),
        };
        set_coefficient(&mut case.0, index, value);
    }
    case
}

fn set_coefficient(key: &mut [u8; KEY_LEN], index: usize, value: u16) {
    let (bytes, shift) = (&mut key[index * 3 / 2..][..2], index % 2 * 4);
    let rest = u16::from_le_bytes([bytes[0], bytes[1]]) & !(0xfff << shift);
    bytes.copy_from_slice(&(rest | value << shift).to_le_bytes());
}

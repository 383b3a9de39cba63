//! Signatures from chosen nonces, against aws-lc-rs and num-bigint, and with faults put in.

use super::fixed_base::FixedBase;
use super::{ORDER, SigningKey, invert_all, sign};
use crate::curves::field::tests::{below, number, words};
use crate::curves::field::{FieldP256, ifma};
use crate::curves::lanes::faulty::{Faulty, Glitch, PENDING};
use crate::curves::lanes::model::Model;
use crate::curves::lanes::{CHOICES, Lanes};
use crate::curves::scalar::{Words, from_big_endian, to_big_endian};
use crate::curves::scratch::{PASS, Scratch};
use crate::curves::{Engine, Error, Path};
use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::digest::{SHA512, digest};
use fastrand::Rng;
use num_bigint::{BigInt, Sign};

const D: [u8; 32] = [7; 32];
const DIGEST: [u8; 32] = [3; 32];

/// Calls a generic function with the table of each path.
macro_rules! on_each_path {
    ($check:ident) => {
        $check(FixedBase::<ifma::p256::Element<Model>>::new());
        #[cfg(target_arch = "x86_64")]
        {
            use crate::curves::field::fma;
            use crate::curves::lanes::{avx2::Ymm, avx512::Zmm};
            if crate::cpu::has_avx512_ifma() {
                $check(FixedBase::<ifma::p256::Element<Zmm>>::new());
            }
            if crate::cpu::has_avx2_fma() {
                $check(FixedBase::<fma::p256::Element<Ymm>>::new());
            }
        }
    };
}

#[test]
fn every_table_entry_and_edge_nonces_keys_and_digests_sign() {
    fn check<F: FieldP256>(base: FixedBase<F>) {
        let n = number(ORDER.words);
        // Between them, these read every entry with both signs.
        let uniform = (0..64).map(|window| (power(258) - 1) / 63 * window * 2 % power(256) + 1);
        let small = (1..70).flat_map(|k| [k.into(), &n - k, &n / 2 + 35 - k]);
        let powers = (1..256).flat_map(|bit| [power(bit), power(bit) - 1]);
        let nonces: Vec<_> = uniform
            .chain(small)
            .chain(powers)
            .map(|k: BigInt| k % &n)
            .collect();
        let keys = [D, bytes(&(&n - 1)), bytes(&1.into())];
        let digests = [DIGEST, [0xff; 32], [0; 32], bytes(&n)];
        for (i, nonces) in nonces.chunks(PASS).enumerate() {
            let (d, digest) = (&keys[i % 3], &digests[i % 4]);
            let expected = nonces.iter().map(|k| by_libraries(k, d, digest)).collect();
            assert_eq!(sign_with(&base, nonces, d, digest), Ok(expected));
        }
    }
    on_each_path!(check);
}

#[test]
fn the_nonce_is_the_stated_hash() {
    let hash = |parts: &[&[u8]]| digest(&SHA512, &parts.concat());
    let hedge = hash(&[b"manyshake ECDSA P-256 nonce key.", &D, &[0; 40]]);
    let (key, random) = (SigningKey::new(&D).unwrap(), [9; 32]);
    let mut signatures = [[0; 64]; PASS + 2];
    let requests = [(&key, DIGEST); PASS + 2];
    Engine::new(Path::model())
        .sign(&requests, &random, &mut signatures)
        .unwrap();
    for (signature, index) in signatures.iter().zip(0u64..) {
        let seed = hash(&[
            &hedge.as_ref()[..32],
            &random,
            &DIGEST,
            &index.to_le_bytes(),
        ]);
        let k = BigInt::from_bytes_be(Sign::Plus, seed.as_ref()) % number(ORDER.words);
        assert_eq!(*signature, by_libraries(&k, &D, &DIGEST));
    }
}

#[test]
fn unusable_nonces_are_errors() {
    fn check<F: FieldP256>(base: FixedBase<F>) {
        let n = number(ORDER.words);
        let doubling = power(252) * 30 - &n;
        let half = (&doubling + &n) / 2;
        for k in [0.into(), &n - &doubling, doubling, &n - &half, half] {
            let mut nonces = nonces(11);
            nonces[9] = k;
            assert_eq!(sign_with(&base, &nonces, &D, &DIGEST), Err(Error::Fault));
        }
    }
    on_each_path!(check);
}

/// The last two faults leave every entry on the curve, so only the second comb can catch them.
#[test]
fn a_corrupt_table_and_entries_for_the_wrong_digit_or_sign_are_caught() {
    fn check<F: FieldP256>(mut base: FixedBase<F>) {
        // Each undoes itself.
        let faults: [fn(&mut FixedBase<F>, usize); 3] = [
            |base, row| {
                base.table.limbs_mut(row, 0)[2]
                    .0
                    .iter_mut()
                    .for_each(|x| *x ^= 1 << 30)
            },
            |base, row| {
                for element in 0..2 {
                    base.table
                        .limbs_mut(row, element)
                        .iter_mut()
                        .for_each(|limb| limb.0.reverse());
                }
            },
            |base, row| {
                let limbs = base.table.limbs_mut(row, 1);
                for index in 0..CHOICES {
                    let y = F::from_limbs(|i| F::Lanes::splat(limbs[i].0[index]));
                    let negated = F::zero().difference(&y);
                    for (i, limb) in limbs.iter_mut().enumerate() {
                        limb.0[index] = negated.limb(i).to_array()[0];
                    }
                }
            },
        ];
        let nonces = nonces(1);
        for (row, fault) in (0..43).flat_map(|row| faults.map(|fault| (row, fault))) {
            fault(&mut base, row);
            assert_eq!(sign_with(&base, &nonces, &D, &DIGEST), Err(Error::Fault));
            fault(&mut base, row);
            assert!(sign_with(&base, &nonces, &D, &DIGEST).is_ok());
        }
    }
    on_each_path!(check);
}

#[test]
fn a_faulty_digit_or_sign_is_caught_in_any_row_and_in_one_lane_or_all() {
    const SIGN: u64 = 63;
    let (base, nonces) = (FixedBase::<ifma::p256::Element<Faulty>>::new(), nonces(4));
    for row in 0..43 {
        for flip in [1 << (row % 6), SIGN] {
            let one_lane = |lane| std::array::from_fn(|i| if i == lane { flip } else { 0 });
            for flips in [one_lane(row % 8), one_lane((row % 8) ^ 1), [flip; 8]] {
                let fault = Glitch {
                    in_window: true,
                    after: row,
                    flips,
                };
                PENDING.set(Some(fault));
                assert_eq!(
                    sign_with(&base, &nonces, &D, &DIGEST),
                    Err(Error::Fault),
                    "{fault:?}"
                );
            }
        }
    }
}

/// Some flips do no harm, being in bits that nothing reads.
#[test]
fn no_flipped_bit_in_any_instruction_lets_a_wrong_signature_out() {
    const TRIALS: usize = 600;
    let (base, nonces) = (FixedBase::<ifma::p256::Element<Faulty>>::new(), nonces(4));
    let never = Glitch {
        in_window: false,
        after: usize::MAX,
        flips: [0; 8],
    };
    PENDING.set(Some(never));
    let right = sign_with(&base, &nonces, &D, &DIGEST).unwrap();
    let instructions = usize::MAX - PENDING.get().unwrap().after;

    let (rng, mut caught) = (&mut Rng::with_seed(2), 0);
    for trial in 0..TRIALS {
        // The few steps before and after the comb get a share of their own.
        let places = [
            0..instructions,
            0..50,
            instructions - 4000..instructions,
            instructions - 150..instructions,
        ];
        let mut fault = Glitch {
            after: rng.usize(places[trial % 4].clone()),
            ..never
        };
        fault.flips[rng.usize(..8)] = 1 << rng.u32(..52);
        PENDING.set(Some(fault));
        match sign_with(&base, &nonces, &D, &DIGEST) {
            Ok(signatures) => assert_eq!(signatures, right, "{fault:?}"),
            Err(_) => caught += 1,
        }
        assert!(PENDING.get().is_none());
    }
    assert!(caught > TRIALS / 3, "only {caught} faults had an effect");
}

#[test]
fn a_flipped_bit_in_the_key_the_nonce_or_its_inverse_is_caught() {
    let (k, r) = (words(&nonces(1)[0]), [5; 4]);
    let inverse = Scratch::with(|scratch| invert_all(scratch, &[k])[0]);
    for (target, bit) in (0..4).flat_map(|target| (0..256).map(move |bit| (target, bit))) {
        let (mut key, mut k, mut inverse) = (SigningKey::new(&D).unwrap(), k, inverse);
        assert_eq!(key.sign(&DIGEST, &k, &inverse, &r, &mut [0; 64]), !0);
        [&mut key.0.d, &mut key.0.negated, &mut k, &mut inverse][target][bit / 64] ^=
            1 << (bit % 64);
        assert_eq!(key.sign(&DIGEST, &k, &inverse, &r, &mut [0; 64]), 0);
    }
}

#[test]
fn one_fault_withholds_the_whole_batch_and_spares_the_engine() {
    let [good, mut corrupt] = [(); 2].map(|()| SigningKey::new(&D).unwrap());
    corrupt.0.d[1] ^= 1;
    for engine in Path::detected().chain([Path::model()]).map(Engine::new) {
        let (mut requests, mut signatures) = ([(&good, DIGEST); PASS + 2], [[1; 64]; PASS + 2]);
        for place in [0, PASS + 1] {
            requests[place].0 = &corrupt;
            assert_eq!(
                engine.sign(&requests, &[0; 32], &mut signatures),
                Err(Error::Fault)
            );
            assert_eq!(signatures, [[0; 64]; PASS + 2]);
            requests[place].0 = &good;
            assert_eq!(engine.sign(&requests, &[0; 32], &mut signatures), Ok(()));
        }
    }
}

fn sign_with<F: FieldP256>(
    base: &FixedBase<F>,
    nonces: &[BigInt],
    d: &[u8; 32],
    digest: &[u8; 32],
) -> Result<Vec<[u8; 64]>, Error> {
    let key = SigningKey::new(d).unwrap();
    let nonces: Vec<Words> = nonces.iter().map(words).collect();
    let requests = vec![(&key, *digest); nonces.len()];
    let mut signatures = vec![[0; 64]; nonces.len()];
    Scratch::with(|scratch| sign(scratch, base, &requests, &nonces, &mut signatures))?;
    Ok(signatures)
}

/// Takes kG from aws-lc-rs, and the rest from num-bigint.
fn by_libraries(k: &BigInt, d: &[u8; 32], digest: &[u8; 32]) -> [u8; 64] {
    let [n, d, z] = [ORDER.words, from_big_endian(d), from_big_endian(digest)].map(number);
    let point = PrivateKey::from_private_key(&ECDH_P256, &bytes(k))
        .unwrap()
        .compute_public_key();
    let r = BigInt::from_bytes_be(Sign::Plus, &point.unwrap().as_ref()[1..33]) % &n;
    let s = k.modinv(&n).unwrap() * (z + &r * d) % &n;
    [bytes(&r), bytes(&s)].concat().try_into().unwrap()
}

fn nonces(count: usize) -> Vec<BigInt> {
    let rng = &mut Rng::with_seed(1);
    (0..count)
        .map(|_| below(rng, &number(ORDER.words)))
        .collect()
}

fn bytes(number: &BigInt) -> [u8; 32] {
    to_big_endian(words(number))
}

fn power(exponent: u32) -> BigInt {
    BigInt::from(1) << exponent
}

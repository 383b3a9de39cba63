//! Seeded RSA keys for the tests, the benchmark and the constant-time check.

#![allow(dead_code, reason = "each of the three uses a part")]

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rsa::{KeyPair, KeyPairComponents, PublicKeyComponents};
use fastrand::Rng;
use manyshake_kernels::rsa::{Components, Error, Key, Size};
use num_bigint::BigUint;

pub const SIZES: [Size; 3] = [Size::Rsa2048, Size::Rsa3072, Size::Rsa4096];
pub const F4: u64 = 65537;
/// The largest exponent that aws-lc-rs accepts, with every bit set.
pub const LARGE_E: u64 = (1 << 33) - 1;

/// The parts of a key, big-endian.
#[derive(Clone)]
pub struct Parts {
    pub n: Vec<u8>,
    pub e: Vec<u8>,
    pub d: Vec<u8>,
    pub p: Vec<u8>,
    pub q: Vec<u8>,
    pub dp: Vec<u8>,
    pub dq: Vec<u8>,
    pub q_inverse: Vec<u8>,
}

impl Parts {
    pub fn new(p: &BigUint, q: &BigUint, e: u64) -> Self {
        let (e, p1, q1) = (BigUint::from(e), p - 1u8, q - 1u8);
        let d = e.modinv(&(&p1 * &q1)).expect("e suits the primes");
        Self {
            n: (p * q).to_bytes_be(),
            e: e.to_bytes_be(),
            d: d.to_bytes_be(),
            p: p.to_bytes_be(),
            q: q.to_bytes_be(),
            dp: (&d % p1).to_bytes_be(),
            dq: (&d % q1).to_bytes_be(),
            q_inverse: q.modinv(p).expect("distinct primes").to_bytes_be(),
        }
    }

    pub fn components(&self) -> Components<'_> {
        Components {
            n: &self.n,
            e: &self.e,
            p: &self.p,
            q: &self.q,
            dp: &self.dp,
            dq: &self.dq,
            q_inverse: &self.q_inverse,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.components()).expect("a served shape")
    }

    pub fn library_key(&self) -> KeyPair {
        let (n, e) = (&self.n, &self.e);
        let components = KeyPairComponents {
            public_key: PublicKeyComponents { n, e },
            d: &self.d,
            p: &self.p,
            q: &self.q,
            dP: &self.dp,
            dQ: &self.dq,
            qInv: &self.q_inverse,
        };
        KeyPair::from_components(&components).expect("a valid key")
    }
}

/// Random primes, any two of which make a key of this size.
pub fn primes(size: Size, count: usize, rng: &mut Rng) -> Vec<BigUint> {
    let mut bytes = vec![0; size.bytes() / 2];
    let mut next = |_| {
        rng.fill(&mut bytes);
        bytes[0] |= 0xc0;
        prime_from(BigUint::from_bytes_be(&bytes))
    };
    (0..count).map(&mut next).collect()
}

/// The first prime from `start` on that suits the exponents 3, `F4` and `LARGE_E`.
pub fn prime_from(start: BigUint) -> BigUint {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let small_primes: Vec<u32> = (3..20_000).filter(is_prime).collect();
    let mut candidate = start | BigUint::from(1u8);
    loop {
        let order = &candidate - 1u8;
        if small_primes
            .iter()
            .all(|&small| &candidate % small != BigUint::ZERO)
            && [3, F4, LARGE_E]
                .iter()
                .all(|&e| BigUint::from(e).modinv(&order).is_some())
            && BigUint::from(3u8).modpow(&order, &candidate) == 1u8.into()
        {
            return candidate;
        }
        candidate += 2u8;
    }
}

/// A key for each ordered pair of distinct primes.
pub fn pairs(primes: &[BigUint], e: u64) -> impl Iterator<Item = Parts> {
    primes.iter().flat_map(move |p| {
        let others = primes.iter().filter(move |&q| q != p);
        others.map(move |q| Parts::new(p, q, e))
    })
}

/// EMSA-PKCS1-v1_5 with SHA-256 (RFC 8017, section 9.2).
pub fn encode(message: &[u8], size: Size) -> Vec<u8> {
    const DIGEST_INFO: &[u8] =
        b"\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20";
    let hash = digest(&SHA256, message);
    let padding = vec![0xff; size.bytes() - 3 - DIGEST_INFO.len() - hash.as_ref().len()];
    [&[0, 1], &padding[..], &[0], DIGEST_INFO, hash.as_ref()].concat()
}

pub fn system_random(bytes: &mut [u8]) -> Result<(), Error> {
    aws_lc_rs::rand::fill(bytes).map_err(|_| Error::NoRandomness)
}

//! The tokens of NEW_TOKEN frames, which spare a returning client the Retry and the limit on
//! amplification (RFC 9000, section 8.1.3).
//!
//! A token is a mark, one AES block of its number and the second at which it was made, and 16 bytes
//! of an HMAC over that block and the client's IP address. Each counts once (section 8.1.4).

use super::MAC_LEN;
use crate::cids::{BlockCipher, random};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use manyshake_quic_proto::TOKEN_LEN;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In seconds. An address may pass to somebody else.
const LIFETIME: u64 = 24 * 3600;
/// A token also expires once so many more have been made. Each takes a bit.
const REMEMBERED: u64 = 1 << 20;
/// It differs from the first byte of a Retry's token.
const MARK: u8 = b'n';

pub(crate) struct NewTokenKey {
    cipher: BlockCipher,
    mac: hmac::Key,
    issued: AtomicU64,
    /// A ring with a bit for each token that has yet to be used.
    unused: Box<[AtomicU64]>,
}

impl NewTokenKey {
    pub(crate) fn random() -> Self {
        Self {
            cipher: BlockCipher::new(&random()),
            mac: hmac::Key::new(hmac::HMAC_SHA256, &*random::<32>()),
            issued: 0.into(),
            unused: (0..REMEMBERED / 64).map(|_| 0.into()).collect(),
        }
    }

    pub(crate) fn issue(&self, ip: IpAddr, now: u64) -> [u8; TOKEN_LEN] {
        let number = self.issued.fetch_add(1, Relaxed);
        let (word, bit) = self.bit_of(number);
        word.fetch_or(bit, Relaxed);
        let block = (self.cipher).encrypt(u128::from(number) << 64 | u128::from(now));
        let mut token = [MARK; TOKEN_LEN];
        token[1..17].copy_from_slice(&block);
        token[17..].copy_from_slice(&self.sign(block, ip).as_ref()[..MAC_LEN]);
        token
    }

    /// Uses `token` up, if it shows that the client is at `ip`.
    pub(crate) fn redeem(&self, token: &[u8], ip: IpAddr, now: u64) -> bool {
        let Some((&block, mac)) = token
            .strip_prefix(&[MARK])
            .and_then(<[u8]>::split_first_chunk)
        else {
            return false;
        };
        if verify_slices_are_equal(&self.sign(block, ip).as_ref()[..MAC_LEN], mac).is_err() {
            return false;
        }
        let contents = self.cipher.decrypt(block);
        let (number, made) = ((contents >> 64) as u64, contents as u64);
        let (word, bit) = self.bit_of(number);
        now.abs_diff(made) <= LIFETIME
            && self.issued.load(Relaxed) <= number + REMEMBERED
            && word.fetch_and(!bit, Relaxed) & bit != 0
    }

    fn bit_of(&self, number: u64) -> (&AtomicU64, u64) {
        (
            &self.unused[(number % REMEMBERED / 64) as usize],
            1 << (number % 64),
        )
    }

    fn sign(&self, block: [u8; 16], ip: IpAddr) -> hmac::Tag {
        let ip = match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        hmac::sign(&self.mac, [block, ip.octets()].as_flattened())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_once_for_one_address_for_a_while() {
        let key = NewTokenKey::random();
        let [ip, other] = ["192.0.2.1", "192.0.2.2"].map(|it| it.parse().unwrap());
        let [token, old] = [(); 2].map(|()| key.issue(ip, 100));
        assert_ne!(token[1..9], old[1..9]);
        assert!(!key.redeem(&token, other, 100) && !key.redeem(&token, ip, 101 + LIFETIME));
        for at in 0..TOKEN_LEN {
            let mut damaged = token;
            damaged[at] ^= 1;
            assert!(!key.redeem(&damaged, ip, 100) && !key.redeem(&token[..at], ip, 100));
        }
        assert!(key.redeem(&token, ip, 100 + LIFETIME) && !key.redeem(&token, ip, 100));

        key.issued.store(1 + REMEMBERED, Relaxed);
        let in_its_place = key.issue(ip, 100);
        assert!(!key.redeem(&old, ip, 100) && key.redeem(&in_its_place, ip, 100));
    }
}

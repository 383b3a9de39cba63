//! Connection IDs that name their process, worker and connection, and look random to everyone else.
//!
//! An ID is one AES block of the process's instance number (32 bits), zeros (24), the worker (16),
//! the serial number (42) and a count (14). The zeros tell this host's from junk. A worker never uses
//! a serial number twice.

use aws_lc_rs::cipher::{
    AES_128, DecryptingKey, DecryptionContext, EncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use manyshake_quic_proto::{CID_LEN, MAX_CIDS, ResetToken};
use zeroize::Zeroizing;

const SERIAL_BITS: u32 = 42;
const COUNT_BITS: u32 = MAX_CIDS.ilog2();
const ZEROS_AT: u32 = COUNT_BITS + SERIAL_BITS + u16::BITS;
const INSTANCE_AT: u32 = u128::BITS - u32::BITS;

/// Where a connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConnectionHandle(u64);

impl ConnectionHandle {
    /// Serial numbers count from 1.
    pub(crate) fn new(worker: u16, serial: u64) -> Self {
        Self(u64::from(worker) << SERIAL_BITS | (serial % (1 << SERIAL_BITS)))
    }

    pub(crate) fn worker(self) -> u16 {
        (self.0 >> SERIAL_BITS) as u16
    }
}

/// Who has issued an ID.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CidOwner {
    ThisProcess(ConnectionHandle),
    /// The one with this instance number, which may have ended.
    OtherProcess(u32),
    Unknown,
}

/// Encrypts one block at a time.
pub(crate) struct BlockCipher(EncryptingKey, DecryptingKey);

impl BlockCipher {
    pub(crate) fn new(key: &[u8; 16]) -> Self {
        const FITS: &str = "AES-128 takes 16 bytes";
        let key = || UnboundCipherKey::new(&AES_128, key).expect(FITS);
        Self(
            EncryptingKey::ecb(key()).expect(FITS),
            DecryptingKey::ecb(key()).expect(FITS),
        )
    }

    pub(crate) fn encrypt(&self, plain: u128) -> [u8; 16] {
        let mut block = plain.to_be_bytes();
        self.0.encrypt(&mut block).expect("it is one block");
        block
    }

    pub(crate) fn decrypt(&self, mut block: [u8; 16]) -> u128 {
        (self.1.decrypt(&mut block, DecryptionContext::None)).expect("it is one block");
        u128::from_be_bytes(block)
    }
}

pub(crate) struct CidKey {
    instance: u32,
    cipher: BlockCipher,
    resets: hmac::Key,
}

impl CidKey {
    /// No two processes that run at once may have the same `secret` and `instance`.
    pub(crate) fn new(secret: &[u8; 48], instance: u32) -> Self {
        let (cipher, resets) = secret.split_first_chunk().expect("48 is more than 16");
        Self {
            instance,
            cipher: BlockCipher::new(cipher),
            resets: hmac::Key::new(hmac::HMAC_SHA256, resets),
        }
    }

    /// `count` is below [`MAX_CIDS`].
    pub(crate) fn seal(&self, handle: ConnectionHandle, count: u32) -> [u8; CID_LEN] {
        let connection = u128::from(handle.0) << COUNT_BITS | u128::from(count);
        (self.cipher).encrypt(u128::from(self.instance) << INSTANCE_AT | connection)
    }

    /// RFC 9000, section 10.3.2.
    pub(crate) fn reset_token(&self, id: &[u8]) -> ResetToken {
        let mac = hmac::sign(&self.resets, id);
        *mac.as_ref().first_chunk().expect("SHA-256 is longer")
    }

    pub(crate) fn open(&self, id: &[u8]) -> CidOwner {
        let Ok(id) = id.try_into().map(|id| self.cipher.decrypt(id)) else {
            return CidOwner::Unknown;
        };
        let (instance, rest) = ((id >> INSTANCE_AT) as u32, id % (1 << INSTANCE_AT));
        if rest >> ZEROS_AT != 0 {
            CidOwner::Unknown
        } else if instance == self.instance {
            CidOwner::ThisProcess(ConnectionHandle((rest >> COUNT_BITS) as u64))
        } else {
            CidOwner::OtherProcess(instance)
        }
    }
}

pub(crate) fn random<const LEN: usize>() -> Zeroizing<[u8; LEN]> {
    let mut bytes = Zeroizing::new([0; LEN]);
    aws_lc_rs::rand::fill(&mut *bytes).expect("aws-lc aborts rather than fail");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn ids_lead_to_their_connection_and_share_no_visible_part() {
        let (key, other) = (CidKey::new(&[1; 48], 7), CidKey::new(&[2; 48], 7));
        let later = CidKey::new(&[1; 48], 8);
        let handle = ConnectionHandle::new(513, (1 << SERIAL_BITS) - 1);
        assert_eq!(handle.worker(), 513);
        let mut seen = HashSet::new();
        for count in (0..100).chain([MAX_CIDS - 1]) {
            let mut id = key.seal(handle, count);
            assert_eq!(key.open(&id), CidOwner::ThisProcess(handle));
            assert_eq!(later.open(&id), CidOwner::OtherProcess(7));
            assert_ne!(later.seal(handle, count), id);
            let token = key.reset_token(&id);
            let mut halves = id.chunks(8).chain(token.chunks(8));
            assert!(halves.all(|half| seen.insert(half.to_vec())));
            assert_eq!(other.open(&id), CidOwner::Unknown);
            assert_eq!(key.open(&id[1..]), CidOwner::Unknown);
            id[3] ^= 1;
            assert_eq!(key.open(&id), CidOwner::Unknown);
        }
    }
}

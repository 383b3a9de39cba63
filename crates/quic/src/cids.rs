//! Connection IDs that name their worker and serial number, and look random to everyone else.
//!
//! An ID is one AES block of the worker (2 bytes), the serial number (6), a count (4) and zeros (4). The
//! zeros tell ours from junk. A worker never uses a serial number twice.

use aws_lc_rs::cipher::{
    AES_128, DecryptingKey, DecryptionContext, EncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use manyshake_quic_proto::{CID_LEN, ResetToken};
use std::sync::Arc;

const SERIAL_BITS: u32 = 48;

/// Where a connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConnectionHandle(u64);

impl ConnectionHandle {
    /// Serial numbers count from 1.
    pub(crate) fn new(worker: u16, serial: u64) -> Self {
        Self(u64::from(worker) << SERIAL_BITS | serial)
    }

    pub(crate) fn worker(self) -> u16 {
        (self.0 >> SERIAL_BITS) as u16
    }
}

pub(crate) struct CidKey {
    sealing: EncryptingKey,
    opening: DecryptingKey,
    resets: hmac::Key,
}

impl CidKey {
    pub(crate) fn random() -> Self {
        const FITS: &str = "AES-128 takes 16 bytes";
        let bytes = random::<16>();
        let key = || UnboundCipherKey::new(&AES_128, &*bytes).expect(FITS);
        Self {
            sealing: EncryptingKey::ecb(key()).expect(FITS),
            opening: DecryptingKey::ecb(key()).expect(FITS),
            resets: hmac::Key::new(hmac::HMAC_SHA256, &*random::<32>()),
        }
    }

    fn seal(&self, handle: ConnectionHandle, count: u32) -> [u8; CID_LEN] {
        let mut id = (u128::from(handle.0) << 64 | u128::from(count) << 32).to_be_bytes();
        self.sealing.encrypt(&mut id).expect("an ID is one block");
        id
    }

    /// RFC 9000, section 10.3.2.
    pub(crate) fn reset_token(&self, id: &[u8]) -> ResetToken {
        let mac = hmac::sign(&self.resets, id);
        *mac.as_ref().first_chunk().expect("SHA-256 is longer")
    }

    /// The handle of the connection that was given `id`, if one was.
    pub(crate) fn open(&self, id: &[u8]) -> Option<ConnectionHandle> {
        let mut id = <[u8; CID_LEN]>::try_from(id).ok()?;
        self.opening
            .decrypt(&mut id, DecryptionContext::None)
            .ok()?;
        let id = u128::from_be_bytes(id);
        (id as u32 == 0).then_some(ConnectionHandle((id >> 64) as u64))
    }
}

/// Makes the IDs of one connection.
pub(crate) struct ConnectionCids {
    pub(crate) key: Arc<CidKey>,
    pub(crate) handle: ConnectionHandle,
}

impl manyshake_quic_proto::CidGenerator for ConnectionCids {
    fn id(&self, sequence: u32) -> ([u8; CID_LEN], ResetToken) {
        let id = self.key.seal(self.handle, sequence);
        (id, self.key.reset_token(&id))
    }

    fn random(&self) -> [u8; 8] {
        *random()
    }
}

pub(crate) fn random<const LEN: usize>() -> zeroize::Zeroizing<[u8; LEN]> {
    let mut bytes = zeroize::Zeroizing::new([0; LEN]);
    aws_lc_rs::rand::fill(&mut *bytes).expect("aws-lc aborts rather than fail");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn ids_lead_to_their_connection_and_share_no_visible_part() {
        let (key, other) = (CidKey::random(), CidKey::random());
        let handle = ConnectionHandle::new(513, (1 << SERIAL_BITS) - 1);
        assert_eq!(handle.worker(), 513);
        let mut seen = HashSet::new();
        for count in 0..100 {
            let mut id = key.seal(handle, count);
            assert_eq!(key.open(&id), Some(handle));
            let token = key.reset_token(&id);
            let mut halves = id.chunks(8).chain(token.chunks(8));
            assert!(halves.all(|half| seen.insert(half.to_vec())));
            assert_eq!(other.open(&id), None);
            assert_eq!(key.open(&id[1..]), None);
            id[3] ^= 1;
            assert_eq!(key.open(&id), None);
        }
    }
}

//! Connection IDs that name their worker and slot, and look random to everyone else.
//!
//! An ID is one AES block of the worker (2 bytes), the slot (6), a count (4) and zeros (4). The
//! zeros tell ours from junk. A worker never uses a slot twice.

use aws_lc_rs::cipher::{
    AES_128, DecryptingKey, DecryptionContext, EncryptingKey, UnboundCipherKey,
};
use quinn_proto::{ConnectionId, ConnectionIdGenerator, InvalidCid};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub(crate) const ID_LEN: usize = 16;
const SLOT_BITS: u32 = 48;

/// Where a connection lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Home(u64);

impl Home {
    /// Slots count from 1.
    pub(crate) fn new(worker: u16, slot: u64) -> Self {
        Self(u64::from(worker) << SLOT_BITS | slot)
    }

    pub(crate) fn worker(self) -> u16 {
        (self.0 >> SLOT_BITS) as u16
    }
}

pub(crate) struct IdKey(EncryptingKey, DecryptingKey);

impl IdKey {
    pub(crate) fn new(bytes: &[u8; 16]) -> Self {
        const FITS: &str = "AES-128 takes 16 bytes";
        let key = || UnboundCipherKey::new(&AES_128, bytes).expect(FITS);
        Self(
            EncryptingKey::ecb(key()).expect(FITS),
            DecryptingKey::ecb(key()).expect(FITS),
        )
    }

    fn seal(&self, home: Home, count: u32) -> ConnectionId {
        let mut id = (u128::from(home.0) << 64 | u128::from(count) << 32).to_be_bytes();
        self.0.encrypt(&mut id).expect("an ID is one block");
        ConnectionId::new(&id)
    }

    /// The home of the connection that was given `id`, if one was.
    pub(crate) fn open(&self, id: &[u8]) -> Option<Home> {
        let mut id = <[u8; ID_LEN]>::try_from(id).ok()?;
        self.1.decrypt(&mut id, DecryptionContext::None).ok()?;
        let id = u128::from_be_bytes(id);
        (id as u32 == 0).then_some(Home((id >> 64) as u64))
    }
}

/// The destination ID of the first packet in `datagram` (RFC 8999, section 5).
pub(crate) fn destination(datagram: &[u8]) -> Option<&[u8]> {
    match datagram {
        [0x80..=0xff, _, _, _, _, len, rest @ ..] => rest.get(..usize::from(*len)),
        [0..0x80, rest @ ..] => rest.get(..ID_LEN),
        _ => None,
    }
}

/// Tells an endpoint's generator the home of its connection, once it has one.
#[derive(Clone, Default)]
pub(crate) struct HomeCell(Arc<AtomicU64>);

impl HomeCell {
    pub(crate) fn set(&self, home: Home) {
        self.0.store(home.0, Relaxed);
    }
}

pub(crate) struct Generator {
    pub(crate) key: Arc<IdKey>,
    pub(crate) home: HomeCell,
    pub(crate) count: u32,
}

impl ConnectionIdGenerator for Generator {
    fn generate_cid(&mut self) -> ConnectionId {
        match self.home.0.load(Relaxed) {
            // For a Retry or a refusal. The client's next Initial is then like its first.
            0 => ConnectionId::new(&*random::<ID_LEN>()),
            home => {
                self.count = self.count.wrapping_add(1);
                self.key.seal(Home(home), self.count)
            }
        }
    }

    /// Only what was one of ours is worth a stateless reset.
    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        self.key.open(id).map(drop).ok_or(InvalidCid)
    }

    fn cid_len(&self) -> usize {
        ID_LEN
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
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
    fn ids_lead_home_and_share_no_visible_part() {
        let key = Arc::new(IdKey::new(&[7; 16]));
        let mut generator = Generator {
            key: key.clone(),
            home: HomeCell::default(),
            count: 0,
        };
        assert_eq!(key.open(&generator.generate_cid()), None);
        let home = Home::new(513, (1 << SLOT_BITS) - 1);
        assert_eq!(home.worker(), 513);
        generator.home.set(home);
        let mut quarters = HashSet::new();
        for _ in 0..100 {
            let mut id = generator.generate_cid().to_vec();
            assert_eq!(key.open(&id), Some(home));
            assert!(
                id.chunks(4)
                    .all(|quarter| quarters.insert(quarter.to_vec()))
            );
            assert_eq!(IdKey::new(&[8; 16]).open(&id), None);
            assert_eq!(key.open(&id[1..]), None);
            id[3] ^= 1;
            assert_eq!(key.open(&id), None);
        }
    }
}

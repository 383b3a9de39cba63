//! Seals sessions into tickets, under keys that change every hour.
//!
//! A ticket is one or more copies of a session, each under a different key:
//!
//! ```text
//! key name (8) | length of the sealed part (2) | nonce (12) | sealed part
//! ```
//!
//! There is more than one just after the shared key has been replaced, so that servers with either
//! key can resume it. The cipher is AES-256-GCM-SIV (RFC 8452), which derives a key from each nonce
//! and survives a repeated one. So a fleet can draw its nonces at random, for any number of tickets.

use super::{LIFETIME, MAX_SESSION_LEN, Scope};
use crate::cipher::{NONCE_LEN, TAG_LEN};
use crate::rustls_internals::random::BufferedRandom;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::{constant_time, hmac, rand};
use rustls::crypto::SecureRandom;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, RwLock};
use zeroize::Zeroizing;

/// For how many seconds a key seals. Servers' clocks may differ by as much.
const PERIOD: u64 = 60 * 60;
/// For how many seconds tickets are sealed under a replaced key too.
const OVERLAP: u64 = 60 * 60;
const MAX_REPLACED: usize = 3;
const NAME_LEN: usize = 8;
/// It has a version, as servers with different formats must not open each other's tickets.
const LABEL: &[u8] = b"manyshake ticket key 1";

/// A secret that servers share, from which they derive the same keys.
#[derive(Clone)]
pub struct TicketKey(Zeroizing<[u8; 32]>);

impl TicketKey {
    /// `bytes` must be random, and at least 32.
    pub fn new(bytes: &[u8]) -> Self {
        let mut key = Self(Zeroizing::default());
        let extracted = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, LABEL), bytes);
        key.0.copy_from_slice(extracted.as_ref());
        key
    }
}

impl PartialEq for TicketKey {
    fn eq(&self, other: &Self) -> bool {
        constant_time::verify_slices_are_equal(&*self.0, &*other.0).is_ok()
    }
}

/// The keys in force, and those that they replaced.
pub(crate) struct TicketKeys {
    current: Arc<KeySeries>,
    /// With the time at which each was replaced, the latest first.
    replaced: Vec<(Arc<KeySeries>, u64)>,
}

impl TicketKeys {
    /// Without a `shared` key, each period's key is random, and cannot be made again once dropped.
    pub(crate) fn new(shared: Option<TicketKey>, previous: Option<&Self>, now: u64) -> Self {
        let mut known = Vec::new();
        if let Some(previous) = previous {
            known.push((previous.current.clone(), now));
            known.extend(previous.replaced_within(OVERLAP + LIFETIME, now).cloned());
        }
        let current = match known.iter().position(|(each, _)| each.shared == shared) {
            Some(position) => known.remove(position).0,
            None => Arc::new(KeySeries {
                shared,
                keys: RwLock::default(),
            }),
        };
        known.truncate(MAX_REPLACED);
        Self {
            current,
            replaced: known,
        }
    }

    pub(super) fn seal(&self, scope: &Scope, session: &[u8], now: u64) -> Option<Vec<u8>> {
        if session.len() > MAX_SESSION_LEN {
            return None;
        }
        let replaced = self.replaced_within(OVERLAP, now).map(|(each, _)| each);
        let still_shared = replaced.filter(|series| series.shared.is_some());
        let mut ticket = Vec::new();
        for series in [&self.current].into_iter().chain(still_shared) {
            series.with_keys(now, |keys| {
                let key = keys.iter().find(|key| key.period == now / PERIOD)?;
                key.seal(scope, session, &mut ticket)
            })?;
        }
        Some(ticket)
    }

    pub(super) fn open(
        &self,
        scope: &Scope,
        ticket: &[u8],
        now: u64,
    ) -> Option<Zeroizing<Vec<u8>>> {
        self.open_within(OVERLAP + LIFETIME, scope, ticket, now)
    }

    /// Like [`Self::open`], but under no key that has been replaced.
    pub(super) fn open_current(
        &self,
        scope: &Scope,
        ticket: &[u8],
        now: u64,
    ) -> Option<Zeroizing<Vec<u8>>> {
        self.open_within(0, scope, ticket, now)
    }

    fn open_within(
        &self,
        seconds: u64,
        scope: &Scope,
        mut ticket: &[u8],
        now: u64,
    ) -> Option<Zeroizing<Vec<u8>>> {
        for _ in 0..=MAX_REPLACED {
            let name = ticket.split_off(..NAME_LEN)?;
            let len = u16::from_be_bytes(ticket.split_off(..2)?.try_into().ok()?);
            let copy = ticket.split_off(..NONCE_LEN + usize::from(len))?;
            let open =
                |keys: &[PeriodKey]| keys.iter().find(|key| key.name == name)?.open(scope, copy);
            let replaced = self.replaced_within(seconds, now);
            let mut all = [&self.current]
                .into_iter()
                .chain(replaced.map(|(each, _)| each));
            if let Some(session) = all.find_map(|series| series.with_keys(now, open)) {
                return Some(session);
            }
        }
        None
    }

    fn replaced_within(
        &self,
        seconds: u64,
        now: u64,
    ) -> impl Iterator<Item = &(Arc<KeySeries>, u64)> {
        (self.replaced.iter()).filter(move |(_, time)| seconds > 0 && now < time + seconds)
    }
}

impl fmt::Debug for TicketKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TicketKeys")
    }
}

/// A key for each period, from one source.
struct KeySeries {
    shared: Option<TicketKey>,
    /// For consecutive periods, the oldest first.
    keys: RwLock<Vec<PeriodKey>>,
}

impl KeySeries {
    /// Shows `use_keys` those that open tickets at `now`.
    fn with_keys<T>(
        &self,
        now: u64,
        use_keys: impl FnOnce(&[PeriodKey]) -> Option<T>,
    ) -> Option<T> {
        // The next period's is among them, for a server whose clock is ahead.
        let periods = now.saturating_sub(LIFETIME) / PERIOD..=now / PERIOD + 1;
        let keys = self.keys.read().ok()?;
        if keys.last().is_some_and(|key| key.period == *periods.end()) {
            return use_keys(&keys);
        }
        drop(keys);
        let mut keys = self.keys.write().ok()?;
        *keys = self.rotate(std::mem::take(&mut keys), periods)?;
        use_keys(&keys)
    }

    fn rotate(
        &self,
        mut old: Vec<PeriodKey>,
        periods: RangeInclusive<u64>,
    ) -> Option<Vec<PeriodKey>> {
        let keep_or_make = |period| match old.iter().position(|key| key.period == period) {
            Some(position) => Some(old.swap_remove(position)),
            None => PeriodKey::new(self.shared.as_ref(), period),
        };
        periods.map(keep_or_make).collect()
    }
}

struct PeriodKey {
    period: u64,
    name: [u8; NAME_LEN],
    cipher: LessSafeKey,
}

impl PeriodKey {
    fn new(shared: Option<&TicketKey>, period: u64) -> Option<Self> {
        let mut bytes = Zeroizing::new([0; 64]);
        match shared {
            Some(shared) => {
                let key = hmac::Key::new(hmac::HMAC_SHA512, &*shared.0);
                bytes.copy_from_slice(hmac::sign(&key, &period.to_be_bytes()).as_ref());
            }
            None => rand::fill(&mut *bytes).ok()?,
        }
        Some(Self {
            period,
            name: *bytes.last_chunk()?,
            cipher: LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, &bytes[..32]).ok()?),
        })
    }

    fn seal(&self, scope: &Scope, session: &[u8], ticket: &mut Vec<u8>) -> Option<()> {
        let mut nonce = [0; NONCE_LEN];
        BufferedRandom.fill(&mut nonce).ok()?;
        let len = u16::try_from(session.len() + TAG_LEN).ok()?;
        ticket.reserve(NAME_LEN + 2 + NONCE_LEN + usize::from(len));
        ticket.extend(self.name);
        ticket.extend(len.to_be_bytes());
        ticket.extend(nonce);
        let start = ticket.len();
        ticket.extend_from_slice(session);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = (self.cipher)
            .seal_in_place_separate_tag(nonce, Aad::from(scope), &mut ticket[start..])
            .ok()?;
        ticket.extend_from_slice(tag.as_ref());
        Some(())
    }

    fn open(&self, scope: &Scope, copy: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, sealed) = copy.split_first_chunk()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let mut session = Zeroizing::new(sealed.to_vec());
        let opened = (self.cipher).open_in_place(nonce, Aad::from(scope), &mut session);
        let len = opened.ok()?.len();
        session.truncate(len);
        Some(session)
    }
}

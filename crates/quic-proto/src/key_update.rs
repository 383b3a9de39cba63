//! Updates of the application's keys, by either end (RFC 9001, section 6).

use crate::MAX_DATAGRAMS;
use crate::crypto::{KeyPair, PacketKey, TlsHandshake};
use crate::error::{AEAD_LIMIT_REACHED, KEY_UPDATE_ERROR, Result, fail};
use crate::packet::KEY_PHASE;
use std::time::Instant;

/// More packets than are sealed between two calls of [`KeyUpdate::renew`], and the one that closes.
const MARGIN: u64 = MAX_DATAGRAMS as u64 + 32;

#[derive(Default)]
pub(crate) struct KeyUpdate {
    /// Of the current keys, in its place in a header.
    pub(crate) bit: u8,
    /// Made ahead, so that a forged key phase takes no longer to refuse (section 6.3).
    pub(crate) next: Option<KeyPair>,
    /// The client's, for its late packets.
    previous: Option<Box<dyn PacketKey>>,
    /// When that is to be dropped. None until the client has followed an update of ours.
    pub(crate) expiry: Option<Instant>,
    /// Of our first packet under the current keys.
    first_sent: u64,
    /// The least number that has come under the current keys.
    first_received: Option<u64>,
    /// The number after the largest that has come under earlier ones.
    earlier_end: u64,
}

/// Which of the client's keys a packet is under.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeyAge {
    Previous,
    Current,
    Next,
}

impl KeyUpdate {
    /// Section 6.5.
    pub(crate) fn choose<'a>(
        &'a self,
        current: &'a KeyPair,
        bit: u8,
        number: u64,
    ) -> (KeyAge, &'a dyn PacketKey) {
        // Each that could be chosen, so that the time taken does not tell which is.
        self.previous.iter().for_each(|key| key.prepare());
        self.next.iter().for_each(|keys| keys.peer.prepare());
        let is_earlier = self.first_received.is_none_or(|first| number < first);
        match (&self.previous, &self.next) {
            (Some(previous), _) if bit != self.bit && is_earlier => (KeyAge::Previous, &**previous),
            (_, Some(next)) if bit != self.bit => (KeyAge::Next, &*next.peer),
            _ => (KeyAge::Current, &*current.peer),
        }
    }

    /// A packet has opened under the current keys or the previous ones. Those are kept until
    /// `expiry`, once the client has left them.
    pub(crate) fn note(
        &mut self,
        age: KeyAge,
        number: u64,
        expiry: impl FnOnce() -> Instant,
    ) -> Result<()> {
        if age == KeyAge::Previous {
            self.earlier_end = self.earlier_end.max(number + 1);
            return Ok(());
        }
        // Section 6.4.
        if number < self.earlier_end {
            return fail(KEY_UPDATE_ERROR, "newer keys on an older packet");
        }
        if self.first_received.is_none() && self.previous.is_some() {
            self.expiry = Some(expiry());
        }
        self.first_received = Some(self.first_received.map_or(number, |it| it.min(number)));
        Ok(())
    }

    pub(crate) fn trim(&mut self) {
        self.next.iter_mut().for_each(KeyPair::trim);
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        if self.expiry.take_if(|expiry| *expiry <= now).is_some() {
            self.previous = None;
        }
    }

    /// Starts an update once the current keys have sealed half of what they may, and the client
    /// is ready (sections 6.1 and 6.6).
    pub(crate) fn renew(
        &mut self,
        current: &mut KeyPair,
        session: &mut dyn TlsHandshake,
        numbers: PacketNumbers,
    ) -> Result<()> {
        let sealed = numbers.next_sent - self.first_sent;
        let most = current.own.confidentiality_limit();
        if sealed < most / 2 {
            return Ok(());
        }
        let is_acknowledged = numbers.largest_acked >= Some(self.first_sent);
        if is_acknowledged && self.first_received.is_some() && self.previous.is_none() {
            self.update(current, session, numbers);
        } else if sealed + MARGIN >= most {
            return fail(AEAD_LIMIT_REACHED, "the keys were not updated");
        }
        Ok(())
    }

    pub(crate) fn update(
        &mut self,
        current: &mut KeyPair,
        session: &mut dyn TlsHandshake,
        numbers: PacketNumbers,
    ) {
        let Some(next) = self.next.take() else {
            return;
        };
        *self = Self {
            bit: self.bit ^ KEY_PHASE,
            next: session.next_keys(),
            previous: Some(std::mem::replace(current, next).peer),
            expiry: None,
            first_sent: numbers.next_sent,
            first_received: None,
            earlier_end: numbers.next_received,
        };
    }
}

/// How far the packet numbers of both ends have come.
#[derive(Clone, Copy)]
pub(crate) struct PacketNumbers {
    pub(crate) next_sent: u64,
    pub(crate) largest_acked: Option<u64>,
    pub(crate) next_received: u64,
}

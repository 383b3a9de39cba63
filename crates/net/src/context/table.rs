//! A few figures for each open connection, which its worker writes and any worker may read.

use manyshake_budget::Owner;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

pub(super) const CHUNK_LEN: usize = 256;
/// A connection with nothing under way is idle once it has been quiet for this long. Sooner, its
/// next request is likely to be on its way.
const IDLE_MILLIS: u32 = 1000;

pub(super) type Chunk = Arc<[Slot; CHUNK_LEN]>;

/// One worker's connections, as the others see them.
#[derive(Default)]
pub(super) struct Table {
    pub chunks: Mutex<Vec<Chunk>>,
    /// The keys of those that have been marked, and have yet to be woken.
    pub marked: Mutex<Vec<u32>>,
    /// Wakes the worker's housekeeping.
    pub notify: Notify,
}

/// What a connection is doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Its handshake, or the connect to its backend.
    Opening,
    /// HTTP, before its first request.
    Unused,
    /// HTTP.
    Http,
    /// A relay that has yet to move a byte.
    SilentRelay,
    /// A relay, which may be in the midst of something however quiet it is.
    Relay,
}

/// What is to become of a connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Vacant,
    Open,
    /// It has been told to close in order, and no longer counts as open.
    Closing,
    /// Likewise, and it has had a second for that.
    Overdue,
    /// It was told so just as a request came, and counts as open until that is answered.
    Draining,
    /// It is dropped when its task next runs.
    Evicted,
}

impl Fate {
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Open | Self::Draining)
    }
}

/// A fate, and a serial number that tells a slot's connection from the ones before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Status(u16);

impl Status {
    #[inline]
    pub fn fate(self) -> Fate {
        use Fate::*;
        [
            Vacant, Open, Closing, Overdue, Draining, Evicted, Evicted, Evicted,
        ][usize::from(self.0 & 7)]
    }

    fn with(self, fate: Fate) -> u16 {
        self.0 & !7 | fate as u16
    }
}

/// All but `status` are written by the connection's own worker alone, with plain stores.
#[derive(Default)]
pub(super) struct Slot {
    /// When its task last ran, or else when it became [`Stage::Unused`].
    pub active_at: AtomicU32,
    /// What the kernel holds for it and for its backends.
    pub socket_kib: AtomicU32,
    client: AtomicU16,
    site: AtomicU16,
    pub requests: AtomicU16,
    status: AtomicU16,
    /// Its open QUIC streams, which hold memory before and after their requests.
    pub streams: AtomicU8,
    /// One of its requests has given up its permit.
    pub has_tunnel: AtomicBool,
    stage: AtomicU8,
}

impl Slot {
    pub fn open(&self, owner: Owner, now: u32) {
        self.active_at.store(now, Relaxed);
        self.socket_kib.store(0, Relaxed);
        self.streams.store(0, Relaxed);
        self.set(owner, Stage::Opening);
        let serial = Status(self.status().0.wrapping_add(8));
        self.status.store(serial.with(Fate::Open), Relaxed);
    }

    /// Returns the fate that it had.
    pub fn close(&self) -> Fate {
        Status(self.status.fetch_and(!7, Relaxed)).fate()
    }

    #[inline]
    pub fn status(&self) -> Status {
        Status(self.status.load(Relaxed))
    }

    /// Returns false if its status is no longer `seen`.
    pub fn turn(&self, seen: Status, fate: Fate) -> bool {
        (self
            .status
            .compare_exchange(seen.0, seen.with(fate), Relaxed, Relaxed))
        .is_ok()
    }

    #[inline]
    pub fn set(&self, owner: Owner, stage: Stage) {
        self.client.store(owner.client, Relaxed);
        self.site.store(owner.site, Relaxed);
        self.stage.store(stage as u8, Relaxed);
    }

    pub fn owner(&self) -> Owner {
        Owner {
            client: self.client.load(Relaxed),
            site: self.site.load(Relaxed),
            backend: 0,
        }
    }

    #[inline]
    pub fn is_in(&self, stage: Stage) -> bool {
        self.stage.load(Relaxed) == stage as u8
    }

    pub fn quiet_millis(&self, now: u32) -> u32 {
        // Its worker may have read the clock later than we did.
        (now.wrapping_sub(self.active_at.load(Relaxed)) as i32).max(0) as u32
    }

    /// Whether closing it would lose something.
    pub fn is_busy(&self) -> bool {
        self.is_in(Stage::Opening)
            || self.is_in(Stage::Relay)
            || self.exchanges() > 0
            || self.socket_kib.load(Relaxed) > 0
    }

    pub fn is_idle(&self, now: u32) -> bool {
        !self.is_busy() && self.quiet_millis(now) >= IDLE_MILLIS
    }

    /// A guess at its memory, which serves only to choose among connections.
    pub fn bytes(&self) -> usize {
        (8 + 64 * self.exchanges() + self.socket_kib.load(Relaxed) as usize) << 10
    }

    fn exchanges(&self) -> usize {
        usize::from(self.requests.load(Relaxed)).max(self.streams.load(Relaxed).into())
    }
}

/// Nothing here is left half done by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

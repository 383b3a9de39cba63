//! A worker's open connections.

use super::Context;
use super::table::{CHUNK_LEN, Chunk, Fate, Slot, Stage, Table, lock};
use manyshake_budget::{Owner, Pressure};
use manyshake_metrics::Event;
use manyshake_os::clock::coarse_millis;
use manyshake_os::stream::buffers;
use slab::Slab;
use std::cell::{Ref, RefCell};
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};

#[derive(Default)]
pub(super) struct Connections {
    /// The task of each. Its key is that of its slot too.
    pub tasks: RefCell<Slab<Waker>>,
    /// A copy of the table's, which takes no lock.
    chunks: RefCell<Vec<Chunk>>,
    pub table: Arc<Table>,
    /// The tasks that wait for memory to be freed.
    pub paused: RefCell<Vec<Waker>>,
}

impl Connections {
    #[inline]
    pub fn slot(&self, key: u32) -> Ref<'_, Slot> {
        let key = key as usize;
        Ref::map(self.chunks.borrow(), |chunks| {
            &chunks[key / CHUNK_LEN][key % CHUNK_LEN]
        })
    }

    /// That of the connection whose task is running.
    #[inline]
    pub fn current(&self) -> Option<Ref<'_, Slot>> {
        buffers::owner().map(|key| self.slot(key))
    }

    fn insert(&self) -> u32 {
        let key = self.tasks.borrow_mut().insert(Waker::noop().clone());
        let chunks = &mut *self.chunks.borrow_mut();
        if key / CHUNK_LEN == chunks.len() {
            let chunk: Chunk = Arc::new(std::array::from_fn(|_| Slot::default()));
            lock(&self.table.chunks).push(chunk.clone());
            chunks.push(chunk);
        }
        key as u32
    }
}

/// Whether `limits.connections` lets a connection in.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    /// There is room, or room has been made.
    Granted,
    /// Only if [`Context::confirm_connection`] does, once more is known of it.
    Provisional,
}

impl Context {
    /// Whether `limits.connections` are open.
    pub fn is_full(&self) -> bool {
        self.limits.open.load(Relaxed) >= self.settings().max_connections
    }

    /// For a new connection of `client`. `None`, which is counted, if it is refused. A client is
    /// `None` if only a PROXY header can tell it.
    pub fn admit_connection(&self, client: Option<Owner>) -> Option<Admission> {
        if !self.is_full() || self.make_room(client.unwrap_or_default(), Fate::Closing) {
            Some(Admission::Granted)
        } else if client.is_none() || self.settings().has_several_sites {
            Some(Admission::Provisional)
        } else {
            self.refuse_connection();
            None
        }
    }

    /// Whether the current connection may stay, now that its client and its site are known. If not,
    /// the caller counts it.
    pub fn confirm_connection(&self, admission: Admission, owner: Owner) -> bool {
        let is_confirmed = admission == Admission::Granted
            || self.limits.open.load(Relaxed) <= self.settings().max_connections
            || self.make_room(owner, Fate::Closing);
        (self.connections.current()).inspect(|slot| slot.set(owner, Stage::Opening));
        is_confirmed
    }

    /// Has a connection close at once, if any is to give way to `client`.
    pub fn free_descriptors(&self, client: Owner) -> bool {
        self.make_room(client, Fate::Evicted)
    }

    fn make_room(&self, newcomer: Owner, of_idle: Fate) -> bool {
        let reason = self.limits.make_room(newcomer, of_idle);
        reason
            .inspect(|&reason| self.report_shed(reason, 1, "connections"))
            .is_some()
    }

    /// Whether any is open.
    pub fn has_connections(&self) -> bool {
        !self.connections.tasks.borrow().is_empty()
    }

    /// The current connection has come to `stage`.
    pub fn set_stage(&self, stage: Stage) {
        if let Some(slot) = self.connections.current() {
            slot.set(slot.owner(), stage);
        }
    }

    /// The current connection has so many QUIC streams open.
    pub fn note_streams(&self, count: usize) {
        let count = u8::try_from(count).unwrap_or(u8::MAX);
        (self.connections.current()).inspect(|slot| slot.streams.store(count, Relaxed));
    }

    /// Whether the current connection is to close in order, to make room or as the worker winds down.
    #[inline]
    pub fn is_closing(&self) -> bool {
        self.phase() != super::Phase::Serving || self.is_shed()
    }

    #[inline]
    pub(crate) fn is_shed(&self) -> bool {
        (self.connections.current()).is_some_and(|slot| slot.status().fate() != Fate::Open)
    }

    /// `None` if the connection has been evicted.
    #[inline]
    fn poll_connection<T>(
        &self,
        key: u32,
        cx: &mut task::Context<'_>,
        work: Pin<&mut (impl Future<Output = T> + ?Sized)>,
    ) -> Poll<Option<T>> {
        let slot = self.connections.slot(key);
        if slot.status().fate() == Fate::Evicted {
            return Poll::Ready(None);
        }
        // Otherwise all that are ready would each take their buffers before any victim is dropped.
        if self.update_pressure() == Pressure::Critical && !self.is_overdrawn.get() {
            (self.connections.paused.borrow_mut()).push(cx.waker().clone());
            self.connections.table.notify.notify_one();
            return Poll::Pending;
        }
        if !slot.is_in(Stage::Unused) {
            slot.active_at.store(coarse_millis(), Relaxed);
        }
        drop(slot);
        buffers::set_owner(Some(key));
        let poll = work.poll(cx);
        buffers::set_owner(None);
        poll.map(Some)
    }
}

/// Counts a connection as open, however its task ends. `W` is the worker.
pub struct ConnectionGuard<W: Deref<Target = Context>> {
    worker: Rc<W>,
    key: u32,
}

impl<W: Deref<Target = Context>> ConnectionGuard<W> {
    /// For a connection that has just been accepted.
    pub fn new(worker: &Rc<W>, owner: Owner) -> Self {
        worker.note_work();
        worker.metrics.count(Event::Accepted);
        worker.limits.open.fetch_add(1, Relaxed);
        let key = worker.connections.insert();
        worker.connections.slot(key).open(owner, coarse_millis());
        let worker = worker.clone();
        Self { worker, key }
    }

    /// Has the current task woken whenever its connection is to close. It returns at once.
    pub async fn register_task(&self) {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.connections.tasks.borrow_mut()[self.key as usize] = task;
    }

    /// Runs `work` as the current connection. `None` if that is evicted first.
    pub fn run<T, F: Future<Output = T> + ?Sized>(
        &self,
        work: Pin<Box<F>>,
    ) -> impl Future<Output = Option<T>> {
        let mut work = Some(work);
        poll_fn(move |cx| {
            let poll = (work.as_mut()).map(|it| self.poll_connection(self.key, cx, it.as_mut()));
            if let Some(Poll::Ready(None)) = poll {
                self.is_evicting.set(true);
                work = None;
                self.is_evicting.set(false);
            }
            poll.unwrap_or(Poll::Ready(None))
        })
    }
}

impl<W: Deref<Target = Context>> Deref for ConnectionGuard<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.worker
    }
}

impl<W: Deref<Target = Context>> Drop for ConnectionGuard<W> {
    fn drop(&mut self) {
        // It is still set if the task has panicked.
        buffers::set_owner(None);
        self.connections
            .tasks
            .borrow_mut()
            .remove(self.key as usize);
        self.metrics.count(Event::Closed);
        let fate = self.connections.slot(self.key).close();
        if fate.is_counted() {
            self.limits.open.fetch_sub(1, Relaxed);
        } else if fate == Fate::Evicted {
            (self.limits.heap.trim)();
            self.publish_socket_bytes();
            self.limits.evicted.fetch_sub(1, Relaxed);
        }
    }
}

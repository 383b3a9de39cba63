//! One worker's open connections to its backends.

use crate::backend::Backend;
use crate::balance::Load;
use crate::private::PrivatePools;
use manyshake_http::{h1, h2};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// More idle HTTP/1.1 connections than this are closed.
const MOST_IDLE: usize = 512;

/// Counts a request or a connection as under way, for as long as it is held.
pub type InFlight = Rc<()>;

/// One worker's connections, and its counts for balancing.
#[derive(Default)]
pub struct Pools {
    /// One for each backend that has been used, by its number.
    pools: RefCell<BTreeMap<usize, Rc<Pool>>>,
    pub(crate) private: PrivatePools,
}

impl Pools {
    pub(crate) fn of(&self, backend: &Arc<Backend>) -> Rc<Pool> {
        let new = || {
            Rc::new(Pool {
                backend: Arc::downgrade(backend),
                ..Pool::default()
            })
        };
        let pools = &mut *self.pools.borrow_mut();
        pools.entry(backend.number).or_insert_with(new).clone()
    }

    /// Closes the connections that have ended, have been idle for `limit`, or go to a backend
    /// that a reload has removed.
    pub fn sweep(&self, now: Instant, limit: Duration) {
        self.private.sweep(now, limit);
        let pools = &mut *self.pools.borrow_mut();
        pools.retain(|_, pool| pool.backend.strong_count() > 0);
        pools.values().for_each(|pool| pool.sweep(now, limit));
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    backend: Weak<Backend>,
    pub(crate) load: Rc<Load>,
    /// The most recently used last. Each with the time of the first sweep that found it here.
    idle: RefCell<Vec<(Box<h1::Connection>, Option<Instant>)>>,
    /// Each with the time at which it was last in use.
    shared: RefCell<Vec<(Rc<h2::Connection>, Instant)>>,
    /// That of the backend's addresses when the connections here were made.
    generation: Cell<usize>,
    turn: Cell<usize>,
    /// The backend chose HTTP/2 when it last could.
    pub(crate) prefers_h2: Cell<bool>,
    /// Held while an HTTP/2 connection is made, so that a burst of requests shares it.
    pub(crate) connecting: Mutex<()>,
}

impl Pool {
    fn sweep(&self, now: Instant, limit: Duration) {
        self.idle.borrow_mut().retain_mut(|(connection, since)| {
            now - *since.get_or_insert(now) < limit && connection.is_reusable()
        });
        self.shared.borrow_mut().retain_mut(|(connection, since)| {
            if connection.streams() > 0 {
                *since = now;
            }
            now - *since < limit && connection.is_open()
        });
    }

    pub(crate) fn occupy(&self) -> InFlight {
        self.load.users.clone()
    }

    /// Counts up, so that new connections go to each of a name's addresses in turn.
    pub(crate) fn next_turn(&self) -> usize {
        self.turn.replace(self.turn.get().wrapping_add(1))
    }

    /// Drops the connections made before `generation`.
    pub(crate) fn catch_up(&self, generation: usize) {
        if self.generation.replace(generation) != generation {
            self.idle.take();
            self.shared.take();
        }
    }

    /// The most recently used one, which the backend is the least likely to have closed.
    pub(crate) fn take_idle(&self) -> Option<Box<h1::Connection>> {
        let idle = &mut *self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop())
            .find_map(|(mut connection, _)| connection.is_reusable().then_some(connection))
    }

    pub(crate) fn put_idle(&self, connection: Box<h1::Connection>, generation: usize) {
        let idle = &mut *self.idle.borrow_mut();
        if generation == self.generation.get() && idle.len() < MOST_IDLE && connection.is_at_rest()
        {
            idle.push((connection, None));
        }
    }

    pub(crate) fn find_shared(&self) -> Option<Rc<h2::Connection>> {
        let shared = &mut *self.shared.borrow_mut();
        let (connection, since) = shared
            .iter_mut()
            .find(|(connection, _)| connection.has_room() && connection.is_open())?;
        *since = Instant::now();
        Some(connection.clone())
    }

    pub(crate) fn remove_shared(&self, connection: &Rc<h2::Connection>) {
        let shared = &mut *self.shared.borrow_mut();
        shared.retain(|(other, _)| !Rc::ptr_eq(other, connection));
    }

    pub(crate) fn put_shared(&self, connection: Rc<h2::Connection>, generation: usize) {
        if generation == self.generation.get() {
            self.shared.borrow_mut().push((connection, Instant::now()));
        }
    }
}

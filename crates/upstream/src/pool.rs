//! One worker's open connections to one address.

use crate::connection::Http1Connection;
use crate::endpoint::BackendEndpoint;
use crate::fastcgi::FastCgiPool;
use crate::limiter::BackendPermit;
use crate::watchdog::Watchdog;
use manyshake_http::h2;
use manyshake_metrics::{AddressMetrics, Traffic, WorkerId};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// More idle HTTP/1.1 connections than this are closed.
const MOST_IDLE: usize = 512;

pub(crate) struct Pool {
    pub(crate) endpoint: Arc<BackendEndpoint>,
    /// The label of that, which this worker can share at no cost.
    pub(crate) address: Rc<str>,
    worker: WorkerId,
    pub(crate) watchdog: Rc<Watchdog>,
    /// Its requests or TCP connections under way.
    pub(crate) active: Cell<u32>,
    /// The most recently used last. Each with the time of the first sweep that found it here.
    idle: RefCell<Vec<(Box<Http1Connection>, Option<Instant>)>>,
    /// Each with the time at which it was last in use.
    shared: RefCell<Vec<(Rc<h2::Connection>, Instant)>>,
    pub(crate) fastcgi: FastCgiPool,
    /// That of the address's health when the connections here were last known to be good.
    generation: Cell<usize>,
    /// The backend chose HTTP/2 when it last could.
    pub(crate) prefers_h2: Cell<bool>,
    /// Held while an HTTP/2 connection is made, so that a burst of requests shares it.
    pub(crate) connecting: Mutex<()>,
}

/// Counts a request or a connection as under way, for as long as it is held.
pub struct InFlight {
    pub(crate) pool: Rc<Pool>,
    /// That of the final response. 200 for a TCP connection that was made.
    pub(crate) status: Option<u16>,
    _permit: Option<BackendPermit>,
}

impl InFlight {
    pub(crate) fn new(pool: &Rc<Pool>, permit: Option<BackendPermit>) -> Self {
        pool.active.update(|active| active + 1);
        pool.traffic().begin();
        Self {
            pool: pool.clone(),
            status: None,
            _permit: permit,
        }
    }

    /// Those of its address.
    pub fn metrics(&self) -> &Arc<AddressMetrics> {
        &self.pool.endpoint.metrics
    }

    /// Ends when health checks take its address out.
    pub async fn taken_out(&self) {
        let endpoint = &self.pool.endpoint;
        let notified = endpoint.taken_out.notified();
        if !endpoint.health.fails_checks() {
            notified.await;
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.pool.active.update(|active| active - 1);
        self.pool.traffic().end(self.status, None);
    }
}

impl Pool {
    pub(crate) fn new(endpoint: &Arc<BackendEndpoint>, worker: WorkerId) -> Self {
        Self {
            endpoint: endpoint.clone(),
            address: (*endpoint.metrics.address).into(),
            worker,
            watchdog: Rc::default(),
            active: Cell::new(0),
            idle: RefCell::default(),
            shared: RefCell::default(),
            fastcgi: FastCgiPool::default(),
            generation: Cell::new(0),
            prefers_h2: Cell::new(false),
            connecting: Mutex::new(()),
        }
    }

    #[inline]
    pub(crate) fn traffic(&self) -> &Traffic {
        self.endpoint.metrics.of(self.worker)
    }

    pub(crate) fn sweep(&self, now: Instant, limit: Duration) {
        self.catch_up();
        self.idle.borrow_mut().retain_mut(|(connection, since)| {
            now - *since.get_or_insert(now) < limit && connection.http.is_reusable()
        });
        self.shared.borrow_mut().retain_mut(|(connection, since)| {
            if connection.streams() > 0 {
                *since = now;
            }
            now - *since < limit && connection.is_open()
        });
    }

    /// Drops the connections from before the address went down, or was withdrawn.
    pub(crate) fn catch_up(&self) {
        let generation = self.endpoint.health.generation();
        if self.generation.replace(generation) != generation {
            self.idle.take();
            self.shared.take();
            self.fastcgi.clear();
        }
    }

    /// The most recently used one, which the backend is the least likely to have closed.
    pub(crate) fn take_idle(&self) -> Option<Box<Http1Connection>> {
        let idle = &mut *self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop())
            .find_map(|(mut connection, _)| connection.http.is_reusable().then_some(connection))
    }

    /// Takes a connection that has just given a whole response, or else closes it.
    pub(crate) fn put_idle(&self, connection: Box<Http1Connection>) {
        self.catch_up();
        let idle = &mut *self.idle.borrow_mut();
        if idle.len() < MOST_IDLE && connection.http.is_at_rest() && !self.endpoint.is_withdrawn() {
            idle.push((connection, None));
        } else {
            connection.skip_time_wait();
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

    pub(crate) fn put_shared(&self, connection: Rc<h2::Connection>) {
        self.catch_up();
        if !self.endpoint.is_withdrawn() {
            self.shared.borrow_mut().push((connection, Instant::now()));
        }
    }
}

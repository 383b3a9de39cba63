//! A worker's requests under way. At their limit, the client, site or backend that has most gives way.

use super::Context;
use super::table::Stage;
use manyshake_budget::{Owner, Shares};
use manyshake_metrics::Event;
use manyshake_os::stream::buffers;
use slab::Slab;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Waker};

/// The one to give way is the best of this many, so that choosing costs the same at any limit.
const CANDIDATES: usize = 64;

#[derive(Default)]
pub(super) struct Requests {
    all: Slab<Request>,
    /// Of those that are [`State::Counted`].
    shares: Shares,
    begun: u64,
    /// Where the last search for candidates ended.
    cursor: usize,
}

struct Request {
    owner: Owner,
    state: State,
    number: u64,
    task: Waker,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Counted,
    Released,
    Evicted,
}

impl Requests {
    pub(super) fn wake_all(&self) {
        (self.all.iter()).for_each(|(_, request)| request.task.wake_by_ref());
    }

    /// `None` unless one has given way to `newcomer`.
    #[cold]
    fn make_room(&mut self, newcomer: Owner) -> Option<()> {
        let holder = self.shares.yielding_to(newcomer)?;
        let (len, start) = (self.all.capacity(), self.cursor);
        let keys = (start..len).chain(0..start.min(len));
        let candidates = keys.filter_map(|key| Some((key, self.all.get(key)?)));
        let (key, victim) = candidates
            .filter(|(_, it)| it.state == State::Counted && holder.includes(it.owner))
            .take(CANDIDATES)
            .inspect(|&(key, _)| self.cursor = key + 1)
            .max_by_key(|(_, it)| (self.shares.weight(it.owner), self.begun - it.number))?;
        if !self.shares.outweighs(victim.owner, newcomer) {
            return None;
        }
        victim.task.wake_by_ref();
        self.uncount(key, State::Evicted);
        Some(())
    }

    #[inline]
    fn uncount(&mut self, key: usize, state: State) {
        let request = &mut self.all[key];
        if request.state == State::Counted {
            request.state = state;
            self.shares.remove(request.owner);
        }
    }
}

impl Context {
    /// Counts a request of the current connection as under way. `None`, which is counted too, if
    /// `limits.requests` allows no more.
    #[inline]
    pub fn begin_request(&self, owner: Owner) -> Option<RequestPermit<'_>> {
        let requests = &mut *self.requests.borrow_mut();
        if requests.shares.total() >= self.settings().max_requests {
            if requests.make_room(owner).is_none() {
                self.report_overload(Event::TooManyRequests, "requests");
                return None;
            }
            self.report_shed(Event::ShedRequest, 1, "requests");
        }
        requests.shares.add(owner);
        requests.begun += 1;
        let connection = buffers::owner();
        (self.coalescer).note_request(connection.unwrap_or(0), requests.shares.total());
        if let Some(slot) = self.connections.current() {
            if slot.is_in(Stage::Http) {
                self.handshake_gate.note_later_request();
            }
            // Behind a proxy, a connection counts as its latest client's.
            slot.set(owner, Stage::Http);
            slot.requests
                .store(slot.requests.load(Relaxed) + 1, Relaxed);
        }
        let request = Request {
            owner,
            state: State::Counted,
            number: requests.begun,
            task: Waker::noop().clone(),
        };
        Some(RequestPermit {
            context: self,
            key: requests.all.insert(request) as u32,
            connection,
        })
    }
}

/// A request's place within `limits.requests`.
pub struct RequestPermit<'a> {
    context: &'a Context,
    key: u32,
    connection: Option<u32>,
}

impl RequestPermit<'_> {
    /// Has the task woken by each reload, and by an eviction.
    #[inline]
    pub fn register(&self, cx: &task::Context<'_>) {
        let request = &mut self.context.requests.borrow_mut().all[self.key as usize];
        request.task.clone_from(cx.waker());
    }

    /// Whether it has been given to another, so that the request must end.
    #[inline]
    pub fn is_evicted(&self) -> bool {
        self.context.requests.borrow().all[self.key as usize].state == State::Evicted
    }

    /// The request has become a tunnel, and from now on counts only as part of its connection. But a
    /// TCP connection stands for just one backend's descriptor, and a QUIC connection for none, so a
    /// tunnel beyond those keeps its place.
    pub fn release(&self) {
        let requests = &mut *self.context.requests.borrow_mut();
        let slot = self.context.connections.current();
        if requests.all[self.key as usize].state == State::Counted
            && slot.is_none_or(|it| {
                it.streams.load(Relaxed) == 0 && !it.has_tunnel.swap(true, Relaxed)
            })
        {
            requests.uncount(self.key as usize, State::Released);
        }
    }
}

impl Drop for RequestPermit<'_> {
    #[inline]
    fn drop(&mut self) {
        let requests = &mut *self.context.requests.borrow_mut();
        let was_released = requests.all[self.key as usize].state == State::Released;
        requests.uncount(self.key as usize, State::Released);
        requests.all.remove(self.key as usize);
        if let Some(key) = self.connection {
            let slot = self.context.connections.slot(key);
            (slot.requests).store(slot.requests.load(Relaxed) - 1, Relaxed);
            if was_released {
                slot.has_tunnel.store(false, Relaxed);
            }
        }
    }
}

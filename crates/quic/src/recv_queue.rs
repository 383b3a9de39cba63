//! The datagrams that wait for one connection's task.

use manyshake_os::input;
use manyshake_os::udp::RecvMeta;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::task::Waker;

/// What may wait while the handshake waits for its signature.
const HANDSHAKE_BYTES: usize = 32 << 10;
/// Afterwards the task empties it in every turn of the worker, and this is more than a turn brings.
const MAX_BYTES: usize = 2 << 20;
/// An empty queue keeps room for no more datagrams than this.
const IDLE_CAPACITY: usize = 16;

pub(crate) struct Datagram {
    pub(crate) peer: SocketAddr,
    /// The two bits of its IP header.
    pub(crate) ecn: u8,
    pub(crate) bytes: Vec<u8>,
}

impl Datagram {
    pub(crate) fn new(meta: &RecvMeta, bytes: &[u8]) -> Self {
        Self {
            peer: meta.addr,
            ecn: meta.ecn.map_or(0, |ecn| ecn as u8),
            bytes: bytes.into(),
        }
    }

    pub(crate) fn cost(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

#[derive(Default)]
pub(crate) struct RecvQueue {
    datagrams: RefCell<VecDeque<Datagram>>,
    bytes: Cell<usize>,
    waker: RefCell<Option<Waker>>,
    pub(crate) is_established: Cell<bool>,
    /// Whether the connection waits for room in its socket.
    pub(crate) is_blocked: Cell<bool>,
}

impl RecvQueue {
    /// Drops `datagram` if there is no room, as a network would.
    pub(crate) fn push(&self, datagram: Datagram) {
        let room = if self.is_established.get() {
            MAX_BYTES
        } else {
            HANDSHAKE_BYTES
        };
        if self.bytes.get() + datagram.cost() > room {
            return;
        }
        if self.bytes.replace(self.bytes.get() + datagram.cost()) == 0 {
            self.wake();
        }
        // It may come from another worker, or process.
        input::note();
        self.datagrams.borrow_mut().push_back(datagram);
    }

    pub(crate) fn pop(&self) -> Option<Datagram> {
        let mut datagrams = self.datagrams.borrow_mut();
        let Some(datagram) = datagrams.pop_front() else {
            datagrams.shrink_to(IDLE_CAPACITY);
            return None;
        };
        self.bytes.set(self.bytes.get() - datagram.cost());
        Some(datagram)
    }

    pub(crate) fn trim(&self) {
        self.datagrams.borrow_mut().shrink_to_fit();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.get() == 0
    }

    /// Has `waker` woken when a datagram comes to the empty inbox.
    pub(crate) fn register(&self, waker: &Waker) {
        let mut own = self.waker.borrow_mut();
        if !own.as_ref().is_some_and(|own| own.will_wake(waker)) {
            *own = Some(waker.clone());
        }
    }

    pub(crate) fn wake(&self) {
        if let Some(waker) = &*self.waker.borrow() {
            waker.wake_by_ref();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_however_small_the_datagrams() {
        let queue = RecvQueue::default();
        for (is_established, room) in [(false, HANDSHAKE_BYTES), (true, MAX_BYTES)] {
            queue.is_established.set(is_established);
            (0..100_000).for_each(|_| queue.push(Datagram::new(&RecvMeta::default(), b"x")));
            let kept = std::iter::from_fn(|| queue.pop()).count();
            assert_eq!(kept, room / (size_of::<Datagram>() + 1));
            assert!(queue.is_empty() && queue.datagrams.borrow().capacity() <= IDLE_CAPACITY);
        }
    }
}

//! A worker's handshakes in flight. At their limit, the one that has waited longest for its client
//! makes room, so clients that stay silent cannot lock out those that speak. If one client has
//! most of them, it is one of that client's.

use manyshake_batch::Queue;
use manyshake_budget::{Owner, Shares};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

#[derive(Default)]
pub struct Handshakes {
    in_flight: RefCell<Shares>,
    /// Those that wait for their client, by when they began to.
    stalled: RefCell<BTreeMap<u64, (Waker, Owner)>>,
    stalls: Cell<u64>,
}

impl Handshakes {
    pub fn in_flight(&self) -> usize {
        self.in_flight.borrow().total()
    }

    /// `None` if there are `limit` already, and all that could make room wait for a signature.
    pub fn begin(self: &Rc<Self>, limit: usize, owner: Owner) -> Option<HandshakePermit> {
        let (in_flight, stalled) = (
            &mut *self.in_flight.borrow_mut(),
            &mut *self.stalled.borrow_mut(),
        );
        while in_flight.total() >= limit {
            let top = in_flight.top_client();
            let is_top = |owner| top.is_some_and(|top| top.includes(owner));
            let of_top = top.and_then(|_| stalled.iter().find(|(_, it)| is_top(it.1)));
            let (&key, _) = of_top.or(stalled.first_key_value().filter(|_| !is_top(owner)))?;
            let (task, loser) = stalled.remove(&key)?;
            in_flight.remove(loser);
            task.wake();
        }
        in_flight.add(owner);
        Some(HandshakePermit {
            all: self.clone(),
            state: Cell::new(State::Moving),
            owner: Cell::new(owner),
        })
    }
}

/// One handshake's permit among them.
pub struct HandshakePermit {
    all: Rc<Handshakes>,
    state: Cell<State>,
    owner: Cell<Owner>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Moving,
    Signing,
    /// With its key among the stalled. If that is gone, it has lost its permit.
    Stalled(u64),
}

impl HandshakePermit {
    /// Runs a whole handshake. `None` if it had to make room.
    pub async fn hold<T>(&self, mut handshake: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        poll_fn(|cx| {
            if self.is_lost() {
                return Poll::Ready(None);
            }
            let poll = handshake.as_mut().poll(cx);
            if poll.is_pending() {
                self.stall(cx);
            }
            poll.map(Some)
        })
        .await
    }

    /// Its client has turned out to be `owner`.
    pub fn set_owner(&self, owner: Owner) {
        if self.turn(State::Moving) {
            let in_flight = &mut *self.all.in_flight.borrow_mut();
            in_flight.remove(self.owner.replace(owner));
            in_flight.add(owner);
        }
    }

    /// Runs `work`, whose signature goes first in `queue` if another client has most handshakes.
    pub fn with_fair_share<T>(&self, queue: &Queue, work: impl FnOnce() -> T) -> T {
        let is_light = || {
            let (in_flight, owner) = (&mut *self.all.in_flight.borrow_mut(), self.owner.get());
            // It is judged as the newcomer that it is to the queue.
            in_flight.remove(owner);
            let holder = in_flight.yielding_to(owner);
            in_flight.add(owner);
            holder.is_some()
        };
        let is_light = || !self.is_lost() && is_light();
        queue.prioritizing(is_light, work)
    }

    /// Runs a step that may ask `queue` for a signature.
    pub async fn sign<T>(&self, queue: &Queue, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        self.wait(poll_fn(|cx| {
            self.with_fair_share(queue, || step.as_mut().poll(cx))
        }))
        .await
    }

    /// Runs a step that waits only for us, during which the permit is safe.
    pub async fn wait<T>(&self, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        poll_fn(|cx| {
            let poll = step.as_mut().poll(cx);
            if poll.is_pending() {
                self.turn(State::Signing);
            } else if self.state.get() == State::Signing {
                self.turn(State::Moving);
            }
            poll
        })
        .await
    }

    /// The client has completed a flight. Single bytes do not count, or a trickle would keep a
    /// permit for ever.
    pub fn note_progress(&self) {
        self.turn(State::Moving);
    }

    fn stall(&self, cx: &Context<'_>) {
        if self.state.get() == State::Moving {
            let key = self.all.stalls.replace(self.all.stalls.get() + 1);
            let stalled = &mut *self.all.stalled.borrow_mut();
            stalled.insert(key, (cx.waker().clone(), self.owner.get()));
            self.state.set(State::Stalled(key));
        }
    }

    fn is_lost(&self) -> bool {
        let stalled = self.all.stalled.borrow();
        matches!(self.state.get(), State::Stalled(key) if !stalled.contains_key(&key))
    }

    /// Returns whether it still has its permit.
    fn turn(&self, state: State) -> bool {
        if let State::Stalled(key) = self.state.get()
            && self.all.stalled.borrow_mut().remove(&key).is_none()
        {
            return false;
        }
        self.state.set(state);
        true
    }
}

impl Drop for HandshakePermit {
    fn drop(&mut self) {
        if self.turn(State::Moving) {
            self.all.in_flight.borrow_mut().remove(self.owner.get());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::pending;

    /// Polls `handshake` once, and returns whether it still has its permit.
    fn is_held(permit: &HandshakePermit, handshake: impl Future<Output = ()>) -> bool {
        let (handshake, cx) = (pin!(handshake), &mut Context::from_waker(Waker::noop()));
        pin!(permit.hold(handshake)).poll(cx).is_pending()
    }

    #[test]
    fn the_one_that_has_waited_longest_since_its_last_flight_makes_room() {
        let all = Rc::<Handshakes>::default();
        let permits = [(); 3].map(|()| all.begin(3, Owner::default()).unwrap());
        let held = || permits.each_ref().map(|permit| is_held(permit, pending()));
        assert_eq!(held(), [true; 3]);
        permits[0].note_progress();
        assert_eq!(held(), [true; 3]);
        let fourth = all.begin(3, Owner::default()).unwrap();
        assert_eq!(held(), [true, false, true]);
        let fifth = all.begin(3, Owner::default()).unwrap();
        assert_eq!(held(), [true, false, false]);
        drop((permits, fourth, fifth));
        assert_eq!((all.in_flight(), all.stalled.borrow().len()), (0, 0));
    }

    #[test]
    fn one_that_waits_for_its_signature_keeps_its_permit() {
        let all = Rc::<Handshakes>::default();
        let permit = all.begin(1, Owner::default()).unwrap();
        assert!(is_held(&permit, pending()));
        assert!(is_held(&permit, permit.wait(pending())));
        assert!(all.begin(1, Owner::default()).is_none());
        drop(permit);
        assert!(all.begin(1, Owner::default()).is_some());
    }
}

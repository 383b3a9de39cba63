//! `max_requests`: a cap that all workers share, with a queue behind it.

mod queue;

use crate::settings::ConcurrencyLimit;
use queue::{FairQueue, Position};
use std::net::{IpAddr, Ipv6Addr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use tokio::sync::oneshot;

pub(crate) struct Limiter {
    pub(crate) limit: ConcurrencyLimit,
    state: Mutex<LimiterState>,
}

/// A permit that is given back goes straight to the queue, so nobody waits while one is free.
struct LimiterState {
    permits: usize,
    queue: FairQueue<oneshot::Sender<BackendPermit>>,
}

/// The right to one request or connection at the backend.
pub(crate) struct BackendPermit(Option<Arc<Limiter>>);

/// A place in the queue. It gives `None` if it is pushed out of a queue that is full.
pub(crate) struct Waiter {
    limiter: Arc<Limiter>,
    position: Option<Position>,
    permit: oneshot::Receiver<BackendPermit>,
}

impl Limiter {
    pub(crate) fn new(limit: ConcurrencyLimit) -> Arc<Self> {
        let (permits, queue) = (limit.max_requests, FairQueue::new());
        let state = Mutex::new(LimiterState { permits, queue });
        Arc::new(Self { limit, state })
    }

    pub(crate) fn try_acquire(self: &Arc<Self>) -> Option<BackendPermit> {
        self.take(&mut self.state())
    }

    pub(crate) fn acquire(self: &Arc<Self>, client: IpAddr) -> Waiter {
        // One subscriber has a whole /64.
        let client = match client.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        let (sender, permit) = oneshot::channel();
        let (state, mut position) = (&mut *self.state(), None);
        match self.take(state) {
            Some(free) => drop(sender.send(free)),
            None => position = Some(state.queue.push(client, sender, self.limit.max_queue)),
        }
        Waiter {
            limiter: self.clone(),
            position,
            permit,
        }
    }

    pub(crate) fn queued(&self) -> usize {
        self.state().queue.len()
    }

    fn take(self: &Arc<Self>, state: &mut LimiterState) -> Option<BackendPermit> {
        state.permits = state.permits.checked_sub(1)?;
        Some(BackendPermit(Some(self.clone())))
    }

    /// Who gets a permit that is given back. If nobody waits, it is free again.
    fn next_in_queue(&self) -> Option<oneshot::Sender<BackendPermit>> {
        let state = &mut *self.state();
        let next = state.queue.pop();
        state.permits += usize::from(next.is_none());
        next
    }

    fn state(&self) -> MutexGuard<'_, LimiterState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for BackendPermit {
    fn drop(&mut self) {
        while let Some(limiter) = self.0.take()
            && let Some(next) = limiter.next_in_queue()
        {
            // It may have left just now, on another worker.
            if let Err(mut unwanted) = next.send(Self(Some(limiter))) {
                self.0 = unwanted.0.take();
            }
        }
    }
}

impl Future for Waiter {
    type Output = Option<BackendPermit>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.permit).poll(cx).map(Result::ok)
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if let Some(position) = self.position {
            self.limiter.state().queue.remove(position);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::task::Waker;
    use std::time::Duration;

    fn poll(waiter: &mut Waiter) -> Poll<Option<BackendPermit>> {
        Pin::new(waiter).poll(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn a_permit_passes_over_those_who_have_left_and_is_never_lost() {
        let limiter = Limiter::new(ConcurrencyLimit {
            max_requests: 1,
            max_queue: 3,
            queue_timeout: Duration::MAX,
        });
        let held = limiter.try_acquire().unwrap();
        let [early, late, mut third, mut excess] =
            [(); 4].map(|()| limiter.acquire([10, 0, 0, 1].into()));
        assert!(matches!(poll(&mut excess), Poll::Ready(None)));
        drop((early, held));
        assert!(poll(&mut third).is_pending() && limiter.try_acquire().is_none());
        drop(late);
        assert!(matches!(poll(&mut third), Poll::Ready(Some(_))));
        let both = [(); 2].map(|()| limiter.try_acquire());
        assert_eq!(both.map(|permit| permit.is_some()), [true, false]);
    }
}

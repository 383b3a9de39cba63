//! The request that this thread is working on.

use crate::RequestId;
use std::cell::Cell;
use std::time::Instant;

thread_local! {
    static ID: Cell<Option<RequestId>> = const { Cell::new(None) };
    static NOW: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Held while a request's future is polled, and never across a wait. Through it the error log
/// learns the request's ID, and all that times the request shares one reading of the clock.
pub struct CurrentRequest(());

impl CurrentRequest {
    /// `now` is the time, if that has just been read.
    #[inline]
    pub fn enter(id: RequestId, now: Option<Instant>) -> Self {
        ID.set(Some(id));
        NOW.set(now);
        Self(())
    }

    /// `None` between requests.
    pub fn id() -> Option<RequestId> {
        ID.get()
    }

    /// The time as first read in this poll. Between requests it is read afresh.
    #[inline]
    pub fn now() -> Instant {
        NOW.get().unwrap_or_else(|| {
            let now = Instant::now();
            NOW.set(ID.get().map(|_| now));
            now
        })
    }
}

impl Drop for CurrentRequest {
    #[inline]
    fn drop(&mut self) {
        ID.set(None);
        NOW.set(None);
    }
}

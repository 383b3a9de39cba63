//! Lets synchronous code wait for a future without blocking its thread.
//!
//! rustls asks for a signature through a plain function call. [`run`] puts that call on a stack
//! of its own, and [`wait`], called anywhere below it, sets the whole stack aside until the
//! signature is there. Meanwhile the thread serves other connections.

#![allow(unsafe_code)]

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

/// Only touched pages count as memory: a handshake touches 9 to 24 KB.
const STACK_BYTES: usize = 512 << 10;
/// Finished fibers leave this many stacks with their thread, since a new one costs 16 µs.
const POOLED_STACKS: usize = 256;
/// A stack takes two of the 65,530 mappings that Linux allows, and `malloc` needs some too.
pub const MOST_FIBERS: usize = 16_384;

static FIBERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static POOL: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
    /// The way out of the fiber that is running on this thread, if one is.
    static YIELDER: Cell<Option<NonNull<Yielder<(), ()>>>> = const { Cell::new(None) };
    /// Wakes the task that runs that fiber. `None` tells the fiber that it is cancelled.
    static WAKER: Cell<Option<Waker>> = const { Cell::new(None) };
}

/// [`wait`] gave up: it was not called on a fiber, or nobody wants the fiber's result any more.
#[derive(Debug, PartialEq, Eq)]
pub struct Cancelled;

/// Runs `work` on a fiber. Dropping the future makes every [`wait`] in it fail, and lets it run
/// to its end, so nothing is unwound. Fails if no stack can be had.
pub async fn run<T: 'static>(work: impl FnOnce() -> T + 'static) -> io::Result<T> {
    let mut fiber = Fiber::new(work)?;
    Ok(poll_fn(|cx| fiber.resume(Some(cx.waker().clone()))).await)
}

/// Suspends the current fiber until `future` is ready.
pub fn wait<F: Future>(future: F) -> Result<F::Output, Cancelled> {
    let yielder = YIELDER.get().ok_or(Cancelled)?;
    let mut future = pin!(future);
    loop {
        let waker = WAKER.take().ok_or(Cancelled)?;
        let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
        WAKER.set(Some(waker));
        if let Poll::Ready(output) = poll {
            return Ok(output);
        }
        // SAFETY: `YIELDER` is set only while its fiber runs, and points into that fiber's stack.
        unsafe { yielder.as_ref() }.suspend(());
        YIELDER.set(Some(yielder));
    }
}

struct Fiber<T: 'static>(Option<Coroutine<(), (), T, DefaultStack>>);

impl<T> Fiber<T> {
    fn new(work: impl FnOnce() -> T + 'static) -> io::Result<Self> {
        // From here on `drop` takes the count back.
        let mut fiber = Self(None);
        if FIBERS.fetch_add(1, Relaxed) >= MOST_FIBERS {
            return Err(io::Error::other("too many handshakes wait for a signature"));
        }
        let stack = match POOL.with_borrow_mut(Vec::pop) {
            Some(stack) => stack,
            None => DefaultStack::new(STACK_BYTES)?,
        };
        fiber.0 = Some(Coroutine::with_stack(stack, |yielder, ()| {
            YIELDER.set(Some(NonNull::from(yielder)));
            work()
        }));
        Ok(fiber)
    }

    fn resume(&mut self, waker: Option<Waker>) -> Poll<T> {
        let Some(coroutine) = self.0.as_mut().filter(|coroutine| !coroutine.done()) else {
            return Poll::Pending;
        };
        let _caller = Caller(YIELDER.take(), WAKER.replace(waker));
        match coroutine.resume(()) {
            CoroutineResult::Yield(()) => Poll::Pending,
            CoroutineResult::Return(output) => Poll::Ready(output),
        }
    }
}

impl<T> Drop for Fiber<T> {
    fn drop(&mut self) {
        FIBERS.fetch_sub(1, Relaxed);
        // Without a waker `wait` never suspends, so this one call finishes the fiber.
        drop(self.resume(None));
        if let Some(coroutine) = self.0.take() {
            let stack = coroutine.into_stack();
            // The pool is gone if the thread is ending.
            let _ = POOL.try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() < POOLED_STACKS {
                    pool.push(stack);
                }
            });
        }
    }
}

/// Puts the thread's state back when a fiber stops running, even if it panicked.
struct Caller(Option<NonNull<Yielder<(), ()>>>, Option<Waker>);

impl Drop for Caller {
    fn drop(&mut self) {
        YIELDER.set(self.0);
        WAKER.set(self.1.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::{pending, ready};
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::pin::Pin;
    use std::rc::Rc;
    use tokio::sync::oneshot;

    fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Poll<F::Output> {
        future
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
    }

    #[tokio::test]
    async fn fibers_resume_in_any_order() {
        let (first, first_value) = oneshot::channel();
        let (second, second_value) = oneshot::channel();
        let (a, b) = tokio::join!(run(|| wait(first_value)), async {
            let b = run(|| (wait(second_value), wait(ready(3))));
            let (b, _) = tokio::join!(b, async { second.send(2) });
            first.send(1).unwrap();
            b
        });
        assert_eq!(a.unwrap(), Ok(Ok(1)));
        assert_eq!(b.unwrap(), (Ok(Ok(2)), Ok(3)));
    }

    #[test]
    fn dropping_lets_the_work_finish_with_errors() {
        let seen = Rc::new(Cell::new(None));
        let report = seen.clone();
        let work = move || report.set(Some([wait(pending::<()>()), wait(pending())]));
        let mut fiber = Box::pin(run(work));
        assert!(poll(&mut fiber).is_pending());
        drop(fiber);
        assert_eq!(seen.take(), Some([Err(Cancelled), Err(Cancelled)]));
        assert_eq!(POOL.with_borrow(Vec::len), 1);
    }

    #[test]
    fn waiting_outside_a_fiber_fails_even_after_a_panic() {
        let mut fiber = Box::pin(run(|| panic!("on purpose")));
        assert!(catch_unwind(AssertUnwindSafe(|| poll(&mut fiber))).is_err());
        assert_eq!(wait(ready(())), Err(Cancelled));
    }
}

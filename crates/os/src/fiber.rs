//! Lets synchronous code wait for a future without blocking its thread.
//!
//! rustls asks for a signature or a key exchange through a plain function call. [`run`] puts that
//! call on a stack of its own, and [`wait`], called anywhere below it, sets the whole stack aside
//! until the result is there. Meanwhile the thread serves other connections, so state that must
//! last across a [`wait`] cannot be in a thread-local: [`lend`] gives it to the fiber.

#![allow(unsafe_code)]

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::any::Any;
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
    /// What is lent to that fiber, or else to the thread's own stack.
    static LENT: Cell<Lent> = const { Cell::new(None) };
}

type Lent = Option<Box<dyn Any>>;

/// [`wait`] gave up: it was not called on a fiber, or nobody wants the fiber's result any more.
#[derive(Debug, PartialEq, Eq)]
pub struct Cancelled;

/// Runs `work` on a fiber. Dropping the future makes every [`wait`] in it fail, and lets it run
/// to its end, so nothing is unwound. Fails if no stack can be had.
pub async fn run<T: 'static>(work: impl FnOnce() -> T + 'static) -> io::Result<T> {
    let mut fiber = Fiber::new(work)?;
    Ok(poll_fn(|cx| fiber.resume(Some(cx.waker().clone()))).await)
}

/// Whether the caller is on a fiber, and so can [`wait`].
pub fn is_running() -> bool {
    YIELDER.get().is_some()
}

/// Whether a fiber can be spared for work that could do without.
pub fn has_room() -> bool {
    FIBERS.load(Relaxed) < MOST_FIBERS / 2
}

/// Unmaps the stacks that this thread keeps for later fibers.
pub fn free_stacks() {
    drop(POOL.take());
}

/// Lets whatever runs within `call` reach `value` through [`with_lent`]. No other fiber can, even
/// while this one waits. It works off a fiber too.
pub fn lend<V: 'static, T>(value: &mut Option<Box<V>>, call: impl FnOnce() -> T) -> T {
    /// Takes the value back, even after a panic.
    struct Loan<'a, V: 'static>(&'a mut Option<Box<V>>, Lent);
    impl<V> Drop for Loan<'_, V> {
        fn drop(&mut self) {
            *self.0 = swap_lent(self.1.take()).and_then(|lent| lent.downcast().ok());
        }
    }
    let earlier = swap_lent(value.take().map(|value| value as _));
    let _loan = Loan(value, earlier);
    call()
}

/// Shows `act`, which must not [`wait`], the value that was lent last, if that is a `V`.
pub fn with_lent<V: 'static, T>(act: impl FnOnce(&mut V) -> T) -> Option<T> {
    let mut lent = swap_lent(None)?;
    let result = lent.downcast_mut().map(act);
    swap_lent(Some(lent));
    result
}

fn swap_lent(value: Lent) -> Lent {
    // It is gone if the thread is ending, and with it the use for any value.
    LENT.try_with(|lent| lent.replace(value)).unwrap_or(None)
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
        let lent = swap_lent(None);
        // SAFETY: `YIELDER` is set only while its fiber runs, and points into that fiber's stack.
        unsafe { yielder.as_ref() }.suspend(());
        YIELDER.set(Some(yielder));
        swap_lent(lent);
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
        let _caller = CallerState(YIELDER.take(), WAKER.replace(waker), swap_lent(None));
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
struct CallerState(Option<NonNull<Yielder<(), ()>>>, Option<Waker>, Lent);

impl Drop for CallerState {
    fn drop(&mut self) {
        YIELDER.set(self.0);
        WAKER.set(self.1.take());
        swap_lent(self.2.take());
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
    fn what_is_lent_stays_with_its_fiber() {
        let lent = || with_lent(|number: &mut u8| *number);
        let mut fibers = [1, 2].map(|number| {
            let (resume, resumed) = oneshot::channel::<()>();
            let work = move || {
                let mut value = Some(Box::new(number));
                let before = lent();
                let within = lend(&mut value, || wait(resumed).map(|_| lent()));
                [before, within.unwrap(), lent(), value.map(|value| *value)]
            };
            (Box::pin(run(work)), Some(resume))
        });
        lend(&mut Some(Box::new(9u8)), || {
            assert!(fibers.iter_mut().all(|(fiber, _)| poll(fiber).is_pending()));
            for ((fiber, resume), number) in fibers.iter_mut().zip([Some(1), Some(2)]) {
                assert_eq!(lent(), Some(9));
                drop(resume.take());
                let seen = poll(fiber).map(Result::unwrap);
                assert_eq!(seen, Poll::Ready([None, number, None, number]));
            }
        });
        assert_eq!(lent(), None);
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

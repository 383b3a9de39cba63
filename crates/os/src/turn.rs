//! How a task that has more to do lets the others have their turn. Its worker then does not nap,
//! which it would not know to avoid after tokio's own `yield_now`.

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Poll};

thread_local!(static HAS_YIELDED: Cell<bool> = const { Cell::new(false) });

/// Ends once the runtime has looked at its sockets.
pub async fn yield_now() {
    HAS_YIELDED.set(true);
    tokio::task::yield_now().await;
}

/// Has the task polled again after that.
pub fn yield_turn<T>(cx: &mut Context<'_>) -> Poll<T> {
    let _ = pin!(yield_now()).poll(cx);
    Poll::Pending
}

/// Whether a task of this thread has yielded since this was last asked.
pub fn take_has_yielded() -> bool {
    HAS_YIELDED.take()
}

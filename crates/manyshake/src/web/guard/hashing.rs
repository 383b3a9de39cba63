//! Runs password hashes on other threads, a few at a time.

use manyshake_http::{Client, Presence};
use std::future::poll_fn;
use std::sync::LazyLock;
use std::task::Poll;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

/// A permit for each request that waits for a hash. There is room for all the streams of one
/// connection, which may come at once with the same password.
static PLACES: Semaphore = Semaphore::const_new(128);
/// Guessing can take half of the cores at most.
static THREADS: LazyLock<Semaphore> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(cores.div_ceil(2))
});

/// `None` at once if too many wait already, and also when `client` leaves.
pub async fn run(
    client: &mut dyn Client,
    work: impl FnOnce() -> bool + Send + 'static,
) -> Option<bool> {
    let _place = PLACES.try_acquire().ok()?;
    let done = async {
        let thread = THREADS.acquire().await.ok()?;
        // The permit goes with the work, which cannot be stopped once it has begun.
        let work = move || {
            let _thread = thread;
            work()
        };
        spawn_blocking(work).await.ok()
    };
    let gone = poll_fn(|cx| match client.presence(cx) {
        Presence::Gone => Poll::Ready(()),
        Presence::Waiting | Presence::HalfClosed => Poll::Pending,
    });
    tokio::select! {
        biased;
        () = gone => None,
        result = done => result,
    }
}

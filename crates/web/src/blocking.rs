//! Runs a request's blocking work on another thread.

use manyshake_http::{Client, ClientStatus};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

pub const CLIENT_GONE: ErrorKind = ErrorKind::ConnectionAborted;

/// Waits for one of `threads`. Work that has begun cannot be stopped, so it keeps its permit until
/// it ends, and requests that were given up cannot pile up.
pub async fn spawn<T: Send + 'static>(
    threads: &Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let permit = threads.clone().acquire_owned().await;
    let work = move || {
        let _permit = permit;
        work()
    };
    Ok(spawn_blocking(work).await?)
}

/// For work that waits for a disk.
pub async fn within<T>(time_limit: Duration, done: impl Future<Output = T>) -> io::Result<T> {
    let silent = |_| io::Error::new(ErrorKind::TimedOut, "the disk does not answer");
    tokio::time::timeout(time_limit, done).await.map_err(silent)
}

pub async fn unless_gone<T>(
    client: &mut dyn Client,
    done: impl Future<Output = T>,
) -> io::Result<T> {
    let gone = poll_fn(|cx| match client.presence(cx) {
        ClientStatus::Gone => Poll::Ready(()),
        ClientStatus::Waiting | ClientStatus::HalfClosed => Poll::Pending,
    });
    tokio::select! {
        biased;
        () = gone => Err(CLIENT_GONE.into()),
        result = done => Ok(result),
    }
}

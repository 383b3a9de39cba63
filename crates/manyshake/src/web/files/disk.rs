//! Waits for a disk on another thread.

use manyshake_http::{Client, Presence};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

/// For each root, so that one whose disk hangs leaves threads for the others.
pub const THREADS: usize = 64;
pub const CLIENT_GONE: ErrorKind = ErrorKind::ConnectionAborted;

#[derive(Clone, Copy)]
pub struct Disk<'a> {
    threads: &'a Arc<Semaphore>,
    patience: Duration,
}

impl<'a> Disk<'a> {
    pub fn new(threads: &'a Arc<Semaphore>, patience: Duration) -> Self {
        Self { threads, patience }
    }

    /// Gives up when the time is over or `client` leaves. Work that has begun keeps its permit
    /// until it ends, so requests that were given up cannot pile up behind a disk that hangs.
    pub async fn run<T: Send + 'static>(
        self,
        client: &mut dyn Client,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let done = async {
            let permit = self.threads.clone().acquire_owned().await;
            let work = move || {
                let _permit = permit;
                work()
            };
            spawn_blocking(work).await?
        };
        let gone = poll_fn(|cx| match client.presence(cx) {
            Presence::Gone => Poll::Ready(()),
            Presence::Waiting | Presence::HalfClosed => Poll::Pending,
        });
        tokio::select! {
            biased;
            () = gone => Err(CLIENT_GONE.into()),
            result = done => result,
            () = sleep(self.patience) => Err(io::Error::new(ErrorKind::TimedOut, "the disk does not answer")),
        }
    }
}

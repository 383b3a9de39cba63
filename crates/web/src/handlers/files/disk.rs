//! Waits for a disk on another thread.

use crate::blocking;
use manyshake_http::Client;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;

/// For each root, so that one whose disk hangs leaves threads for the others.
pub const THREADS: usize = 64;

#[derive(Clone, Copy)]
pub struct DiskPool<'a> {
    threads: &'a Arc<Semaphore>,
    time_limit: Duration,
}

impl<'a> DiskPool<'a> {
    pub fn new(threads: &'a Arc<Semaphore>, time_limit: Duration) -> Self {
        Self {
            threads,
            time_limit,
        }
    }

    /// Gives up when the time is over or `client` leaves.
    pub async fn run<T: Send + 'static>(
        self,
        client: &mut dyn Client,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.wait(client, blocking::spawn(self.threads, work))
            .await??
    }

    /// Likewise for work that is another request's.
    pub async fn wait<T>(
        self,
        client: &mut dyn Client,
        done: impl Future<Output = T>,
    ) -> io::Result<T> {
        blocking::within(self.time_limit, blocking::unless_gone(client, done)).await?
    }
}

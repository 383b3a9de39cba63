//! Makes handshakes until the time is up: a fixed number at once, or at a fixed rate.

use crate::client;
use crate::request::Request;
use anyhow::{Error, Result, anyhow};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

/// A handshake that takes longer has failed. So a run ends at most this long after its time.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Load {
    pub address: SocketAddr,
    pub hello: Arc<[u8]>,
    pub request: Option<Arc<Request>>,
    /// For each thread.
    pub pace: Pace,
    pub end: Instant,
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// This many are under way at once.
    Connections(usize),
    /// One starts this often, whatever has become of the others.
    Every(Duration),
}

#[derive(Default)]
pub struct Tally {
    /// One for each handshake that succeeded.
    pub latencies: Vec<Duration>,
    pub failures: usize,
    pub first_error: Option<Error>,
}

impl Load {
    pub fn run(&self, threads: usize) -> Result<Tally> {
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads)
                .map(|_| scope.spawn(|| self.run_thread()))
                .collect();
            threads
                .into_iter()
                .try_fold(Tally::default(), |sum, thread| {
                    Ok(sum.plus(thread.join().map_err(|_| anyhow!("a thread panicked"))??))
                })
        })
    }

    fn run_thread(&self) -> Result<Tally> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let tallies = runtime.block_on(async {
            let clients = match self.pace {
                Pace::Connections(count) => (0..count).map(|_| self.clone().run_client()).collect(),
                Pace::Every(gap) => self.offer(gap).await,
            };
            clients.join_all().await
        });
        Ok(tallies.into_iter().fold(Tally::default(), Tally::plus))
    }

    /// Starts a client for one handshake every `gap`, and catches up if it falls behind.
    async fn offer(&self, gap: Duration) -> JoinSet<Tally> {
        let (mut clients, mut ticks) = (JoinSet::new(), tokio::time::interval(gap));
        while Instant::now() < self.end {
            let mut once = self.clone();
            once.end = ticks.tick().await.into_std();
            clients.spawn(once.run_client());
        }
        clients
    }

    /// Makes at least one handshake, and stops at its first failure.
    async fn run_client(self) -> Tally {
        let mut tally = Tally::default();
        loop {
            let handshake = client::handshake(self.address, &self.hello, self.request.as_deref());
            let outcome = tokio::time::timeout(PATIENCE, handshake).await;
            match outcome.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(latency) => tally.latencies.push(latency),
                Err(error) => (tally.failures, tally.first_error) = (1, Some(error)),
            }
            if tally.failures > 0 || Instant::now() >= self.end {
                return tally;
            }
        }
    }
}

impl Tally {
    fn plus(mut self, other: Self) -> Self {
        self.latencies.extend(other.latencies);
        self.failures += other.failures;
        self.first_error = self.first_error.or(other.first_error);
        self
    }
}

//! Makes handshakes until the time is up: a fixed number at once, or at a given rate.

use crate::client::Connection;
use crate::clock::{Delay, Timer, poisson};
use crate::hello::Hello;
use crate::request::Request;
use anyhow::{Context, Error, Result, anyhow, ensure};
use fastrand::Rng;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// A handshake that takes longer has failed. So a run ends at most this long after its time.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Load {
    pub address: SocketAddr,
    pub hellos: Vec<Hello>,
    pub started: AtomicUsize,
    pub request: Option<Request>,
    pub needs_ticket: bool,
    /// For each thread.
    pub pace: Pace,
    pub round_trip: Duration,
    pub seed: u64,
    pub end: Instant,
}

#[derive(Clone, Copy)]
pub enum Pace {
    /// This many are under way at once.
    Connections(usize),
    /// One starts this often, whatever has become of the others.
    Every(Duration),
    /// The same on average, at random times.
    Poisson(Duration),
    /// This many connections stay open, and each makes requests at random times, this far apart
    /// on average.
    KeepAlive(usize, Duration),
}

#[derive(Default)]
pub struct Tally {
    /// For each handshake that succeeded, from the connect to the server's Finished.
    pub latencies: Vec<Duration>,
    /// For each response, all the time that the client waited for the server.
    pub responses: Vec<Duration>,
    /// For each client of a Poisson process, how long after its time it started.
    pub lateness: Vec<Duration>,
    pub failures: usize,
    pub first_error: Option<Error>,
}

impl Load {
    pub fn run(self, threads: usize) -> Result<Tally> {
        let (mut rng, load) = (Rng::with_seed(self.seed), &Arc::new(self));
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads)
                .map(|_| rng.fork())
                .map(|rng| scope.spawn(move || load.run_thread(rng)))
                .collect();
            // This thread takes part. In a process with several, Linux pauses for milliseconds each
            // time that the table of descriptors doubles.
            let own = load.run_thread(rng.fork())?;
            others.into_iter().try_fold(own, |sum, thread| {
                Ok(sum.plus(thread.join().map_err(|_| anyhow!("a thread panicked"))??))
            })
        })
    }

    fn run_thread(self: &Arc<Self>, rng: Rng) -> Result<Tally> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        // As a task, so that its timer waits in the same queue as the clients' sockets.
        runtime.block_on(runtime.spawn(self.clone().run_clients(rng)))?
    }

    async fn run_clients(self: Arc<Self>, mut rng: Rng) -> Result<Tally> {
        let delay = Delay::start(self.round_trip)?;
        let client = |end| self.clone().run_client(delay.clone(), end);
        let (mut clients, mut sum) = (JoinSet::new(), Tally::default());
        match self.pace {
            Pace::Connections(count) => clients.extend((0..count).map(|_| client(self.end))),
            Pace::Every(gap) => {
                let mut ticks = tokio::time::interval(gap); // it catches up if it falls behind
                while Instant::now() < self.end {
                    clients.spawn(client(ticks.tick().await.into_std()));
                }
            }
            Pace::Poisson(gap) => {
                let mut timer = Timer::new()?;
                for due in poisson(gap, rng, self.end) {
                    timer.sleep_until(due).await?;
                    let client = client(due);
                    clients.spawn(async move {
                        let lateness = vec![due.elapsed()];
                        Tally {
                            lateness,
                            ..client.await
                        }
                    });
                    while let Some(tally) = clients.try_join_next() {
                        sum = sum.plus(tally?);
                    }
                }
            }
            Pace::KeepAlive(count, gap) => {
                clients
                    .extend((0..count).map(|_| self.clone().run_lasting_client(gap, rng.fork())));
            }
        }
        Ok(clients.join_all().await.into_iter().fold(sum, Tally::plus))
    }

    /// Makes at least one handshake, and stops at its first failure.
    async fn run_client(self: Arc<Self>, delay: Delay, end: Instant) -> Tally {
        let mut tally = Tally::default();
        loop {
            let outcome = timeout(PATIENCE, self.visit(&delay, &mut tally)).await;
            tally.note(outcome.unwrap_or_else(|elapsed| Err(elapsed.into())));
            if tally.failures > 0 || Instant::now() >= end {
                return tally;
            }
        }
    }

    /// The hello is not delayed. On a real path it comes right behind the ACK that completes the
    /// connection, and the server hears nothing before that.
    async fn visit(&self, delay: &Delay, tally: &mut Tally) -> Result<()> {
        let (mut connection, latency) = self.connect().await?;
        delay.wait().await?;
        if let Some(request) = &self.request {
            let start = Instant::now();
            connection.get(request).await?;
            tally.responses.push(latency + start.elapsed());
            ensure!(
                connection.has_ticket || !self.needs_ticket,
                "the server issued no ticket"
            );
            delay.wait().await?;
            connection.close().await?;
        } else {
            connection.close().await?;
            connection.read_until_closed().await?;
        }
        tally.latencies.push(latency);
        Ok(())
    }

    async fn run_lasting_client(self: Arc<Self>, gap: Duration, rng: Rng) -> Tally {
        let mut tally = Tally::default();
        let outcome = tokio::time::timeout_at((self.end + PATIENCE).into(), async {
            let request = self.request.as_ref().context("there is no request")?;
            let ((mut connection, latency), mut timer) = (self.connect().await?, Timer::new()?);
            connection.get(request).await?;
            tally.latencies.push(latency);
            // Times count from when a request was due, so a stall counts for all that it holds up.
            for due in poisson(gap, rng, self.end) {
                timer.sleep_until(due).await?;
                connection.get(request).await?;
                tally.responses.push(due.elapsed());
            }
            connection.close().await
        });
        let outcome = outcome.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        tally.note(outcome);
        tally
    }

    async fn connect(&self) -> Result<(Connection, Duration)> {
        let hello = &self.hellos[self.started.fetch_add(1, Relaxed) % self.hellos.len()];
        let start = Instant::now();
        Ok((
            Connection::open(self.address, hello).await?,
            start.elapsed(),
        ))
    }
}

impl Tally {
    fn note(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failures += 1;
            self.first_error.get_or_insert(error);
        }
    }

    fn plus(mut self, other: Self) -> Self {
        self.latencies.extend(other.latencies);
        self.responses.extend(other.responses);
        self.lateness.extend(other.lateness);
        self.failures += other.failures;
        self.first_error = self.first_error.or(other.first_error);
        self
    }
}

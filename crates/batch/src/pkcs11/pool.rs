//! A token's queue and threads. A worker only ever adds to the queue, so no token can stall it.

use super::module::{Module, Present};
use super::token::Token;
use super::{Error, lock, spawn};
use crate::batch::Batch;
use crate::operation::Output;
use cryptoki::slot::Limit;
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

/// Threads for a token, and so the most sessions that it is asked for.
const THREADS: u64 = 8;
/// Far fewer than the handshakes that can be suspended, so that other sites still get to.
const MOST_WAITING: usize = 1024;
/// No job joins a queue that would take longer than this. Its client would be gone, or about to
/// go, by its turn, and a busy token would then finish no handshake at all.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// A job that has waited this long is worth a line in the log.
const OVERDUE: Duration = Duration::from_secs(5);
/// The least time between two lines about one token.
const QUIET: Duration = Duration::from_secs(1);

static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

/// Shared by all keys of a token. When it is dropped the threads end, and the last of them closes
/// the sessions and wipes the PIN.
pub(super) struct Pool {
    line: Arc<Line>,
    token: Weak<Token>,
    threads: usize,
}

#[derive(Default)]
struct Line {
    waiting: Mutex<Waiting>,
    arrival: Condvar,
    last_report: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Waiting {
    jobs: VecDeque<Job>,
    /// A moving average of how long a job keeps a thread.
    job_time: Duration,
    is_closed: bool,
}

/// A token signs one message at a time, so this holds one.
type Job = Batch;

impl Pool {
    pub(super) fn of(module: &Arc<Module>, found: &Present) -> Result<Arc<Self>, Error> {
        let mut pools = lock(&POOLS);
        pools.retain(|pool| pool.strong_count() > 0);
        let is_it = |pool: &Arc<Self>| pool.token().is_ok_and(|token| token.is(module, found));
        if let Some(pool) = pools.iter().filter_map(Weak::upgrade).find(is_it) {
            return Ok(pool);
        }
        let token = Token::new(module.clone(), found);
        let threads = match found.info.max_session_count() {
            Limit::Max(sessions) => sessions.clamp(1, THREADS),
            _ => THREADS,
        } as usize;
        let pool = Arc::new(Self {
            line: Arc::default(),
            token: Arc::downgrade(&token),
            threads,
        });
        for _ in 0..threads {
            let (line, token) = (pool.line.clone(), token.clone());
            spawn(move || line.serve(&token))?;
        }
        pools.push(Arc::downgrade(&pool));
        Ok(pool)
    }

    /// Not for workers: whatever is done with it may block.
    pub(super) fn token(&self) -> Result<Arc<Token>, Error> {
        let ended = || Error::new("the token's threads have ended");
        self.token.upgrade().ok_or_else(ended)
    }

    /// Queues a job for the key called `name`.
    pub(super) fn submit(&self, name: &str, job: Job) {
        let mut waiting = lock(&self.line.waiting);
        let oldest = waiting.jobs.front();
        let is_behind = oldest.is_some_and(|oldest| oldest.since() + OVERDUE < job.since());
        let refused = waiting.push(job, self.threads);
        drop(waiting);
        self.line.arrival.notify_one();
        if let Some(job) = refused {
            self.line
                .fail(job, name, "too many handshakes wait for the token");
        } else if is_behind {
            self.line.report(name, "the token is hung or overloaded");
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.line.waiting).is_closed = true;
        self.line.arrival.notify_all();
    }
}

impl Waiting {
    /// Gives the job back if there is no room.
    fn push(&mut self, job: Job, threads: usize) -> Option<Job> {
        if self.is_full(threads) {
            self.jobs.retain(Job::is_wanted);
        }
        if self.is_full(threads) {
            return Some(job);
        }
        self.jobs.push_back(job);
        None
    }

    /// Each thread may always have one job waiting, so that even the slowest token is kept busy.
    fn is_full(&self, threads: usize) -> bool {
        let rounds = (self.jobs.len() / threads) as u32;
        self.jobs.len() == MOST_WAITING || self.job_time * rounds > LONGEST_WAIT
    }

    /// One call that hung must not count for long after it.
    fn note_job_time(&mut self, time: Duration) {
        self.job_time = (self.job_time * 7 + time.min(LONGEST_WAIT)) / 8;
    }
}

impl Line {
    fn serve(&self, token: &Token) {
        while let Some(job) = self.next() {
            let Ok(request) = job.operations()[0].request() else {
                continue;
            };
            let key = request.key.clone();
            let Some(in_token) = key.in_token().filter(|_| job.is_wanted()) else {
                continue;
            };
            let start = Instant::now();
            let result = in_token.sign(token, request);
            lock(&self.waiting).note_job_time(start.elapsed());
            match result {
                Ok(signature) => job.deliver(vec![Output::Signature(signature)], start),
                Err(error) => self.fail(job, in_token.name(), error),
            }
        }
    }

    fn next(&self) -> Option<Job> {
        let is_idle = |waiting: &mut Waiting| waiting.jobs.is_empty() && !waiting.is_closed;
        let waiting = self.arrival.wait_while(lock(&self.waiting), is_idle);
        let mut waiting = waiting.unwrap_or_else(PoisonError::into_inner);
        waiting.jobs.pop_front()
    }

    fn fail(&self, job: Job, name: &str, why: impl Display) {
        job.count_fault();
        self.report(name, format_args!("cannot sign: {why}"));
    }

    fn report(&self, name: &str, what: impl Display) {
        let mut last = lock(&self.last_report);
        if last.is_none_or(|last| last.elapsed() >= QUIET) {
            *last = Some(Instant::now());
            drop(last);
            tracing::error!("{name}: {what}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::Operation;
    use crate::{Algorithm, Counters, PrivateKey, ProviderId, Request, Scheme, batch};
    use tokio::sync::oneshot::error::TryRecvError::{Closed, Empty};

    #[test]
    fn a_full_queue_refuses_jobs_until_a_client_leaves() {
        let pool = Pool {
            line: Arc::default(),
            token: Weak::new(),
            threads: 1,
        };
        let request = Request {
            key: Arc::new(PrivateKey::generate(Algorithm::EcdsaP256).unwrap()),
            scheme: Scheme::EcdsaP256,
            message: Vec::new(),
        };
        let counters = Arc::new(Counters::default());
        let submit = || {
            let (job, answer) = batch::Job::new(Operation::Sign(request.clone()), Instant::now());
            pool.submit(
                "key",
                Batch::new(ProviderId::Pkcs11, counters.clone(), [job]),
            );
            answer
        };
        let mut answers: Vec<_> = (0..MOST_WAITING).map(|_| submit()).collect();
        assert!(
            answers
                .iter_mut()
                .all(|a| a.try_recv().err() == Some(Empty))
        );
        assert_eq!(submit().try_recv().err(), Some(Closed));
        answers.swap_remove(7);
        assert_eq!(submit().try_recv().err(), Some(Empty));
        assert_eq!(counters.faults(ProviderId::Pkcs11), 1);
    }
}

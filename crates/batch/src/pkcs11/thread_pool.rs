//! A token's queue and threads. A worker only ever adds to the queue, so no token can stall it.

use super::module::{Module, TokenSlot};
use super::token::Token;
use super::uri::Object;
use super::{Error, lock, spawn};
use crate::batch::Batch;
use crate::key::Pkcs11Key;
use crate::operation::OperationOutput;
use crate::{PrivateKey, SignRequest};
use cryptoki::slot::Limit;
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};
use zeroize::Zeroizing;

/// Threads for a token, and so the most sessions that it is asked for.
const THREADS: u64 = 8;
/// Far fewer than the handshakes that can be suspended, so that other sites still get to.
const MAX_WAITING: usize = 1024;
/// No job joins a queue that would take longer than this. Its client would be gone, or about to
/// go, by its turn, and a busy token would then finish no handshake at all.
const MAX_WAIT: Duration = Duration::from_secs(3);
/// A job that has waited this long is worth a line in the log.
const OVERDUE: Duration = Duration::from_secs(5);
/// The least time between two lines about one token.
const QUIET: Duration = Duration::from_secs(1);

static POOLS: Mutex<Vec<Weak<TokenThreadPool>>> = Mutex::new(Vec::new());

/// Shared by all keys of a token. When it is dropped the threads end, and the last of them closes
/// the sessions and wipes the PIN.
pub(super) struct TokenThreadPool {
    queue: Arc<TokenQueue>,
    token: Weak<Token>,
    threads: usize,
}

#[derive(Default)]
struct TokenQueue {
    waiting: Mutex<WaitingJobs>,
    arrival: Condvar,
    last_report: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct WaitingJobs {
    /// A token signs one message at a time, so each holds one.
    jobs: VecDeque<Batch>,
    /// A moving average of how long a job keeps a thread.
    job_time: Duration,
    is_closed: bool,
}

/// Where a key is.
#[derive(Clone)]
pub(super) struct KeyHandle {
    pub(super) pool: Arc<TokenThreadPool>,
    pub(super) object: Object,
}

impl KeyHandle {
    pub(super) fn of(key: &PrivateKey) -> Option<(&Pkcs11Key, &Self)> {
        let key = key.in_token()?;
        Some((key, key.handle.downcast_ref()?))
    }

    /// Blocks until the token has signed, and returns the signature only if it verifies.
    pub(super) fn sign(&self, token: &Token, request: &SignRequest) -> Result<Vec<u8>, Error> {
        let (scheme, message) = (request.scheme, &request.message);
        token.with(|connection| {
            let signature = Zeroizing::new(connection.sign(&self.object, scheme, message)?);
            if request.key.verifies(scheme, message, &signature) {
                return Ok(signature.to_vec());
            }
            // The handle may have come to mean another key.
            connection.forget(&self.object);
            Err(Error::new(
                "the token made a wrong signature, which was withheld",
            ))
        })
    }
}

impl TokenThreadPool {
    pub(super) fn of(module: &Arc<Module>, found: &TokenSlot) -> Result<Arc<Self>, Error> {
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
            queue: Arc::default(),
            token: Arc::downgrade(&token),
            threads,
        });
        for _ in 0..threads {
            let (queue, token) = (pool.queue.clone(), token.clone());
            spawn(move || queue.serve(&token))?;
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
    pub(super) fn submit(&self, name: &str, job: Batch) {
        let mut waiting = lock(&self.queue.waiting);
        let oldest = waiting.jobs.front();
        let is_behind = oldest.is_some_and(|oldest| oldest.since() + OVERDUE < job.since());
        let refused = waiting.push(job, self.threads);
        drop(waiting);
        self.queue.arrival.notify_one();
        if let Some(job) = refused {
            self.queue
                .fail(job, name, "too many handshakes wait for the token");
        } else if is_behind {
            self.queue.report(name, "the token is hung or overloaded");
        }
    }
}

impl Drop for TokenThreadPool {
    fn drop(&mut self) {
        lock(&self.queue.waiting).is_closed = true;
        self.queue.arrival.notify_all();
    }
}

impl WaitingJobs {
    /// Gives the job back if there is no room.
    fn push(&mut self, job: Batch, threads: usize) -> Option<Batch> {
        if self.is_full(threads) {
            self.jobs.retain(Batch::is_wanted);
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
        self.jobs.len() == MAX_WAITING || self.job_time * rounds > MAX_WAIT
    }

    /// One call that hung must not count for long after it.
    fn note_job_time(&mut self, time: Duration) {
        self.job_time = (self.job_time * 7 + time.min(MAX_WAIT)) / 8;
    }
}

impl TokenQueue {
    fn serve(&self, token: &Token) {
        while let Some(job) = self.next() {
            let Ok(request) = job.operations()[0].request() else {
                continue;
            };
            let key = request.key.clone();
            let Some((in_token, handle)) = KeyHandle::of(&key).filter(|_| job.is_wanted()) else {
                continue;
            };
            let start = Instant::now();
            let result = handle.sign(token, request);
            lock(&self.waiting).note_job_time(start.elapsed());
            match result {
                Ok(signature) => job.deliver(vec![OperationOutput::Signature(signature)], start),
                Err(error) => self.fail(job, &in_token.name, error),
            }
        }
    }

    fn next(&self) -> Option<Batch> {
        let is_idle = |waiting: &mut WaitingJobs| waiting.jobs.is_empty() && !waiting.is_closed;
        let waiting = self.arrival.wait_while(lock(&self.waiting), is_idle);
        let mut waiting = waiting.unwrap_or_else(PoisonError::into_inner);
        waiting.jobs.pop_front()
    }

    fn fail(&self, job: Batch, name: &str, why: impl Display) {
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
    use crate::{Algorithm, Counters, ProviderId, SigningScheme, batch};
    use tokio::sync::oneshot::error::TryRecvError::{Closed, Empty};

    #[test]
    fn a_full_queue_refuses_jobs_until_a_client_leaves() {
        let pool = TokenThreadPool {
            queue: Arc::default(),
            token: Weak::new(),
            threads: 1,
        };
        let request = SignRequest {
            key: Arc::new(PrivateKey::generate(Algorithm::EcdsaP256).unwrap()),
            scheme: SigningScheme::EcdsaP256,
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
        let mut answers: Vec<_> = (0..MAX_WAITING).map(|_| submit()).collect();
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

//! A worker's queue: it takes operations from suspended handshakes, and gives the scheduler's
//! batches to the providers.

use crate::batch::{Batch, Job};
use crate::operation::{Operation, OperationOutput};
use crate::provider::{BatchOutcome, Provider};
use crate::scheduler::{BatchScheduler, Batching, turn_length};
use crate::{Algorithm, Counters, Fault, Plan, PrivateKey, SignRequest, scalar};
use manyshake_os::fiber;
use manyshake_os::process::thread_cpu_time;
use manyshake_os::stream;
use manyshake_os::turn::yield_now;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::sync::oneshot::{self, error::TryRecvError};
use tokio::task::spawn_local;

/// A queue with this much work in it is full, however few jobs that is.
const MAX_BACKLOG: Duration = Duration::from_secs(1);

/// With this much, a job gains from going first.
const CROWDED_BACKLOG: Duration = Duration::from_millis(20);

thread_local! {
    static QUEUE: RefCell<Weak<Queue>> = const { RefCell::new(Weak::new()) };
}

/// Signs `request`. On a fiber, it may suspend that until the signature is there. If this thread
/// has a queue and the key [`Queue::needs_a_fiber`], it fails anywhere else.
pub fn sign(request: SignRequest) -> Result<Vec<u8>, Fault> {
    match submit(Operation::Sign(request)).wait() {
        Some(OperationOutput::Signature(signature)) => Ok(signature),
        _ => Err(Fault::Failed),
    }
}

/// Starts `operation`. A thread without a queue has `scalar` do it at once.
pub(crate) fn submit(operation: Operation) -> PendingOutput {
    match QUEUE.with_borrow(Weak::upgrade) {
        Some(queue) => PendingOutput::Awaited(queue.submit(operation)),
        None => PendingOutput::Ready(scalar::compute(&operation).ok()),
    }
}

/// Dropping it withdraws the job.
pub(crate) enum PendingOutput {
    Ready(Option<OperationOutput>),
    Awaited(oneshot::Receiver<OperationOutput>),
}

impl PendingOutput {
    /// Suspends the fiber, unless the output is there.
    pub(crate) fn wait(self) -> Option<OperationOutput> {
        match self {
            Self::Ready(output) => output,
            Self::Awaited(mut answer) => match answer.try_recv() {
                Err(TryRecvError::Empty) => fiber::wait(answer).ok()?.ok(),
                output => output.ok(),
            },
        }
    }
}

/// The queue of one thread.
pub struct Queue {
    /// A job goes to the first that offers to take it. What one gives back goes on to the others.
    providers: Vec<Box<dyn Provider>>,
    counters: Arc<Counters>,
    scheduler: RefCell<BatchScheduler<JobClass, Job>>,
    has_other_handshakes: Box<dyn Fn() -> bool>,
    arrival: Notify,
    limit: Cell<usize>,
    /// The CPU time that a long job has lately taken.
    job_time: Cell<Duration>,
    has_refused: Cell<bool>,
    is_urgent: Cell<bool>,
}

/// Jobs can share a batch if they agree in algorithm, and in their provider's position.
type JobClass = (usize, Algorithm);

impl Queue {
    /// Makes the queue that this thread's handshakes use. It does nothing until it is run.
    /// Unless the worker `has_other_handshakes` in flight, a short job is done at once.
    pub fn install(
        plan: &Plan,
        counters: Arc<Counters>,
        has_other_handshakes: impl Fn() -> bool + 'static,
    ) -> Rc<Self> {
        Self::with_providers(plan.providers(), counters, Box::new(has_other_handshakes))
    }

    fn with_providers(
        providers: Vec<Box<dyn Provider>>,
        counters: Arc<Counters>,
        has_other_handshakes: Box<dyn Fn() -> bool>,
    ) -> Rc<Self> {
        let queue = Rc::new(Self {
            providers,
            counters,
            scheduler: RefCell::new(BatchScheduler::new()),
            has_other_handshakes,
            arrival: Notify::new(),
            limit: Cell::new(usize::MAX),
            job_time: Cell::default(),
            has_refused: Cell::new(false),
            is_urgent: Cell::new(false),
        });
        QUEUE.set(Rc::downgrade(&queue));
        queue
    }

    /// Whether even a lone client waits for a signature with `key`.
    pub fn needs_a_fiber(key: &PrivateKey) -> bool {
        key.algorithm().is_rsa() || key.is_in_token()
    }

    /// Whether a short job that came on a fiber now would wait for others to share its batch.
    pub fn is_batching(&self) -> bool {
        (self.has_other_handshakes)() && fiber::has_room()
    }

    /// Sets how many long jobs may wait for the CPU.
    pub fn set_limit(&self, jobs: usize) {
        self.limit.set(jobs);
    }

    /// Whether a long job for the CPU would be refused.
    pub fn is_full(&self) -> bool {
        let jobs = match self.is_urgent.get() {
            true => self.scheduler.borrow().urgent_jobs(),
            false => self.scheduler.borrow().long_jobs(),
        };
        jobs >= self.limit.get() || self.time_for(jobs) >= MAX_BACKLOG
    }

    /// Runs `work`. If the queue is crowded and `is_urgent` says so, the long jobs that it brings go
    /// ahead of the others, and have a limit of their own.
    pub fn prioritizing<T>(&self, is_urgent: impl FnOnce() -> bool, work: impl FnOnce() -> T) -> T {
        let jobs = self.scheduler.borrow().long_jobs();
        let is_crowded = jobs >= self.limit.get() || self.time_for(jobs) >= CROWDED_BACKLOG;
        self.is_urgent.set(is_crowded && is_urgent());
        let result = work();
        self.is_urgent.set(false);
        result
    }

    fn time_for(&self, jobs: usize) -> Duration {
        (self.job_time.get()).saturating_mul(jobs.try_into().unwrap_or(u32::MAX))
    }

    /// Whether one has been since this was last asked.
    pub fn has_refused(&self) -> bool {
        self.has_refused.take()
    }

    /// Wipes what the providers have kept of the keys that they last signed with.
    pub fn forget_keys(&self) {
        self.providers
            .iter()
            .for_each(|provider| provider.forget_keys());
    }

    /// Does what arrives, for ever. `was_busy` tells whether the worker has done anything else
    /// since it was last asked.
    pub async fn run(self: Rc<Self>, mut was_busy: impl FnMut() -> bool) {
        loop {
            // This task is then behind all that are ready, and so finds the jobs of all of them.
            self.arrival.notified().await;
            self.run_short_jobs();
            let mut turn_ended = None;
            while self.scheduler.borrow().long_jobs() > 0 {
                let elsewhere_since = turn_ended.unwrap_or_else(Instant::now);
                was_busy();
                // Comes back once the sockets have been polled and the ready tasks have run.
                yield_now().await;
                // A batch wakes its handshakes, and so the worker is not idle after one.
                let mut worker_is_idle = !(self.run_short_jobs() | was_busy());
                let mut now = Instant::now();
                let deadline = now + turn_length(now - elsewhere_since);
                while now < deadline && self.run_long_batch(now, worker_is_idle) {
                    (now, worker_is_idle) = (Instant::now(), false);
                }
                turn_ended = Some(now);
            }
        }
    }

    fn submit(self: &Rc<Self>, operation: Operation) -> oneshot::Receiver<OperationOutput> {
        #[cfg(feature = "fault-injection")]
        crate::fault_injection::panic_if_asked("handshake", &operation);
        let (job, answer) = Job::new(operation, Instant::now());
        let may_wait = fiber::is_running() && self.is_batching();
        match self.offer(&job, 0) {
            Some((_, batching)) if batching.is_long && self.is_full() => self.has_refused.set(true),
            offer => self.place(job, offer, may_wait),
        }
        answer
    }

    /// The first provider from that position on that takes `job`, and how it wants it.
    fn offer(&self, job: &Job, first: usize) -> Option<(usize, Batching)> {
        let backlog = || self.scheduler.borrow().long_jobs();
        let mut providers = self.providers.iter().enumerate().skip(first);
        providers.find_map(|(position, provider)| Some((position, provider.offer(job, &backlog)?)))
    }

    /// A job that nobody takes is dropped, which fails its handshake.
    fn place(self: &Rc<Self>, job: Job, offer: Option<(usize, Batching)>, may_wait: bool) {
        let Some((position, batching)) = offer else {
            return;
        };
        if batching.is_long || (may_wait && batching != Batching::AT_ONCE) {
            let (class, since) = ((position, job.operation.algorithm()), job.since);
            match batching.is_long && self.is_urgent.get() {
                true => (self.scheduler.borrow_mut()).push_urgent(class, batching, job, since),
                false => (self.scheduler.borrow_mut()).push(class, batching, job, since),
            }
            self.arrival.notify_one();
        } else {
            self.dispatch(position, [job]);
        }
    }

    /// Returns whether there were any.
    fn run_short_jobs(self: &Rc<Self>) -> bool {
        let next = || self.scheduler.borrow_mut().next_short(Job::is_wanted);
        let run = |((position, _), jobs)| self.dispatch(position, jobs);
        std::iter::from_fn(next).map(run).count() > 0
    }

    /// Returns whether a batch was due.
    fn run_long_batch(self: &Rc<Self>, now: Instant, worker_is_idle: bool) -> bool {
        let due = (self.scheduler.borrow_mut()).next_long(now, worker_is_idle, Job::is_wanted);
        let Some(((position, _), jobs)) = due else {
            return false;
        };
        #[cfg(feature = "fault-injection")]
        crate::fault_injection::panic_if_asked("queue", &jobs[0].operation);
        // The task that makes the batched writes is behind this one.
        stream::batch::flush();
        // The clock is a system call, and matters only once jobs pile up.
        let began = (self.scheduler.borrow().long_jobs() > 0).then(thread_cpu_time);
        let count = jobs.len() as u32;
        self.dispatch(position, jobs);
        if let Some(began) = began {
            let latest = (thread_cpu_time() - began) / count;
            self.job_time.update(|mean| moving_average(mean, latest));
        }
        true
    }

    fn dispatch(self: &Rc<Self>, position: usize, jobs: impl IntoIterator<Item = Job>) {
        let provider = &self.providers[position];
        match provider.run(Batch::new(provider.id(), self.counters.clone(), jobs)) {
            BatchOutcome::Taken => {}
            BatchOutcome::GivenBack(batch) => self.pass_on(position, batch),
            BatchOutcome::Pending(work) => {
                let queue = self.clone();
                spawn_local(async move {
                    if let Err(batch) = work.await {
                        queue.pass_on(position, batch);
                    }
                });
            }
        }
    }

    /// Long jobs go through the scheduler, so that many do not keep the worker from its sockets.
    fn pass_on(self: &Rc<Self>, position: usize, batch: Batch) {
        for job in batch.into_jobs() {
            let offer = self.offer(&job, position + 1);
            self.place(job, offer, false);
        }
    }
}

/// A virtual machine's pauses count as CPU time, and can last for a hundred signatures. So one
/// sample may do no more than double the mean, or the queue would be taken for full.
fn moving_average(mean: Duration, latest: Duration) -> Duration {
    const ALWAYS_CREDIBLE: Duration = Duration::from_millis(2);
    (mean * 7 + latest.min(ALWAYS_CREDIBLE.max(mean * 9))) / 8
}

#[cfg(test)]
mod tests;

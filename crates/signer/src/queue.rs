//! A worker's signing queue: it takes requests from suspended handshakes, and gives the
//! scheduler's batches to the providers.

mod offload;

use crate::provider::Provider;
use crate::route::Way;
use crate::scheduler::{Scheduler, turn_length};
use crate::{Algorithm, Counters, Fault, Plan, PrivateKey, ProviderId, Request, scalar};
use manyshake_os::fiber;
use manyshake_os::process::thread_cpu_time;
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;

/// A queue with this much work in it is full, however few jobs that is.
const LONGEST_BACKLOG: Duration = Duration::from_secs(1);

thread_local! {
    static QUEUE: RefCell<Weak<Queue>> = const { RefCell::new(Weak::new()) };
}

/// Signs `request`. If its key [`Queue::takes`] and this thread has a queue, the call must be on a
/// fiber, which is suspended until the signature is there. A key in a token needs that queue.
pub fn sign(request: Request) -> Result<Vec<u8>, Fault> {
    let Some(queue) = QUEUE.with_borrow(Weak::upgrade) else {
        return scalar::sign(&request);
    };
    #[cfg(feature = "fault-injection")]
    panic_if_asked("handshake", &request);
    let key = request.key.clone();
    let answer = match key.in_token() {
        Some(key) => key.submit(request, queue.counters.clone()),
        None if Queue::takes(&key) && queue.is_full() => {
            queue.has_refused.set(true);
            return Err(Fault::Failed);
        }
        None if Queue::takes(&key) => queue.push(request),
        None => return queue.sign_on_scalar(&request),
    };
    let signature = fiber::wait(answer).ok().and_then(Result::ok);
    signature.ok_or(Fault::Failed)
}

/// The signing queue of one thread.
pub struct Queue {
    plan: Arc<Plan>,
    counters: Arc<Counters>,
    scheduler: RefCell<Scheduler<Class, Job>>,
    providers: RefCell<[Option<Box<dyn Provider>>; ProviderId::ALL.len()]>,
    outbox: RefCell<offload::Outbox>,
    arrival: Notify,
    limit: Cell<usize>,
    /// The CPU time that a job has lately taken.
    job_time: Cell<Duration>,
    has_refused: Cell<bool>,
}

/// Jobs can share a batch if they agree in algorithm and in the size of a full batch.
type Class = (Algorithm, usize);
/// Dropping it tells the handshake that there will be no signature.
type Reply = oneshot::Sender<Vec<u8>>;
type Job = (Request, Reply);

impl Queue {
    /// Makes the queue that [`sign`] uses on this thread. It does nothing until it is run.
    pub fn install(plan: Arc<Plan>, counters: Arc<Counters>) -> Rc<Self> {
        let queue = Rc::new(Self {
            providers: RefCell::new(ProviderId::ALL.map(|id| plan.open(id))),
            plan,
            counters,
            scheduler: RefCell::new(Scheduler::new()),
            outbox: RefCell::default(),
            arrival: Notify::new(),
            limit: Cell::new(usize::MAX),
            job_time: Cell::default(),
            has_refused: Cell::new(false),
        });
        QUEUE.set(Rc::downgrade(&queue));
        queue
    }

    /// Whether signatures with `key` wait in a queue. The others are too quick to gain from it.
    pub fn takes(key: &PrivateKey) -> bool {
        key.algorithm().is_rsa() || key.in_token().is_some()
    }

    /// Sets how many jobs may wait for the CPU.
    pub fn set_limit(&self, jobs: usize) {
        self.limit.set(jobs);
    }

    /// Whether [`sign`] would refuse a job for the CPU.
    pub fn is_full(&self) -> bool {
        let jobs = self.scheduler.borrow().len();
        let backlog = self
            .job_time
            .get()
            .saturating_mul(jobs.try_into().unwrap_or(u32::MAX));
        jobs >= self.limit.get() || backlog >= LONGEST_BACKLOG
    }

    /// Whether [`sign`] has done so since this was last asked.
    pub fn has_refused(&self) -> bool {
        self.has_refused.take()
    }

    /// Wipes what the providers have kept of the keys that they last signed with.
    pub fn forget_keys(&self) {
        self.providers
            .replace(ProviderId::ALL.map(|id| self.plan.open(id)));
    }

    /// Signs what arrives, for ever. `was_busy` tells whether the worker has done anything else
    /// since it was last asked.
    pub async fn run(self: Rc<Self>, mut was_busy: impl FnMut() -> bool) {
        loop {
            self.arrival.notified().await;
            let mut turn_ended = Instant::now();
            while !(self.scheduler.borrow().is_empty() && self.outbox.borrow().is_empty()) {
                was_busy();
                // Comes back once the sockets have been polled and the ready tasks have run.
                yield_now().await;
                self.send_to_gpus();
                let mut worker_is_idle = !was_busy();
                let mut now = Instant::now();
                let deadline = now + turn_length(now - turn_ended);
                while now < deadline && self.sign_next_batch(now, worker_is_idle) {
                    // That batch has woken its handshakes.
                    (now, worker_is_idle) = (Instant::now(), false);
                }
                turn_ended = now;
            }
        }
    }

    fn push(&self, request: Request) -> oneshot::Receiver<Vec<u8>> {
        let (reply, answer) = oneshot::channel();
        let now = Instant::now();
        if let Some(job) = self.offer_to_gpu((request, reply), now) {
            self.schedule(job, now);
        }
        self.arrival.notify_one();
        answer
    }

    /// Puts a job in line for the CPU.
    fn schedule(&self, job: Job, now: Instant) {
        let key = &job.0.key;
        let route = self.plan.route(key);
        let full_batch = route.map_or(1, |route| route.fastest.batch());
        let class = (key.algorithm(), full_batch);
        self.scheduler
            .borrow_mut()
            .push(class, full_batch, job, now);
    }

    /// Returns whether a batch was due.
    fn sign_next_batch(&self, now: Instant, worker_is_idle: bool) -> bool {
        let wanted = |(_, reply): &Job| !reply.is_closed();
        let due = self
            .scheduler
            .borrow_mut()
            .next_batch(now, worker_is_idle, wanted);
        let Some(((algorithm, _), jobs, waited)) = due else {
            return false;
        };
        let (batch, replies): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        #[cfg(feature = "fault-injection")]
        panic_if_asked("queue", &batch[0]);
        self.drop_providers_out_of_service();
        // Asked again, since the provider may have gone out of service while the jobs waited.
        let route = self.plan.route(&batch[0].key);
        let path = route.and_then(|route| route.way(batch.len()));
        let id = path.map_or(ProviderId::Scalar, |_| ProviderId::Simd);
        self.counters.add_queue_time(id, waited);
        // The clock is a system call, and matters only once jobs pile up.
        let began = (!self.scheduler.borrow().is_empty()).then(thread_cpu_time);
        let signed = match &mut self.providers.borrow_mut()[id as usize] {
            Some(provider) => provider.sign(&batch),
            None => Err(Fault::Failed),
        };
        if let Some(began) = began {
            let latest = (thread_cpu_time() - began) / batch.len() as u32;
            self.job_time.update(|earlier| (earlier * 7 + latest) / 8);
        }
        match signed.and_then(|unchecked| unchecked.release(id, &batch)) {
            Ok(signatures) => {
                self.counters.add_batch(id, algorithm, batch.len());
                deliver(replies, signatures);
            }
            Err(fault) => self.fall_back(path, fault, &batch, replies),
        }
        true
    }

    fn fall_back(&self, way: Way, fault: Fault, batch: &[Request], replies: Vec<Reply>) {
        let Some(path) = way else {
            return self.counters.add_fault(ProviderId::Scalar);
        };
        self.counters.add_fault(ProviderId::Simd);
        let why = format!("on its {} path, {fault}", path.name());
        self.plan.take_out_of_service(ProviderId::Simd, why);
        self.drop_providers_out_of_service();
        for (request, reply) in batch.iter().zip(replies) {
            if let Ok(signature) = self.sign_on_scalar(request) {
                let _ = reply.send(signature);
            }
        }
    }

    /// That wipes their copies of the keys, whichever worker saw the fault.
    fn drop_providers_out_of_service(&self) {
        for id in ProviderId::ALL {
            if !self.plan.is_in_service(id) {
                self.providers.borrow_mut()[id as usize] = None;
            }
        }
    }

    fn sign_on_scalar(&self, request: &Request) -> Result<Vec<u8>, Fault> {
        let result = scalar::sign(request);
        match result {
            Ok(_) => self
                .counters
                .add_batch(ProviderId::Scalar, request.key.algorithm(), 1),
            Err(_) => self.counters.add_fault(ProviderId::Scalar),
        }
        result
    }
}

/// For tests of what a panic takes with it. Only RSA keys set it off.
#[cfg(feature = "fault-injection")]
fn panic_if_asked(place: &str, request: &Request) {
    let is_asked = || std::env::var_os("MANYSHAKE_PANIC_IN").is_some_and(|asked| asked == place);
    assert!(
        !(request.key.algorithm().is_rsa() && is_asked()),
        "on purpose"
    );
}

fn deliver(replies: Vec<Reply>, signatures: Vec<Vec<u8>>) {
    for (reply, signature) in replies.into_iter().zip(signatures) {
        let _ = reply.send(signature);
    }
}

#[cfg(test)]
mod tests;

//! The jobs that a worker sends to a GPU. They wait only until its next turn, since gathering is
//! the job of the GPU's thread, and come back to the CPU if anything goes wrong.

use super::{Job, Queue, deliver};
use crate::gpu::{self, Gpu};
use crate::plan::Use;
use crate::{Algorithm, PrivateKey, ProviderId};
use manyshake_gpu::{LARGEST_PARCEL, Offload};
use std::rc::Rc;
use std::time::Instant;
use tokio::task::spawn_local;

#[derive(Default)]
pub(super) struct Outbox {
    offload: Offload,
    /// Each with the time that it came.
    jobs: Vec<(Instant, Job)>,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

impl Queue {
    /// Gives the job back if it is not for a GPU.
    pub(super) fn offer_to_gpu(&self, job: Job, now: Instant) -> Option<Job> {
        if !self.prefers_gpu(&job.0.key, now) {
            return Some(job);
        }
        self.outbox.borrow_mut().jobs.push((now, job));
        None
    }

    fn prefers_gpu(&self, key: &PrivateKey, now: Instant) -> bool {
        let gpus = &self.plan.gpus;
        match gpus.use_for(key) {
            None => false,
            Some(Use::Alone) => true,
            Some(Use::WhenSooner(cost)) => gpu::nearest(&gpus.all, key).is_some_and(|(_, gpu)| {
                let queued = self.scheduler.borrow().len();
                self.outbox
                    .borrow_mut()
                    .offload
                    .prefers_gpu(now, cost, queued, gpu)
            }),
        }
    }

    /// Empties the outbox, in parcels of one algorithm.
    pub(super) fn send_to_gpus(self: &Rc<Self>) {
        let mut jobs = std::mem::take(&mut self.outbox.borrow_mut().jobs);
        jobs.retain(|(_, (_, reply))| !reply.is_closed());
        let algorithm_of = |(_, (request, _)): &(Instant, Job)| request.key.algorithm();
        while let Some((_, (first, _))) = jobs.first() {
            let (algorithm, gpu) = (
                first.key.algorithm(),
                gpu::nearest(&self.plan.gpus.all, &first.key),
            );
            let alike = jobs.extract_if(.., |job| algorithm_of(job) == algorithm);
            let (arrivals, parcel): (_, Vec<_>) = alike.take(LARGEST_PARCEL).unzip();
            match gpu {
                Some((gpu, _)) => self.send(gpu.clone(), algorithm, parcel, arrivals),
                None => self.take_back(parcel),
            }
        }
    }

    fn send(
        self: &Rc<Self>,
        gpu: Gpu,
        algorithm: Algorithm,
        parcel: Vec<Job>,
        arrivals: Vec<Instant>,
    ) {
        const ID: ProviderId = ProviderId::Gpu;
        let (requests, replies): (Vec<_>, Vec<_>) = parcel.into_iter().unzip();
        let (queue, signing) = (self.clone(), gpu.sign(&requests));
        spawn_local(async move {
            let checked = signing
                .await
                .and_then(|(unchecked, share)| Ok((unchecked.release(ID, &requests)?, share)));
            match checked {
                Ok((signatures, share)) => {
                    let waited = arrivals.iter().map(|&came| share.started - came).sum();
                    queue.counters.add_queue_time(ID, waited);
                    queue.counters.add_signatures(ID, algorithm, requests.len());
                    if let Some(size) = share.batch_size {
                        queue.counters.count_batch(ID, algorithm, size);
                    }
                    deliver(replies, signatures);
                }
                Err(fault) => {
                    queue.counters.add_fault(ID);
                    gpu.report(fault);
                    queue.take_back(requests.into_iter().zip(replies));
                }
            }
        });
    }

    /// Through the scheduler, so that a large batch does not keep the worker from its sockets.
    fn take_back(&self, jobs: impl IntoIterator<Item = Job>) {
        let now = Instant::now();
        jobs.into_iter().for_each(|job| self.schedule(job, now));
        self.arrival.notify_one();
    }
}

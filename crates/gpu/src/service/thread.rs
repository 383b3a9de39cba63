//! One GPU's thread: it opens and tests the GPU, runs batches, and starts over after a fault.

use super::{BatchInfo, Completion, ServiceState, Submission};
use crate::scheduler::{CostCurves, GpuScheduler};
use crate::{Error, GpuEngine, RsaJob, STREAMS, TestVector, numa};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The pause after a fault doubles from the first of these to the second.
const BACKOFF: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

impl ServiceState {
    /// The thread's life, which ends when the service is dropped.
    pub(super) fn supervise(
        &self,
        vectors: &[TestVector],
        submissions: &mpsc::Receiver<Option<Submission>>,
        report: mpsc::Sender<Result<(), Error>>,
    ) {
        self.device.numa_node.inspect(|&node| numa::move_to(node));
        let (mut report, mut backoff) = (Some(report), BACKOFF[0]);
        loop {
            // The engine is dropped only once all have been told, for that lasts as long as a hang.
            let (since, mut engine) = (Instant::now(), GpuEngine::open(&self.device));
            let opened = engine.as_mut().map_err(|why| *why);
            let tested = opened.and_then(|engine| Ok((self.calibrate(engine, vectors)?, engine)));
            let outcome = tested.as_ref().map(drop).map_err(|why| *why);
            self.in_service.store(outcome.is_ok(), Relaxed);
            match (report.take(), outcome) {
                (Some(report), _) => _ = report.send(outcome),
                (None, Ok(())) => tracing::warn!("{} is back in service", self.device),
                (None, Err(why)) => tracing::warn!(
                    "{} stays out of service: {why}; if that lasts, restart the server",
                    self.device
                ),
            }
            if let Ok((curves, engine)) = tested {
                let Err(why) = self.serve(engine, curves, submissions) else {
                    return;
                };
                self.take_out_of_service(why);
                submissions.try_iter().for_each(drop);
            }
            drop(engine);
            if since.elapsed() > BACKOFF[1] {
                backoff = BACKOFF[0];
            }
            if !refuse_until(Instant::now() + backoff, submissions) {
                return;
            }
            backoff = BACKOFF[1].min(2 * backoff);
        }
    }

    /// Self-tests the GPU, and times it if that has not been done.
    fn calibrate(
        &self,
        engine: &mut GpuEngine,
        vectors: &[TestVector],
    ) -> Result<&CostCurves, Error> {
        vectors
            .iter()
            .try_for_each(|vector| vector.self_test(engine))?;
        if let Some(curves) = self.curves.get() {
            return Ok(curves);
        }
        let mut curves = CostCurves::default();
        for vector in vectors {
            let (size, curve) = (vector.operation.key.size(), vector.measure(engine)?);
            tracing::debug!("{}: {size:?}: {curve:.1?}", self.device);
            curves[size as usize] = Some(curve);
        }
        Ok(self.curves.get_or_init(|| curves))
    }

    /// Signs until there is a fault, or until the service is dropped.
    fn serve(
        &self,
        engine: &mut GpuEngine,
        curves: &CostCurves,
        submissions: &mpsc::Receiver<Option<Submission>>,
    ) -> Result<(), Error> {
        let mut scheduler = GpuScheduler::new(curves, Instant::now());
        let mut replies: [Vec<(Completion, BatchInfo)>; STREAMS] = Default::default();
        while self.in_service.load(Relaxed) {
            // A busy thread sleeps by the clock, so that workers need not wake it.
            let first = match scheduler.next_poll(Instant::now()) {
                Some(time) => {
                    std::thread::sleep(time - Instant::now());
                    None
                }
                None => match submissions.recv() {
                    Ok(submission) => submission,
                    Err(mpsc::RecvError) => return Ok(()),
                },
            };
            let now = Instant::now();
            for submission in first.into_iter().chain(submissions.try_iter().flatten()) {
                scheduler.push(
                    submission.operations[0].key.size(),
                    submission.reply.jobs,
                    submission,
                    now,
                );
            }
            for (stream, replies) in replies.iter_mut().enumerate() {
                if let Some(signed) = engine.collect(stream)? {
                    scheduler.finish(stream);
                    answer(replies.drain(..), signed);
                }
            }
            if scheduler.has_hung(now) {
                return Err(Error::Hang);
            }
            while let Some(launch) = scheduler.next_launch(Instant::now()) {
                let (mut batch, started) = (Vec::new(), Instant::now());
                let is_wanted = |submission: &Submission| !submission.reply.sender.is_closed();
                for Submission { operations, reply } in
                    launch.submissions.into_iter().filter(is_wanted)
                {
                    batch.extend(operations);
                    replies[launch.stream].push((
                        reply,
                        BatchInfo {
                            started,
                            batch_size: None,
                        },
                    ));
                }
                if let Some((_, info)) = replies[launch.stream].first_mut() {
                    info.batch_size = Some(batch.len());
                }
                match batch.is_empty() {
                    true => scheduler.finish(launch.stream),
                    false => engine.launch(launch.stream, launch.variant, batch)?,
                }
            }
        }
        Err(Error::OutOfService)
    }

    pub(super) fn take_out_of_service(&self, why: Error) {
        if self.in_service.swap(false, Relaxed) {
            let device = &self.device;
            tracing::error!("{device} is out of service until it passes a self-test: {why}");
        }
    }
}

fn answer(replies: impl Iterator<Item = (Completion, BatchInfo)>, signed: Vec<RsaJob>) {
    let mut signed = signed.into_iter();
    for (Completion { jobs, sender, .. }, info) in replies {
        let _ = sender.send((signed.by_ref().take(jobs).collect(), info));
    }
}

/// Drops whatever arrives. Returns whether the service still exists.
fn refuse_until(end: Instant, submissions: &mpsc::Receiver<Option<Submission>>) -> bool {
    loop {
        if let Err(error) = submissions.recv_timeout(end - Instant::now()) {
            return error == RecvTimeoutError::Timeout;
        }
    }
}

//! One GPU's thread: it opens and tests the GPU, runs batches, and starts over after a fault.

use super::{Parcel, Reply, Share, Shared};
use crate::dispatch::{Curves, Dispatcher};
use crate::{Engine, Error, Operation, Probe, STREAMS, numa};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The rest after a fault doubles from the first of these to the second.
const REST: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

impl Shared {
    /// The thread's life, which ends when the service is dropped.
    pub(super) fn supervise(
        &self,
        probes: &[Probe],
        parcels: &mpsc::Receiver<Option<Parcel>>,
        report: mpsc::Sender<Result<(), Error>>,
    ) {
        self.device.numa_node.inspect(|&node| numa::move_to(node));
        let (mut report, mut rest) = (Some(report), REST[0]);
        loop {
            // The engine is dropped only once all have been told, for that lasts as long as a hang.
            let (since, mut engine) = (Instant::now(), Engine::open(&self.device));
            let opened = engine.as_mut().map_err(|why| *why);
            let tested = opened.and_then(|engine| Ok((self.survey(engine, probes)?, engine)));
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
                let Err(why) = self.serve(engine, curves, parcels) else {
                    return;
                };
                self.take_out_of_service(why);
                parcels.try_iter().for_each(drop);
            }
            drop(engine);
            if since.elapsed() > REST[1] {
                rest = REST[0];
            }
            if !refuse_until(Instant::now() + rest, parcels) {
                return;
            }
            rest = REST[1].min(2 * rest);
        }
    }

    /// Self-tests the GPU, and times it if that has not been done.
    fn survey(&self, engine: &mut Engine, probes: &[Probe]) -> Result<&Curves, Error> {
        probes
            .iter()
            .try_for_each(|probe| probe.self_test(engine))?;
        if let Some(curves) = self.curves.get() {
            return Ok(curves);
        }
        let mut curves = Curves::default();
        for probe in probes {
            curves[probe.operation.key.size() as usize] = Some(probe.measure(engine)?);
        }
        Ok(self.curves.get_or_init(|| curves))
    }

    /// Signs until there is a fault, or until the service is dropped.
    fn serve(
        &self,
        engine: &mut Engine,
        curves: &Curves,
        parcels: &mpsc::Receiver<Option<Parcel>>,
    ) -> Result<(), Error> {
        let mut dispatcher = Dispatcher::new(curves, Instant::now());
        let mut replies: [Vec<(Reply, Share)>; STREAMS] = Default::default();
        while self.in_service.load(Relaxed) {
            // A busy thread sleeps by the clock, so that workers need not wake it.
            let first = match dispatcher.next_look(Instant::now()) {
                Some(time) => {
                    std::thread::sleep(time - Instant::now());
                    None
                }
                None => match parcels.recv() {
                    Ok(parcel) => parcel,
                    Err(mpsc::RecvError) => return Ok(()),
                },
            };
            let now = Instant::now();
            for parcel in first.into_iter().chain(parcels.try_iter().flatten()) {
                dispatcher.push(
                    parcel.operations[0].key.size(),
                    parcel.reply.jobs,
                    parcel,
                    now,
                );
            }
            for (stream, replies) in replies.iter_mut().enumerate() {
                if let Some(signed) = engine.collect(stream)? {
                    dispatcher.finish(stream);
                    answer(replies.drain(..), signed);
                }
            }
            if dispatcher.has_hung(now) {
                return Err(Error::Hang);
            }
            while let Some(launch) = dispatcher.next_launch(Instant::now()) {
                let (mut batch, started) = (Vec::new(), Instant::now());
                let is_wanted = |parcel: &Parcel| !parcel.reply.sender.is_closed();
                for Parcel { operations, reply } in launch.parcels.into_iter().filter(is_wanted) {
                    batch.extend(operations);
                    replies[launch.stream].push((
                        reply,
                        Share {
                            started,
                            batch_size: None,
                        },
                    ));
                }
                if let Some((_, share)) = replies[launch.stream].first_mut() {
                    share.batch_size = Some(batch.len());
                }
                match batch.is_empty() {
                    true => dispatcher.finish(launch.stream),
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

fn answer(replies: impl Iterator<Item = (Reply, Share)>, signed: Vec<Operation>) {
    let mut signed = signed.into_iter();
    for (Reply { jobs, sender, .. }, share) in replies {
        let _ = sender.send((signed.by_ref().take(jobs).collect(), share));
    }
}

/// Drops whatever arrives. Returns whether the service still exists.
fn refuse_until(end: Instant, parcels: &mpsc::Receiver<Option<Parcel>>) -> bool {
    loop {
        if let Err(error) = parcels.recv_timeout(end - Instant::now()) {
            return error == RecvTimeoutError::Timeout;
        }
    }
}

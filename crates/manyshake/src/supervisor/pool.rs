//! The workers' threads, as the main thread sees them.

use crate::event_loop::{self, Update, WorkerSetup};
use crate::listeners::Listeners;
use crate::snapshot::Snapshot;
use anyhow::{Context, Result, anyhow};
use manyshake_config::Config;
use manyshake_config::listeners::ListenerKind;
use manyshake_metrics::admin;
use manyshake_metrics::{Metrics, WorkerId};
use manyshake_net::{ConnectionLimits, Phase};
use manyshake_os::process;
use manyshake_quic::Endpoint;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use tokio::sync::{Semaphore, mpsc};

pub struct WorkerPool {
    updates: Vec<mpsc::UnboundedSender<Update>>,
    /// One for each worker.
    pub metrics: Arc<[Arc<Metrics>]>,
    pub quic: Arc<Endpoint>,
    pub limits: Arc<ConnectionLimits>,
}

/// How each worker has ended.
pub struct WorkerExits(mpsc::UnboundedReceiver<Result<()>>);

impl WorkerPool {
    /// The workers have no sockets until their first update.
    pub fn start(config: &Config, snapshot: &Arc<Snapshot>) -> Result<(Self, WorkerExits)> {
        let descriptors = Arc::new(Semaphore::new(connections_by_descriptors(config)?));
        let limits = Arc::new(ConnectionLimits::new(crate::allocator::HEAP));
        let count = config.workers.0;
        let each = (0..count).map(|number| Arc::new(Metrics::new(WorkerId { number, count })));
        let metrics: Arc<[Arc<Metrics>]> = each.collect();
        let (report, ends) = mpsc::unbounded_channel();
        let mut senders = Vec::new();
        let host_key = crate::load::quic::host_key(snapshot.serves_http3());
        let (quic, endpoints) = Endpoint::new(config.workers.0.try_into()?, host_key);
        for (number, (metrics, quic)) in metrics.iter().zip(endpoints).enumerate() {
            let (sender, updates) = mpsc::unbounded_channel();
            let setup = WorkerSetup {
                snapshot: snapshot.clone(),
                metrics: metrics.clone(),
                limits: limits.clone(),
                descriptors: descriptors.clone(),
                updates,
                quic,
            };
            start_worker(number, setup, report.clone())?;
            senders.push(sender);
        }
        let updates = senders;
        Ok((
            Self {
                updates,
                quic,
                metrics,
                limits,
            },
            WorkerExits(ends),
        ))
    }

    /// Returns once every worker has put it in force, or ended.
    pub async fn update(&self, snapshot: &Arc<Snapshot>, listeners: &Listeners, phase: Phase) {
        let (ack, mut acks) = mpsc::channel(1);
        for (number, updates) in self.updates.iter().enumerate() {
            let _ = updates.send(Update {
                snapshot: snapshot.clone(),
                sockets: listeners.of_worker(number, self.updates.len()),
                phase,
                _ack: ack.clone(),
            });
        }
        drop(ack);
        acks.recv().await;
    }

    pub fn open_connections(&self) -> u64 {
        let each = self.metrics.iter().map(|worker| worker.open_connections());
        each.sum()
    }
}

impl WorkerExits {
    /// Ready when all have ended, or one has failed.
    pub async fn all(&mut self) -> Result<()> {
        while let Some(result) = self.0.recv().await {
            result?;
        }
        Ok(())
    }
}

/// A connection takes two descriptors, and the process needs some for itself.
fn connections_by_descriptors(config: &Config) -> Result<usize> {
    const STDIO: usize = 3;
    const FOR_A_RUNTIME: usize = 4;
    const FOR_SPLICING: usize = 2;
    /// For the files that a reload reads.
    const FOR_A_RELOAD: usize = 2;
    let limit = process::raise_descriptor_limit().context("cannot read the descriptor limit")?;
    let free = limit.saturating_sub(process::descriptors_beyond_stdio());
    // Each listening socket may hold one accepted connection that waits for room, and a worker has
    // a descriptor of its own for each UDP socket.
    let for_tls = (config.listeners.iter()).filter(|it| it.kind == ListenerKind::Tls);
    let for_a_worker = FOR_A_RUNTIME + FOR_SPLICING + config.listeners.len() + for_tls.count();
    let for_admin = config.admin.map_or(0, |_| admin::MOST_CONNECTIONS);
    // Its runtime, the lock, a socket and a file.
    let for_acme = config.acme.as_ref().map_or(0, |_| FOR_A_RUNTIME + 3);
    let own = STDIO + for_acme + FOR_A_RELOAD + for_admin + config.workers.0 * for_a_worker;
    let free = usize::try_from(free).unwrap_or(usize::MAX);
    Ok((free.saturating_sub(own) / 2).clamp(1, Semaphore::MAX_PERMITS))
}

fn start_worker(
    number: usize,
    setup: WorkerSetup,
    report: mpsc::UnboundedSender<Result<()>>,
) -> Result<()> {
    let work = move || {
        let result = catch_unwind(AssertUnwindSafe(|| {
            event_loop::run(setup).map_err(anyhow::Error::new)
        }));
        let result = result.unwrap_or_else(|_| Err(anyhow!("it panicked")));
        let _ = report.send(result.with_context(|| format!("worker {number} failed")));
    };
    let thread = std::thread::Builder::new().name(format!("worker-{number}"));
    thread
        .spawn(work)
        .map(drop)
        .context("cannot start a worker")
}

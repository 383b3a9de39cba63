//! One worker's thread, with its own runtime, listening sockets and signing queue.

mod tcp;
mod udp;

use crate::listeners::{ListenerSocket, Role};
use crate::snapshot::Snapshot;
use crate::trim::{MemoryTrimmer, TICK};
use crate::worker::Worker;
use manyshake_config::listeners::ListenerKind;
use manyshake_metrics::Metrics;
use manyshake_net::{ConnectionLimits, ListenerId, Phase};
use manyshake_os::stream::batch;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tcp::TcpAcceptors;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::sleep;
use udp::QuicAcceptors;

/// How often a worker that winds down looks whether its last connection has closed.
const DRAIN_CHECKS: Duration = Duration::from_millis(20);

/// What the supervisor wants of a worker from now on.
pub struct Update {
    pub snapshot: Arc<Snapshot>,
    pub sockets: Vec<ListenerSocket>,
    pub phase: Phase,
    /// Dropped once the update is in force.
    pub _ack: mpsc::Sender<()>,
}

/// What a worker's thread starts with.
pub struct WorkerSetup {
    pub snapshot: Arc<Snapshot>,
    pub metrics: Arc<Metrics>,
    pub limits: Arc<ConnectionLimits>,
    /// A permit for each TCP connection that the process has descriptors for.
    pub descriptors: Arc<Semaphore>,
    pub updates: mpsc::UnboundedReceiver<Update>,
    pub quic: manyshake_quic::WorkerEndpoint,
}

pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())
}

/// Serves until told to stop.
pub fn run(setup: WorkerSetup) -> io::Result<()> {
    crate::allocator::ALLOCATOR.adopt_thread();
    let worker = Rc::new(Worker::new(setup.snapshot, setup.metrics, setup.limits));
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let tcp = TcpAcceptors::new(worker.clone(), setup.descriptors);
        let quic = QuicAcceptors::new(worker.clone(), setup.quic);
        serve(&worker, setup.updates, tcp, quic).await
    });
    // Dropping it would wait for every thread that waits for a disk.
    runtime.shutdown_background();
    // Only now, since the requests that were cut off have lines too.
    worker.log_writer().inspect(|writer| writer.flush());
    result
}

async fn serve(
    worker: &Rc<Worker>,
    mut updates: mpsc::UnboundedReceiver<Update>,
    mut tcp: TcpAcceptors,
    mut quic: QuicAcceptors,
) -> io::Result<()> {
    let mut sweeper = spawn_local(sweep(worker.clone()));
    let own = worker.clone();
    let mut signer = spawn_local(async move {
        let signing = pin!(own.queue.clone().run(|| own.take_busy()));
        own.behind_requests(signing).await
    });
    let own = worker.clone();
    let mut gate = spawn_local(async move { own.run_handshake_gate().await });
    let own = worker.clone();
    let mut shedder = spawn_local(async move { own.shed().await });
    let own = worker.clone();
    spawn_local(async move { own.coalescer.run().await });
    let mut writer = spawn_local(batch::run());
    let is_running = || match worker.phase() {
        Phase::Serving => true,
        Phase::Draining | Phase::HandedOver => worker.has_connections(),
        Phase::Stopping => false,
    };
    while is_running() {
        tokio::select! {
            update = updates.recv() => {
                let Some(update) = update else { break };
                worker.reload(update.snapshot);
                if update.phase == Phase::Serving {
                    worker.http.set_https_ports(update.sockets.iter().filter_map(https_port));
                }
                let is_udp = |socket: &ListenerSocket| matches!(socket.role, Role::Quic(_));
                let (udp, others) = update.sockets.into_iter().partition(is_udp);
                quic.update(udp, update.phase)?;
                tcp.update(others, update.phase).await?;
                worker.set_phase(update.phase);
            }
            () = sleep(DRAIN_CHECKS), if worker.phase() != Phase::Serving => {}
            error = tcp.failure() => return Err(error),
            _ = &mut signer => return Err(io::Error::other("it stopped signing")),
            _ = &mut gate => return Err(io::Error::other("it stopped shaking hands")),
            _ = &mut writer => return Err(io::Error::other("it stopped writing")),
            _ = &mut shedder => return Err(io::Error::other("it stopped shedding load")),
            _ = &mut sweeper => return Err(io::Error::other("it stopped tending its pools")),
        }
    }
    Ok(())
}

fn https_port(socket: &ListenerSocket) -> Option<(ListenerId, u16)> {
    match socket.role {
        Role::Tcp(ListenerKind::Tls, id) => Some((id, socket.bound.address.port())),
        _ => None,
    }
}

/// Closes connections that are of no more use, and frees kept blocks. Its timer also spares a
/// system call for each request: tokio wakes itself up whenever a new timer is the earliest.
async fn sweep(worker: Rc<Worker>) {
    let mut trimmer = MemoryTrimmer::default();
    loop {
        sleep(TICK).await;
        let limit = worker.snapshot().timeouts.backend_idle.0;
        worker.pools.sweep(Instant::now(), limit);
        manyshake_web::free_spare_encoders();
        worker.sweep();
        trimmer.tick();
    }
}

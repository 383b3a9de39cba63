//! One worker: a thread with its own runtime, listening sockets and signing queue.

use crate::connection;
use crate::metrics::{Event, Metrics};
use crate::server::Server;
use crate::upstream::Pool;
use crate::web::redirect::Redirect;
use manyshake_os::listen::{Bound, Listener, is_exhaustion};
use manyshake_signer::Queue;
use std::cell::{Cell, RefCell, RefMut};
use std::fmt::Display;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinSet, spawn_local, yield_now};
use tokio::time::{Instant, sleep};

/// The buffer that all of a worker's connections read into: eight full records and their framing.
pub const BUFFER_LEN: usize = 8 * ((16 << 10) + 32);
/// Connections accepted before the others get a turn.
const ACCEPTS_IN_A_TURN: usize = 32;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How long open connections may go on once the server is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Serving,
    Draining,
    Stopping,
}

/// What a worker's thread starts with.
pub struct Setup {
    pub server: Arc<Server>,
    pub metrics: Arc<Metrics>,
    /// Each speaks TLS, or else plain HTTP with this redirect.
    pub sockets: Vec<(Bound, Option<Redirect>)>,
    /// A permit for each connection that there are descriptors for, shared by all workers.
    pub room: Arc<Semaphore>,
    pub phase: watch::Receiver<Phase>,
}

/// What a worker's connections share.
pub struct Worker {
    pub server: Arc<Server>,
    pub metrics: Arc<Metrics>,
    /// One for each backend.
    pub pools: Vec<Pool>,
    buffer: RefCell<Box<[u8]>>,
    was_busy: Cell<bool>,
}

impl Worker {
    /// The worker's buffer, which must be given back before anything is awaited.
    pub fn buffer(&self) -> RefMut<'_, Box<[u8]>> {
        // Whatever a connection does starts with a read, so this is the place to notice work.
        self.was_busy.set(true);
        self.buffer.borrow_mut()
    }
}

pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())
}

/// Serves until told to stop.
pub fn run(setup: Setup) -> io::Result<()> {
    let Setup {
        server,
        metrics,
        sockets,
        room,
        mut phase,
    } = setup;
    let queue = Queue::install(server.plan.clone(), metrics.signing.clone());
    let buffer = RefCell::new(vec![0; BUFFER_LEN].into());
    let worker = Rc::new(Worker {
        pools: server.upstreams.pools(),
        server,
        metrics,
        buffer,
        was_busy: Cell::new(false),
    });
    let runtime = runtime()?;
    let result = runtime.block_on(async {
        let mut acceptors = JoinSet::new();
        for (socket, redirect) in sockets {
            acceptors.spawn_local(accept(
                Listener::new(socket)?,
                redirect,
                worker.clone(),
                room.clone(),
            ));
        }
        spawn_local(sweep(worker.clone()));
        let observed = worker.clone();
        let signer = spawn_local(queue.run(move || observed.was_busy.take()));
        tokio::select! {
            _ = phase.wait_for(|phase| *phase != Phase::Serving) => {}
            _ = acceptors.join_next() => return Err(io::Error::other("it stopped accepting")),
            _ = signer => return Err(io::Error::other("it stopped signing")),
        }

        acceptors.shutdown().await;
        let deadline = Instant::now() + DRAIN_TIME;
        while worker.metrics.open_connections() > 0
            && *phase.borrow() == Phase::Draining
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    });
    // Dropping it would wait for every thread that waits for a disk.
    runtime.shutdown_background();
    result
}

async fn accept(
    listener: Listener,
    redirect: Option<Redirect>,
    worker: Rc<Worker>,
    room: Arc<Semaphore>,
) {
    loop {
        for _ in 0..ACCEPTS_IN_A_TURN {
            let (client, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) if is_exhaustion(&error) => {
                    report_pause(error);
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
                // The others are errors of that one connection (accept(2)).
                Err(_) => continue,
            };
            // Waiting here leaves every connection that is under way a descriptor for its backend.
            if room.available_permits() == 0 {
                report_pause("too many open files");
            }
            let Ok(permit) = room.clone().acquire_owned().await else {
                return;
            };
            worker.was_busy.set(true);
            worker.metrics.count(Event::Accepted);
            let open = Open(worker.clone());
            spawn_local(async move {
                match redirect {
                    Some(to) => Box::pin(connection::redirect(&open.0, client, peer, to)).await,
                    None => connection::serve(&open.0, client, peer).await,
                }
                drop((open, permit));
            });
        }
        yield_now().await;
    }
}

/// Closes pooled connections that are of no more use. Its timer also spares a system call for
/// each request: tokio wakes itself up whenever a new timer is the earliest.
async fn sweep(worker: Rc<Worker>) {
    loop {
        sleep(Duration::from_secs(1)).await;
        let (now, limit) = (
            Instant::now().into_std(),
            worker.server.timeouts.backend_idle.0,
        );
        worker.pools.iter().for_each(|pool| pool.sweep(now, limit));
    }
}

fn report_pause(why: impl Display) {
    if crate::log::ACCEPT_PAUSES.allows() {
        tracing::warn!(
            "out of descriptors ({why}): new connections wait until others close; raise `ulimit -Hn`"
        );
    }
}

/// Counts a connection as closed, however its task ends.
struct Open(Rc<Worker>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.metrics.count(Event::Closed);
    }
}

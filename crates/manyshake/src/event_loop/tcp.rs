//! A worker's TCP sockets, each with a task that takes its connections.

use crate::connection::tcp;
use crate::listeners::{ListenerSocket, Role};
use crate::worker::Worker;
use manyshake_config::listeners::ListenerKind;
use manyshake_metrics::log_limits;
use manyshake_net::{Admission, ConnectionGuard, Owner, Phase};
use manyshake_os::listen::{DEFERRAL, Listener, is_exhaustion};
use manyshake_os::stream::Stream;
use manyshake_os::turn::yield_now;
use std::cell::Cell;
use std::fmt::Display;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

/// Connections accepted before the others get a turn. A request on an open connection waits for the
/// handshakes of two turns, so the least is just enough to fill a vector.
const ACCEPTS_IN_A_TURN: RangeInclusive<usize> = 8..=32;
/// When other work makes turns rare, each accepts one connection for this much of the wait.
const WAIT_PER_ACCEPT: Duration = Duration::from_micros(500);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// Out of descriptors, new connections wait. But nobody can see who waits behind them, so after this
/// much of that, those for whom no room can be made are refused.
const DESCRIPTOR_WAIT: Duration = Duration::from_secs(1);
/// A wait that ends with a descriptor counts as this part of its length.
const SERVED_WAIT_PART: u32 = 8;
/// A shortage of descriptors is forgotten after this long without one.
const SHORTAGE_MEMORY: Duration = Duration::from_secs(10);

pub struct TcpAcceptors {
    acceptor: Rc<Acceptor>,
    tasks: Vec<(ListenerSocket, JoinHandle<io::Result<()>>)>,
}

/// What the tasks share.
struct Acceptor {
    worker: Rc<Worker>,
    descriptors: Arc<Semaphore>,
    /// When a listener was last found to defer its accepts.
    deferred_at: Cell<Option<Instant>>,
    /// When descriptors last ran out, and how long connections have waited for them.
    shortage: Cell<Option<(Instant, Duration)>>,
}

impl TcpAcceptors {
    pub fn new(worker: Rc<Worker>, descriptors: Arc<Semaphore>) -> Self {
        let deferred_at = Cell::new(None);
        Self {
            acceptor: Rc::new(Acceptor {
                worker,
                descriptors,
                deferred_at,
                shortage: Cell::new(None),
            }),
            tasks: Vec::new(),
        }
    }

    /// Serves just `sockets` from now on. Those that are served already go on undisturbed.
    pub async fn update(
        &mut self,
        mut sockets: Vec<ListenerSocket>,
        phase: Phase,
    ) -> io::Result<()> {
        let unwanted = self.tasks.extract_if(.., |(own, _)| !sockets.contains(own));
        for (socket, task) in unwanted.collect::<Vec<_>>() {
            task.abort();
            let _ = task.await;
            if phase == Phase::Draining {
                self.acceptor.take_last(&socket)?;
            }
        }
        sockets.retain(|socket| self.tasks.iter().all(|(own, _)| own != socket));
        for socket in sockets {
            let listener = Listener::new(socket.bound.clone())?;
            let task = spawn_local(self.acceptor.clone().accept(socket.clone(), listener));
            self.tasks.push((socket, task));
        }
        Ok(())
    }

    /// Ready if one of the tasks ends.
    pub async fn failure(&mut self) -> io::Error {
        poll_fn(|cx| {
            for (_, task) in &mut self.tasks {
                if let Poll::Ready(result) = Pin::new(task).poll(cx) {
                    let error = result.ok().and_then(Result::err);
                    return Poll::Ready(error.unwrap_or(io::Error::other("it stopped accepting")));
                }
            }
            Poll::Pending
        })
        .await
    }
}

impl Acceptor {
    async fn accept(self: Rc<Self>, socket: ListenerSocket, listener: Listener) -> io::Result<()> {
        let role = socket.role;
        let is_tls = matches!(role, Role::Tcp(ListenerKind::Tls, _));
        // The process before us may have left it on.
        let mut defers = false;
        listener.defer_accepts(defers);
        let mut accepts = 0;
        loop {
            for _ in 0..accepts.clamp(*ACCEPTS_IN_A_TURN.start(), *ACCEPTS_IN_A_TURN.end()) {
                let accepted = match listener.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) if is_exhaustion(&error) => {
                        report_pause(error);
                        sleep(ACCEPT_PAUSE).await;
                        continue;
                    }
                    // The others are errors of that one connection (accept(2)).
                    Err(_) => continue,
                };
                if defers {
                    self.deferred_at.set(Some(Instant::now()));
                }
                if defers != (is_tls && self.should_defer()) {
                    defers = !defers;
                    listener.defer_accepts(defers);
                }
                let address = accepted.1.ip();
                let client = Owner::client(address);
                let is_known = !self.worker.snapshot().is_proxy(address);
                if let Some(admission) = self.worker.admit_connection(is_known.then_some(client))
                    && let Some(permit) = self.descriptors(client).await
                {
                    self.start(&socket, accepted, admission, permit);
                } else {
                    tcp::turn_away(&accepted.0, role);
                }
            }
            let turn_ended = Instant::now();
            yield_now().await;
            self.worker.behind_requests(pin!(async {})).await;
            accepts = turn_ended.elapsed().div_duration_f32(WAIT_PER_ACCEPT) as usize;
        }
    }

    /// Waiting here leaves every connection that is under way a descriptor for its backend.
    async fn descriptors(&self, client: Owner) -> Option<OwnedSemaphorePermit> {
        loop {
            if let Ok(permit) = self.descriptors.clone().try_acquire_owned() {
                return Some(permit);
            }
            report_pause("too many open files");
            let began = Instant::now();
            let shortage = self
                .shortage
                .get()
                .filter(|&(at, _)| began - at < SHORTAGE_MEMORY);
            let waited = shortage.map_or(Duration::ZERO, |(_, waited)| waited);
            if !self.worker.free_descriptors(client) && waited >= DESCRIPTOR_WAIT {
                self.shortage.set(Some((began, waited)));
                self.worker.refuse_connection();
                return None;
            }
            let permit = timeout(ACCEPT_PAUSE, self.descriptors.clone().acquire_owned()).await;
            let part = if permit.is_ok() { SERVED_WAIT_PART } else { 1 };
            self.shortage
                .set(Some((began, waited + began.elapsed() / part)));
            if let Ok(permit) = permit {
                return permit.ok();
            }
        }
    }

    /// A connection that comes with its hello costs one wake-up less. But a silent client is then out of
    /// sight for a while, which [`Self::handshake_time`] makes up for. So it is only for bursts.
    fn should_defer(&self) -> bool {
        self.worker.coalescer.has_handshake_burst()
            && self.worker.settings().handshake_time >= 4 * DEFERRAL
    }

    /// What is left of `timeouts.handshake` for a connection that has just been accepted.
    fn handshake_time(&self) -> Duration {
        let whole = self.worker.settings().handshake_time;
        match self.deferred_at.get() {
            Some(at) if at.elapsed() < 2 * DEFERRAL => whole.saturating_sub(DEFERRAL),
            _ => whole,
        }
    }

    /// Closing a socket would reset the connections that wait in its queue.
    fn take_last(&self, socket: &ListenerSocket) -> io::Result<()> {
        let listener = Listener::new(socket.bound.clone())?;
        while let Ok(permit) = self.descriptors.clone().try_acquire_owned()
            && let Ok(accepted) = listener.try_accept()
        {
            self.start(socket, accepted, Admission::Granted, permit);
        }
        Ok(())
    }

    fn start(
        &self,
        socket: &ListenerSocket,
        (stream, peer): (Stream, SocketAddr),
        admission: Admission,
        permit: OwnedSemaphorePermit,
    ) {
        let worker = ConnectionGuard::new(&self.worker, Owner::client(peer.ip()));
        let incoming = tcp::Incoming {
            stream,
            peer,
            admission,
            role: socket.role,
            port: socket.bound.address.port(),
            handshake_time: self.handshake_time(),
        };
        tcp::spawn(worker, incoming, permit);
    }
}

fn report_pause(why: impl Display) {
    if log_limits::ACCEPT_PAUSES.allows() {
        tracing::warn!(
            "out of descriptors ({why}): new connections wait until others close; raise `ulimit -Hn`"
        );
    }
}

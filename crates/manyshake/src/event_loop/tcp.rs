//! A worker's TCP sockets, each with a task that takes its connections.

use crate::connection::tcp;
use crate::listeners::{ListenerSocket, Role};
use crate::worker::Worker;
use manyshake_metrics::log_limits;
use manyshake_net::{ConnectionGuard, Phase};
use manyshake_os::listen::{DEFERRAL, Listener, is_exhaustion};
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use std::cell::Cell;
use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::sleep;

/// Connections accepted before the others get a turn.
const ACCEPTS_IN_A_TURN: usize = 32;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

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
}

impl TcpAcceptors {
    pub fn new(worker: Rc<Worker>, descriptors: Arc<Semaphore>) -> Self {
        let deferred_at = Cell::new(None);
        Self {
            acceptor: Rc::new(Acceptor {
                worker,
                descriptors,
                deferred_at,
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
        // The process before us may have left it on.
        let mut defers = false;
        listener.defer_accepts(defers);
        loop {
            for _ in 0..ACCEPTS_IN_A_TURN {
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
                if defers != (role == Role::Tls && self.should_defer()) {
                    defers = !defers;
                    listener.defer_accepts(defers);
                }
                if !self.worker.admits_connection() {
                    refuse(&accepted.0, role);
                    continue;
                }
                // Waiting here leaves every connection that is under way a descriptor for its backend.
                if self.descriptors.available_permits() == 0 {
                    report_pause("too many open files");
                }
                let permit = self.descriptors.clone().acquire_owned().await;
                let permit = permit.map_err(io::Error::other)?;
                self.start(&socket, accepted, permit);
            }
            yield_now().await;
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
            self.start(socket, accepted, permit);
        }
        Ok(())
    }

    fn start(
        &self,
        socket: &ListenerSocket,
        (stream, peer): (Stream, SocketAddr),
        permit: OwnedSemaphorePermit,
    ) {
        let worker = ConnectionGuard::new(&self.worker);
        let incoming = tcp::Incoming {
            stream,
            peer,
            role: socket.role,
            port: socket.bound.address.port(),
            handshake_time: self.handshake_time(),
        };
        tcp::spawn(worker, incoming, permit);
    }
}

/// Says why before the connection is closed, without waiting for the client.
fn refuse(client: &Stream, role: Role) {
    const UNAVAILABLE: &[u8] =
        b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let _ = match role {
        Role::Redirect { .. } => client.try_write(&[IoSlice::new(UNAVAILABLE)]),
        _ => client.try_write(&[IoSlice::new(&Alert::InternalError.to_plain_record())]),
    };
}

fn report_pause(why: impl Display) {
    if log_limits::ACCEPT_PAUSES.allows() {
        tracing::warn!(
            "out of descriptors ({why}): new connections wait until others close; raise `ulimit -Hn`"
        );
    }
}

//! A worker's listening sockets, each with a task that takes its connections.

use super::{Phase, Worker};
use crate::connection;
use crate::listeners::Role;
use manyshake_os::listen::{Bound, DEFERRAL, Listener, is_exhaustion};
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use std::fmt::Display;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::sleep;

/// Connections accepted before the others get a turn.
const ACCEPTS_IN_A_TURN: usize = 32;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Acceptors(Vec<Acceptor>);

struct Acceptor {
    socket: (Role, Bound),
    task: JoinHandle<io::Result<()>>,
}

impl Acceptors {
    /// Serves just `sockets` from now on. Those that are served already go on undisturbed.
    pub async fn rearrange(
        &mut self,
        worker: &Rc<Worker>,
        mut sockets: Vec<(Role, Bound)>,
    ) -> io::Result<()> {
        let unwanted = |acceptor: &mut Acceptor| !sockets.contains(&acceptor.socket);
        for Acceptor { socket, task } in self.0.extract_if(.., unwanted).collect::<Vec<_>>() {
            task.abort();
            let _ = task.await;
            if worker.phase() == Phase::Draining {
                take_last(worker, socket)?;
            }
        }
        sockets.retain(|socket| self.0.iter().all(|acceptor| acceptor.socket != *socket));
        for socket in sockets {
            let (worker, (role, bound)) = (worker.clone(), socket.clone());
            let port = bound.address.port();
            let task = spawn_local(accept(worker, role, port, Listener::new(bound)?));
            self.0.push(Acceptor { socket, task });
        }
        Ok(())
    }

    /// Ready if one of the tasks ends.
    pub async fn failure(&mut self) -> io::Error {
        poll_fn(|cx| {
            for acceptor in &mut self.0 {
                if let Poll::Ready(result) = Pin::new(&mut acceptor.task).poll(cx) {
                    let error = result.ok().and_then(Result::err);
                    return Poll::Ready(error.unwrap_or(io::Error::other("it stopped accepting")));
                }
            }
            Poll::Pending
        })
        .await
    }
}

async fn accept(worker: Rc<Worker>, role: Role, port: u16, listener: Listener) -> io::Result<()> {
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
                worker.deferred_at.set(Some(Instant::now()));
            }
            if defers != (role == Role::Tls && should_defer(&worker)) {
                defers = !defers;
                listener.defer_accepts(defers);
            }
            if !worker.admits_connection() {
                refuse(&accepted.0, role);
                continue;
            }
            // Waiting here leaves every connection that is under way a descriptor for its backend.
            if worker.room.descriptors.available_permits() == 0 {
                report_pause("too many open files");
            }
            let permit = worker.room.descriptors.clone().acquire_owned().await;
            let permit = permit.map_err(io::Error::other)?;
            start(&worker, role, port, accepted, permit);
        }
        yield_now().await;
    }
}

/// A connection that comes with its hello costs one wake-up less. But a silent client is then out of
/// sight for a while, which [`Worker::handshake_time`] makes up for. So it is only for crowds.
fn should_defer(worker: &Worker) -> bool {
    worker.pace.has_crowd_of_handshakes() && worker.server().timeouts.handshake.0 >= 4 * DEFERRAL
}

/// Closing a socket would reset the connections that wait in its queue.
fn take_last(worker: &Rc<Worker>, (role, bound): (Role, Bound)) -> io::Result<()> {
    let (port, listener) = (bound.address.port(), Listener::new(bound)?);
    while let Ok(permit) = worker.room.descriptors.clone().try_acquire_owned()
        && let Ok(accepted) = listener.try_accept()
    {
        start(worker, role, port, accepted, permit);
    }
    Ok(())
}

fn start(
    worker: &Rc<Worker>,
    role: Role,
    port: u16,
    (client, peer): (Stream, SocketAddr),
    permit: OwnedSemaphorePermit,
) {
    let worker = worker.enrol();
    spawn_local(async move {
        worker.follow_phase().await;
        match role {
            Role::Redirect(to) => Box::pin(connection::redirect(&worker, client, peer, to)).await,
            _ => connection::serve(&worker, client, peer, port).await,
        }
        drop((worker, permit));
    });
}

/// Says why before the connection is closed, without waiting for the client.
fn refuse(client: &Stream, role: Role) {
    const UNAVAILABLE: &[u8] =
        b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
    let _ = match role {
        Role::Redirect(_) => client.try_write(&[IoSlice::new(UNAVAILABLE)]),
        _ => client.try_write(&[IoSlice::new(&Alert::InternalError.to_plain_record())]),
    };
}

fn report_pause(why: impl Display) {
    if crate::log::ACCEPT_PAUSES.allows() {
        tracing::warn!(
            "out of descriptors ({why}): new connections wait until others close; raise `ulimit -Hn`"
        );
    }
}

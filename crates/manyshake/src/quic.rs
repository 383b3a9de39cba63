//! A worker's UDP sockets, and which attempts at a QUIC connection they take.

mod connection;
mod offer;
mod sites;

pub use offer::{Offer, alt_svc};

use crate::handshake::Failure;
use crate::metrics::Event;
use crate::worker::{Phase, Worker};
use manyshake_http::h3;
use manyshake_os::listen::Bound;
use manyshake_os::udp::Socket;
use manyshake_quic::{Attempt, Listener, Place, Router, Settings};
use manyshake_tls::Transport;
use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;
use tokio::task::spawn_local;

/// A worker's handshakes with addresses that may be forged. Further clients get a Retry.
const MOST_UNPROVED: usize = 256;
/// HTTP/3 closes an idle connection in order, so QUIC's silent timeout must come later.
const IDLE_MARGIN: Duration = Duration::from_secs(5);

pub struct Sockets {
    router: Rc<Router>,
    listeners: Vec<(Bound, Listener)>,
    unproved: Rc<Cell<usize>>,
}

/// Counts a handshake with an address that may be forged.
struct Unproved(Rc<Cell<usize>>);

impl Unproved {
    fn new(count: &Rc<Cell<usize>>) -> Self {
        count.update(|count| count + 1);
        Self(count.clone())
    }
}

impl Drop for Unproved {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

impl Sockets {
    pub fn new(place: Place) -> Self {
        Self {
            router: Router::start(place),
            listeners: Vec::new(),
            unproved: Rc::default(),
        }
    }

    /// Takes connections on just `sockets` from now on. Open connections are finished.
    pub fn rearrange(&mut self, worker: &Rc<Worker>, mut sockets: Vec<Bound>) -> io::Result<()> {
        for (_, listener) in self
            .listeners
            .extract_if(.., |(own, _)| !sockets.contains(own))
        {
            // After an upgrade the new process reads the socket, and passes on what is ours.
            if worker.phase() != Phase::HandedOver {
                spawn_local(listener.retire());
            }
        }
        sockets.retain(|socket| self.listeners.iter().all(|(own, _)| own != socket));
        for bound in sockets {
            let socket = Socket::new(bound.to_udp()?.into())?;
            let port = bound.address.port();
            let (worker, unproved) = (worker.clone(), self.unproved.clone());
            let listener = self.router.listen(socket, move |attempt| {
                greet(&worker, attempt, port, &unproved)
            });
            self.listeners.push((bound, listener));
        }
        Ok(())
    }
}

fn greet(worker: &Rc<Worker>, attempt: Attempt<'_>, port: u16, unproved: &Rc<Cell<usize>>) {
    worker.note_work();
    // Whom a balancer passes on is unknown, and must not be let in under the balancer's address.
    if worker.server().is_proxy(attempt.peer().ip()) {
        Failure::ProxiedQuic.report(worker, Transport::Quic, attempt.peer());
        return attempt.refuse();
    }
    // Forged addresses must not crowd out other handshakes, on TCP either.
    let is_busy = unproved.get() >= MOST_UNPROVED || worker.has_many_handshakes();
    if is_busy && !attempt.is_validated() {
        worker.metrics.count(Event::QuicRetry);
        return attempt.retry();
    }
    if !worker.admits_connection() {
        return attempt.refuse();
    }
    let Some(place) = worker.begin_handshake() else {
        Failure::TooManyHandshakes.count(worker);
        return attempt.refuse();
    };
    let server = worker.server().clone();
    let start = connection::Start {
        peer: attempt.peer(),
        local: attempt.local_ip().map(|ip| (ip, port).into()),
        unproved: (!attempt.is_validated()).then(|| Unproved::new(unproved)),
        handshake: attempt.accept(Settings {
            sites: sites::for_handshake(worker, server.clone()),
            idle_time: server.limits.idle_time.saturating_add(IDLE_MARGIN),
            limits: h3::STREAM_LIMITS,
        }),
        server,
        place,
    };
    spawn_local(connection::serve(worker.enrol(), Box::new(start)));
}

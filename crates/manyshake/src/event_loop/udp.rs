//! A worker's UDP sockets, and which attempts at a QUIC connection they take.

use crate::connection::quic;
use crate::listeners::{ListenerSocket, Role};
use crate::worker::Worker;
use manyshake_http::h3;
use manyshake_metrics::Event;
use manyshake_net::handshake::HandshakeFailure;
use manyshake_net::{ConnectionGuard, ListenerId, Owner, Phase};
use manyshake_os::udp::Socket;
use manyshake_quic::{AcceptConfig, Dispatcher, Incoming, UdpListener, WorkerEndpoint};
use manyshake_tls::Transport;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;
use tokio::task::spawn_local;

/// A worker's handshakes with addresses that may be forged. Further clients get a Retry.
const MOST_UNVALIDATED: usize = 256;
/// HTTP/3 closes an idle connection in order, so QUIC's silent timeout must come later.
const IDLE_MARGIN: Duration = Duration::from_secs(5);

pub struct QuicAcceptors {
    acceptor: Rc<Acceptor>,
    dispatcher: Rc<Dispatcher>,
    listeners: Vec<(ListenerSocket, UdpListener)>,
}

/// What the listeners share.
struct Acceptor {
    worker: Rc<Worker>,
    /// Each handshake with an address that may be forged holds a clone.
    unvalidated: Rc<()>,
}

impl QuicAcceptors {
    pub fn new(worker: Rc<Worker>, endpoint: WorkerEndpoint) -> Self {
        let unvalidated = Rc::default();
        Self {
            acceptor: Rc::new(Acceptor {
                worker,
                unvalidated,
            }),
            dispatcher: Dispatcher::start(endpoint),
            listeners: Vec::new(),
        }
    }

    /// Takes connections on just `sockets` from now on. Open connections are finished.
    pub fn update(&mut self, mut sockets: Vec<ListenerSocket>, phase: Phase) -> io::Result<()> {
        for (_, listener) in (self.listeners).extract_if(.., |(own, _)| !sockets.contains(own)) {
            // After an upgrade the new process reads the socket, and passes on what is ours.
            if phase != Phase::HandedOver {
                spawn_local(listener.retire());
            }
        }
        sockets.retain(|socket| self.listeners.iter().all(|(own, _)| own != socket));
        for socket in sockets {
            let Role::Quic(id) = socket.role else {
                continue;
            };
            let udp = Socket::new(socket.bound.to_udp()?.into())?;
            let (acceptor, port) = (self.acceptor.clone(), socket.bound.address.port());
            let listener =
                (self.dispatcher).listen(udp, move |incoming| acceptor.accept(incoming, id, port));
            self.listeners.push((socket, listener));
        }
        Ok(())
    }
}

impl Acceptor {
    fn accept(&self, incoming: Incoming<'_>, listener: ListenerId, port: u16) {
        let (worker, peer) = (&self.worker, incoming.peer());
        worker.note_work();
        // Whom a balancer passes on is unknown, and must not be let in under the balancer's address.
        if worker.snapshot().is_proxy(peer.ip()) {
            HandshakeFailure::ProxiedQuic.report(worker, Transport::Quic, peer, None);
            return incoming.refuse();
        }
        // Forged addresses must not crowd out other clients, on TCP either.
        let is_busy = Rc::strong_count(&self.unvalidated) > MOST_UNVALIDATED
            || worker.has_many_handshakes()
            || worker.is_full();
        if is_busy && !incoming.is_validated() {
            worker.metrics.count(Event::QuicRetry);
            return incoming.retry();
        }
        // Those that may be forged count as one client, and not against whoever has the address.
        let client = Owner::client(match incoming.is_validated() {
            true => peer.ip(),
            false => Ipv4Addr::UNSPECIFIED.into(),
        });
        let Some(admission) = worker.admit_connection(Some(client)) else {
            return incoming.refuse();
        };
        let Some(permit) = worker.begin_handshake(client) else {
            HandshakeFailure::TooManyHandshakes.count(worker);
            return incoming.refuse();
        };
        let accepted = Box::new(quic::Accepted {
            peer,
            listener,
            local: incoming.local_ip().map(|ip| (ip, port).into()),
            unvalidated: (!incoming.is_validated()).then(|| self.unvalidated.clone()),
            handshake: incoming.accept(AcceptConfig {
                sites: worker.sites(listener).clone(),
                idle_time: worker.settings().idle_time.saturating_add(IDLE_MARGIN),
                congestion_control: worker.snapshot().quic_congestion_control,
                allows_migration: worker.snapshot().allows_quic_migration,
                limits: h3::stream_limits(&worker.snapshot().limits),
            }),
            generation: worker.settings().generation,
            permit,
            admission,
        });
        spawn_local(quic::serve(ConnectionGuard::new(worker, client), accepted));
    }
}

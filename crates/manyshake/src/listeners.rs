//! The listening sockets. A reload keeps those that are still wanted, and an upgrade passes them
//! on, so neither turns a client away.

mod binder;

pub use binder::stands_for;

use crate::snapshot::Snapshot;
use anyhow::{Context, Result};
use binder::Binder;
use manyshake_config::Config;
use manyshake_config::listeners::ListenerKind;
use manyshake_net::ListenerId;
use manyshake_os::listen::{BoundSocket, Protocol};
use std::net::SocketAddr;

/// What a socket is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Tcp(ListenerKind, ListenerId),
    Quic(ListenerId),
    /// Plain HTTP with no site, which is redirected.
    Redirect(ListenerId),
    Admin,
}

/// One of a listener's sockets, for a worker to accept on.
#[derive(Clone, PartialEq)]
pub struct ListenerSocket {
    pub role: Role,
    pub bound: BoundSocket,
}

/// All the listeners of one configuration, in the order of its settings.
#[derive(Default)]
pub struct Listeners(Vec<Listener>);

/// An address and a protocol that is served, and its sockets.
#[derive(Clone)]
struct Listener {
    /// As the configuration has it.
    asked: SocketAddr,
    /// `None` while it is only inherited.
    role: Option<Role>,
    /// Never empty.
    sockets: Vec<BoundSocket>,
    /// systemd has bound it, in its own way.
    is_activated: bool,
}

impl Listeners {
    /// Sockets that this process was started with, for [`Self::updated`] to draw on. Those
    /// on the `activated` addresses are from systemd.
    pub fn inherited(sockets: Vec<BoundSocket>, activated: &[SocketAddr]) -> Self {
        let mut listeners = Vec::<Listener>::new();
        for socket in sockets {
            let is_its = |listener: &&mut Listener| {
                (listener.asked, listener.protocol()) == (socket.address, socket.protocol)
            };
            match listeners.iter_mut().find(is_its) {
                Some(listener) => listener.sockets.push(socket),
                None => listeners.push(Listener {
                    asked: socket.address,
                    role: None,
                    is_activated: activated.contains(&socket.address),
                    sockets: vec![socket],
                }),
            }
        }
        Self(listeners)
    }

    /// The sockets for `config`: those of ours that fit, and new ones for the rest.
    pub fn updated(&self, config: &Config, snapshot: &Snapshot) -> Result<Self> {
        let mut binder = Binder::new(config, &self.0);
        let mut listeners = Vec::new();
        for (listener, &id) in config.listeners.iter().zip(&snapshot.listeners.ids) {
            let role = match listener.only_redirects() {
                true => Role::Redirect(id),
                false => Role::Tcp(listener.kind, id),
            };
            let quic = (snapshot.listeners.get(id).serves_http3).then_some(Role::Quic(id));
            listeners.extend(binder.tcp_and_udp(listener.address, role, quic)?);
        }
        if let Some(address) = config.admin {
            listeners.push(binder.bind_or_reuse(address.0, Role::Admin)?);
        }
        let new = Self(listeners);
        for socket in new.sockets() {
            let silence = config.timeouts.keepalive.0;
            let failure = || format!("cannot set up the socket on {}", socket.address);
            socket.set_keepalive(silence).with_context(failure)?;
        }
        Ok(new)
    }

    /// The share of worker `number` among `count`. An inherited listener may have more sockets than
    /// there are workers, or fewer; each socket gets a worker, and each worker a socket.
    pub fn of_worker(&self, number: usize, count: usize) -> Vec<ListenerSocket> {
        let share = |listener: &Listener| {
            let first = number % listener.sockets.len();
            let own = listener.sockets.iter().skip(first).step_by(count);
            let role = listener.role.filter(|role| *role != Role::Admin)?;
            let socket = |bound| ListenerSocket { role, bound };
            Some(own.cloned().map(socket).collect::<Vec<_>>())
        };
        self.0.iter().filter_map(share).flatten().collect()
    }

    pub fn admin(&self) -> Option<&BoundSocket> {
        let listener = self
            .0
            .iter()
            .find(|listener| listener.role == Some(Role::Admin))?;
        listener.sockets.first()
    }

    pub fn sockets(&self) -> impl Iterator<Item = &BoundSocket> {
        self.0.iter().flat_map(|listener| &listener.sockets)
    }

    /// The TCP addresses that may have sites.
    pub fn addresses(&self) -> impl Iterator<Item = (ListenerId, SocketAddr)> {
        self.0.iter().filter_map(|listener| match listener.role? {
            Role::Tcp(_, id) => Some((id, listener.address())),
            _ => None,
        })
    }

    /// A line for each TCP address.
    pub fn describe(&self) -> Vec<String> {
        let line = |listener: &Listener| {
            let verb = match listener.role? {
                Role::Tcp(..) => "listening",
                Role::Redirect(_) => "redirecting",
                Role::Admin => "admin",
                Role::Quic(_) => return None,
            };
            Some(format!("{verb} on {}", listener.address()))
        };
        self.0.iter().filter_map(line).collect()
    }
}

impl Listener {
    fn address(&self) -> SocketAddr {
        self.sockets[0].address
    }

    fn protocol(&self) -> Protocol {
        self.sockets[0].protocol
    }
}

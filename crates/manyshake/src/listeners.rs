//! The listening sockets. A reload keeps those that are still wanted, and an upgrade passes them
//! on, so neither turns a client away.

mod binder;

pub use binder::stands_for;

use crate::config::Config;
use crate::web::redirect::Redirect;
use anyhow::{Context, Result};
use binder::Binder;
use manyshake_os::listen::{Bound, Protocol};
use std::net::SocketAddr;

/// What a socket is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Tls,
    Quic,
    /// Plain HTTP.
    Redirect(Redirect),
    Admin,
}

/// All the sockets of one configuration, in the order of its settings.
#[derive(Default)]
pub struct Listeners(Vec<Port>);

/// The sockets of one address and protocol.
#[derive(Clone)]
struct Port {
    /// As the configuration has it.
    asked: SocketAddr,
    role: Role,
    /// Never empty.
    sockets: Vec<Bound>,
    /// systemd has bound it, in its own way.
    is_activated: bool,
}

impl Listeners {
    /// Sockets that this process was started with, for [`Self::rearranged`] to draw on. Those
    /// on the `activated` addresses are from systemd.
    pub fn inherited(sockets: Vec<Bound>, activated: &[SocketAddr]) -> Self {
        let mut ports = Vec::<Port>::new();
        for socket in sockets {
            let is_its = |port: &&mut Port| {
                (port.asked, port.protocol()) == (socket.address, socket.protocol)
            };
            match ports.iter_mut().find(is_its) {
                Some(port) => port.sockets.push(socket),
                None => ports.push(Port {
                    asked: socket.address,
                    role: Role::Tls,
                    is_activated: activated.contains(&socket.address),
                    sockets: vec![socket],
                }),
            }
        }
        Self(ports)
    }

    /// The sockets for `config`: those of ours that fit, and new ones for the rest.
    pub fn rearranged(&self, config: &Config, serves_quic: bool) -> Result<Self> {
        let mut binder = Binder::new(config, &self.0);
        let mut ports = Vec::new();
        for address in &config.listen.0 {
            ports.extend(binder.secure_ports(address.0, serves_quic)?);
        }
        let redirect = Role::Redirect(Redirect(ports[0].address().port()));
        for address in &config.listen_http.0 {
            ports.push(binder.port(address.0, redirect)?);
        }
        if let Some(address) = config.admin {
            ports.push(binder.port(address.0, Role::Admin)?);
        }
        let new = Self(ports);
        for socket in new.sockets() {
            let silence = config.timeouts.keepalive.0;
            let failure = || format!("cannot set up the socket on {}", socket.address);
            socket.set_keepalive(silence).with_context(failure)?;
        }
        Ok(new)
    }

    /// The share of worker `number` among `count`. An inherited port may have more sockets than
    /// there are workers, or fewer; each socket gets a worker, and each worker a socket.
    pub fn of_worker(&self, number: usize, count: usize) -> Vec<(Role, Bound)> {
        let share = |port: &Port| {
            let first = number % port.sockets.len();
            let own = port.sockets.iter().skip(first).step_by(count);
            own.map(|socket| (port.role, socket.clone()))
                .collect::<Vec<_>>()
        };
        let ports = self.0.iter().filter(|port| port.role != Role::Admin);
        ports.flat_map(share).collect()
    }

    pub fn admin(&self) -> Option<&Bound> {
        let port = self.0.iter().find(|port| port.role == Role::Admin)?;
        port.sockets.first()
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Bound> {
        self.0.iter().flat_map(|port| &port.sockets)
    }

    /// The first address for TLS.
    pub fn first(&self) -> SocketAddr {
        self.0[0].address()
    }

    /// A line for each TCP address.
    pub fn describe(&self) -> Vec<String> {
        let line = |port: &Port| {
            let verb = match port.role {
                Role::Tls => "listening",
                Role::Redirect(_) => "redirecting",
                Role::Admin => "admin",
                Role::Quic => return None,
            };
            Some(format!("{verb} on {}", port.address()))
        };
        self.0.iter().filter_map(line).collect()
    }
}

impl Port {
    fn address(&self) -> SocketAddr {
        self.sockets[0].address
    }

    fn protocol(&self) -> Protocol {
        self.sockets[0].protocol
    }
}

//! The listening sockets. A reload keeps those that are still wanted, and an upgrade passes them
//! on, so neither turns a client away.

use crate::config::Config;
use crate::web::redirect::Redirect;
use anyhow::{Context, Result, anyhow};
use manyshake_os::listen::{self, Bound, Options, Protocol};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

/// With port 0, the port that TCP gets may be taken for UDP.
const TRIES_FOR_A_FREE_PORT: usize = 10;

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
}

impl Listeners {
    /// Sockets that this process was started with, for [`Self::rearranged`] to draw on.
    pub fn inherited(sockets: Vec<Bound>) -> Self {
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
                    sockets: vec![socket],
                }),
            }
        }
        Self(ports)
    }

    /// The sockets for `config`: those of ours that fit, and new ones for the rest.
    pub fn rearranged(&self, config: &Config, serves_quic: bool) -> Result<Self> {
        let mut binder = Binder {
            config,
            spare: self.0.iter().collect(),
        };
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

/// Whether a socket on `address` is what the configuration means by `asked`. systemd binds a bare
/// port to `[::]`, and we to `0.0.0.0`.
pub fn stands_for(address: SocketAddr, asked: SocketAddr) -> bool {
    let is_wider =
        address.is_ipv6() && address.ip().is_unspecified() && asked.ip().is_unspecified();
    address.port() == asked.port() && (address.ip() == asked.ip() || is_wider)
}

struct Binder<'a> {
    config: &'a Config,
    /// The ports at hand that have not been given a role yet.
    spare: Vec<&'a Port>,
}

impl Binder<'_> {
    fn secure_ports(&mut self, asked: SocketAddr, serves_quic: bool) -> Result<Vec<Port>> {
        let mut tries = 1..TRIES_FOR_A_FREE_PORT;
        loop {
            let spare = self.spare.len();
            let tcp = self.port(asked, Role::Tls)?;
            if !serves_quic {
                return Ok(vec![tcp]);
            }
            let may_move = asked.port() == 0 && self.spare.len() == spare;
            let address = SocketAddr::new(asked.ip(), tcp.address().port());
            match self.port(address, Role::Quic) {
                Err(_) if may_move && tries.next().is_some() => {}
                udp => return Ok(vec![tcp, udp?]),
            }
        }
    }

    fn port(&mut self, asked: SocketAddr, role: Role) -> Result<Port> {
        let protocol = match role {
            Role::Quic => Protocol::Udp,
            _ => Protocol::Tcp,
        };
        let sockets = match self.take_spare(asked, protocol) {
            Some(port) => port.sockets.clone(),
            None => self
                .bind(asked, role, protocol)
                .map_err(|error| explain(asked, protocol, &error))?,
        };
        Ok(Port {
            asked,
            role,
            sockets,
        })
    }

    fn take_spare(&mut self, asked: SocketAddr, protocol: Protocol) -> Option<&Port> {
        let is_named = |port: &Port| {
            let mut all = self.config.all_listeners();
            all.any(|other| other == port.address())
        };
        let is_near = |port: &Port| match asked.port() {
            0 => port.address().ip() == asked.ip(),
            _ => stands_for(port.address(), asked),
        };
        let find = |fits: &dyn Fn(&Port) -> bool| {
            let mut spare = self.spare.iter();
            spare.position(|port| port.protocol() == protocol && fits(port))
        };
        let position = find(&|port| port.asked == asked || port.address() == asked)
            .or_else(|| find(&|port| is_near(port) && !is_named(port)))?;
        Some(self.spare.remove(position))
    }

    fn bind(&self, address: SocketAddr, role: Role, protocol: Protocol) -> io::Result<Vec<Bound>> {
        // `[::]` takes IPv4 too, unless that has a listener of its own.
        let is_twin = |other: SocketAddr| other.is_ipv4() && other.port() == address.port();
        let options = Options {
            protocol,
            only_v6: address.port() != 0 && self.config.all_listeners().any(is_twin),
            nonlocal: self.config.listen_nonlocal,
        };
        let count = match role {
            Role::Admin => 1,
            _ => self.config.workers.0,
        };
        listen::bind(address, count, options)
    }
}

fn explain(address: SocketAddr, protocol: Protocol, error: &io::Error) -> anyhow::Error {
    let advice = match error.kind() {
        ErrorKind::AddrInUse => "; stop the program that has this port, or choose another",
        ErrorKind::PermissionDenied => "; ports below 1024 need root or CAP_NET_BIND_SERVICE",
        ErrorKind::AddrNotAvailable => {
            "; this machine does not have that address; if it will, set `listen_nonlocal`"
        }
        _ => "",
    };
    let which = match protocol {
        Protocol::Tcp => "",
        Protocol::Udp => " (UDP, for HTTP/3; `http3 = false` does without)",
    };
    anyhow!("cannot listen on {address}{which}: {error}{advice}")
}

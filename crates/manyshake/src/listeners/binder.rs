//! Finds the sockets for an address: among those at hand, or else by binding it.

use super::{Listener, Role};
use anyhow::{Result, anyhow};
use manyshake_config::Config;
use manyshake_os::listen::{self, BindOptions, BoundSocket, Protocol};
use socket2::SockRef;
use std::io::{self, ErrorKind};
use std::mem::discriminant;
use std::net::SocketAddr;

/// With port 0, the port that TCP gets may be taken for UDP.
const TRIES_FOR_A_FREE_PORT: usize = 10;

pub(super) struct Binder<'a> {
    config: &'a Config,
    at_hand: &'a [Listener],
    /// Those of them that have not been given a role yet.
    spare: Vec<&'a Listener>,
}

impl<'a> Binder<'a> {
    pub fn new(config: &'a Config, at_hand: &'a [Listener]) -> Self {
        Self {
            config,
            at_hand,
            spare: at_hand.iter().collect(),
        }
    }

    /// The listener for TCP, and any for QUIC beside it.
    pub fn tcp_and_udp(
        &mut self,
        asked: SocketAddr,
        role: Role,
        quic: Option<Role>,
    ) -> Result<Vec<Listener>> {
        let mut tries = 1..TRIES_FOR_A_FREE_PORT;
        loop {
            let spare = self.spare.len();
            let tcp = self.bind_or_reuse(asked, role)?;
            let Some(quic) = quic else {
                return Ok(vec![tcp]);
            };
            let may_move = asked.port() == 0 && self.spare.len() == spare;
            let address = SocketAddr::new(asked.ip(), tcp.address().port());
            match self.bind_or_reuse(address, quic) {
                Err(_) if may_move && tries.next().is_some() => {}
                udp => return Ok(vec![tcp, udp?]),
            }
        }
    }

    pub fn bind_or_reuse(&mut self, asked: SocketAddr, role: Role) -> Result<Listener> {
        let protocol = match role {
            Role::Quic(_) => Protocol::Udp,
            _ => Protocol::Tcp,
        };
        let spare = self.take_spare(asked, role, protocol);
        let sockets = match spare {
            // The kernel would go on giving the others their share of the clients.
            Some(listener) if role == Role::Admin => listener.sockets[..1].into(),
            Some(listener) => listener.sockets.clone(),
            None => (self.bind(asked, role, protocol))
                .map_err(|error| self.explain(asked, protocol, &error))?,
        };
        Ok(Listener {
            asked,
            role: Some(role),
            sockets,
            is_activated: spare.is_some_and(|listener| listener.is_activated),
        })
    }

    fn take_spare(
        &mut self,
        asked: SocketAddr,
        role: Role,
        protocol: Protocol,
    ) -> Option<&'a Listener> {
        let is_named = |listener: &Listener| {
            let admin = self.config.admin.map(|admin| admin.0);
            let mut all = self.config.all_listeners().chain(admin);
            all.any(|other| other == listener.address())
        };
        let is_near = |listener: &Listener| match asked.port() {
            0 => listener.address().ip() == asked.ip(),
            _ => listener.is_activated && stands_for(listener.address(), asked),
        };
        // A free port that is in use for one thing does not turn into that of another.
        let is_free = |listener: &Listener| {
            asked.port() != 0 || listener.role.is_none_or(|own| own.is_like(role))
        };
        let find = |fits: &dyn Fn(&Listener) -> bool| {
            let mut spare = self.spare.iter();
            spare.position(|listener| {
                listener.protocol() == protocol
                    && is_free(listener)
                    && fits(listener)
                    && !self.differs(listener)
            })
        };
        let position = find(&|listener| listener.asked == asked || listener.address() == asked)
            .or_else(|| find(&|listener| is_near(listener) && !is_named(listener)))?;
        Some(self.spare.remove(position))
    }

    /// Whether it is our own `[::]`, and would now be bound with IPv4 where it is without, or the
    /// other way round.
    fn differs(&self, listener: &Listener) -> bool {
        let address = listener.address();
        let is_v6_only = SockRef::from(&listener.sockets[0]).only_v6();
        !listener.is_activated
            && address.is_ipv6()
            && address.ip().is_unspecified()
            && is_v6_only.is_ok_and(|is| is != self.has_ipv4_twin(address))
    }

    /// `[::]` takes IPv4 too, unless that has a listener of its own.
    fn has_ipv4_twin(&self, address: SocketAddr) -> bool {
        let is_twin = |other: SocketAddr| other.is_ipv4() && other.port() == address.port();
        address.port() != 0 && self.config.all_listeners().any(is_twin)
    }

    fn bind(
        &self,
        address: SocketAddr,
        role: Role,
        protocol: Protocol,
    ) -> io::Result<Vec<BoundSocket>> {
        let options = BindOptions {
            protocol,
            only_v6: self.has_ipv4_twin(address),
            nonlocal: self.config.listen_nonlocal,
        };
        let count = match role {
            Role::Admin => 1,
            _ => self.config.workers.0,
        };
        listen::bind(address, count, options)
    }

    fn explain(&self, address: SocketAddr, protocol: Protocol, error: &io::Error) -> anyhow::Error {
        let is_in_the_way = |own: &&Listener| {
            let is_wide = own.address().ip().is_unspecified() || address.ip().is_unspecified();
            (own.protocol(), own.address().port()) == (protocol, address.port()) && is_wide
        };
        let advice = match (error.kind(), self.at_hand.iter().find(is_in_the_way)) {
            (ErrorKind::AddrInUse | ErrorKind::PermissionDenied, Some(own)) => &own.as_obstacle(),
            (ErrorKind::AddrInUse, _) => "; stop the program that has this port, or choose another",
            (ErrorKind::PermissionDenied, _) => {
                "; ports below 1024 need root or CAP_NET_BIND_SERVICE"
            }
            (ErrorKind::AddrNotAvailable, _) => {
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
}

impl Role {
    fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Tcp(kind, _), Self::Tcp(other, _)) => kind == other,
            _ => discriminant(&self) == discriminant(&other),
        }
    }
}

impl Listener {
    fn as_obstacle(&self) -> String {
        let own = self.address();
        match self.is_activated {
            true => format!("; systemd's socket on {own} is in the way, so list only that"),
            false => format!(
                "; the running server's socket on {own} is in the way, so this change needs a restart"
            ),
        }
    }
}

/// Whether systemd's socket on `address` is what the configuration means by `asked`. It binds a
/// bare port to `[::]`, and we to `0.0.0.0`.
pub fn stands_for(address: SocketAddr, asked: SocketAddr) -> bool {
    let is_wider =
        address.is_ipv6() && address.ip().is_unspecified() && asked.ip().is_unspecified();
    address.port() == asked.port() && (address.ip() == asked.ip() || is_wider)
}

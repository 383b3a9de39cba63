//! Listening sockets: one for each worker, on the same port.

use crate::stream::{Stream, keep_alive, register};
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// How [`bind`] sets up its sockets. Accepted connections inherit this, at no cost for each.
#[derive(Clone, Copy)]
pub struct Options {
    /// Keeps an IPv6 socket from taking IPv4 connections too.
    pub only_v6: bool,
    /// How long a connection is silent before TCP probes it.
    pub keepalive: Duration,
}

/// A socket that listens, but belongs to no worker yet.
pub struct Bound(Socket);

/// Opens `count` sockets on `address`, among which the kernel spreads connections. Returns them
/// with the address that they got, which differs if port 0 was asked for.
pub fn bind(
    address: SocketAddr,
    count: usize,
    options: Options,
) -> io::Result<(SocketAddr, Vec<Bound>)> {
    // The first socket claims the port without SO_REUSEPORT. With it, a second server of the
    // same user would start without an error and take half of the connections.
    let first = open(address, options, false)?;
    let address = first.local_addr()?.as_socket().unwrap_or(address);
    first.set_reuse_port(count > 1)?;
    let mut sockets = vec![Bound(first)];
    for _ in 1..count {
        sockets.push(Bound(open(address, options, true)?));
    }
    Ok((address, sockets))
}

fn open(address: SocketAddr, options: Options, share: bool) -> io::Result<Socket> {
    let socket = Socket::new(
        Domain::for_address(address),
        Type::STREAM.nonblocking(),
        None,
    )?;
    if address.is_ipv6() {
        socket.set_only_v6(options.only_v6)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(share)?;
    socket.set_tcp_nodelay(true)?;
    keep_alive(&socket, options.keepalive)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// A listening socket on the current runtime.
pub struct Listener(AsyncFd<Socket>);

impl Listener {
    /// Hands `bound` to the current runtime.
    pub fn new(bound: Bound) -> io::Result<Self> {
        register(bound.0, Interest::READABLE).map(Self)
    }

    /// The next connection, and where it comes from.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let accept = |socket: &Socket| socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        let (socket, peer) = self.0.async_io(Interest::READABLE, accept).await?;
        let peer = peer.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok((Stream::new(socket)?, canonical(peer)))
    }
}

/// Whether `error` says that descriptors or kernel memory have run out, so that trying again at
/// once would fail again.
pub fn is_exhaustion(error: &io::Error) -> bool {
    use libc::{EMFILE, ENFILE, ENOBUFS, ENOMEM, ENOSPC};
    matches!(
        error.raw_os_error(),
        Some(EMFILE | ENFILE | ENOBUFS | ENOMEM | ENOSPC)
    )
}

/// Turns the `::ffff:a.b.c.d` of a dual-stack socket into `a.b.c.d`.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

//! Listening sockets: one for each worker, on the same port.

use crate::stream::{Stream, keep_alive, register};
use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// For how long a deferred accept can hide a silent client. Linux has none that is shorter.
pub const DEFERRAL: Duration = Duration::from_secs(1);

/// What a socket carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Protocol {
    Tcp,
    Udp,
}

/// How [`bind`] sets up its sockets.
#[derive(Clone, Copy)]
pub struct BindOptions {
    #[allow(missing_docs)]
    pub protocol: Protocol,
    /// Keeps an IPv6 socket from taking IPv4 too.
    pub only_v6: bool,
    /// Allows an address that this machine does not have yet.
    pub nonlocal: bool,
}

/// A socket that listens. It closes with its last clone, so it can outlive those that serve it.
#[derive(Clone, Debug)]
pub struct BoundSocket {
    socket: Arc<Socket>,
    /// The address that it got, which has a port even if 0 was asked for.
    pub address: SocketAddr,
    #[allow(missing_docs)]
    pub protocol: Protocol,
}

/// Opens `count` sockets on `address`, among which the kernel spreads clients.
pub fn bind(
    address: SocketAddr,
    count: usize,
    options: BindOptions,
) -> io::Result<Vec<BoundSocket>> {
    // The first socket claims the port without SO_REUSEPORT. With it, a second server of the
    // same user would start without an error and take half of the connections.
    let first = open(address, options, false)?;
    first.socket.set_reuse_port(count > 1)?;
    let address = first.address;
    let others = (1..count).map(|_| open(address, options, true));
    [Ok(first)].into_iter().chain(others).collect()
}

fn open(address: SocketAddr, options: BindOptions, share: bool) -> io::Result<BoundSocket> {
    let is_tcp = options.protocol == Protocol::Tcp;
    let kind = if is_tcp { Type::STREAM } else { Type::DGRAM };
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(options.only_v6)?;
    }
    match address {
        SocketAddr::V4(_) if options.nonlocal => socket.set_freebind_v4(true)?,
        SocketAddr::V6(_) if options.nonlocal => socket.set_freebind_v6(true)?,
        _ => {}
    }
    // On UDP this would let another program take the port over.
    socket.set_reuse_address(is_tcp)?;
    socket.set_reuse_port(share)?;
    socket.bind(&address.into())?;
    if is_tcp {
        // Before the first connection can come.
        socket.set_tcp_nodelay(true)?;
        socket.listen(BACKLOG)?;
    }
    BoundSocket::adopt(socket.into())
}

impl BoundSocket {
    /// Takes over a socket that is bound to an IP address, and that listens if it is for TCP.
    pub fn adopt(descriptor: OwnedFd) -> io::Result<Self> {
        let socket = Socket::from(descriptor);
        let unfit = || io::Error::other("it is no listening TCP socket or bound UDP socket");
        let address = socket.local_addr()?.as_socket().ok_or_else(unfit)?;
        let protocol = match socket.r#type()? {
            Type::STREAM if socket.is_listener()? => Protocol::Tcp,
            Type::DGRAM => Protocol::Udp,
            _ => return Err(unfit()),
        };
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: Arc::new(socket),
            address,
            protocol,
        })
    }

    /// Sets what accepted connections inherit, at no cost for each: no Nagle delay, and probes
    /// after `silence`.
    pub fn set_keepalive(&self, silence: Duration) -> io::Result<()> {
        if self.protocol == Protocol::Tcp {
            self.socket.set_tcp_nodelay(true)?;
            keep_alive(&self.socket, silence)?;
        }
        Ok(())
    }

    /// Another descriptor for a UDP socket.
    pub fn to_udp(&self) -> io::Result<UdpSocket> {
        self.socket.try_clone().map(Into::into)
    }
}

impl PartialEq for BoundSocket {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.socket, &other.socket)
    }
}

impl AsFd for BoundSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// A listening TCP socket on the current runtime.
pub struct Listener(AsyncFd<Arc<Socket>>);

impl Listener {
    /// Hands `bound` to the current runtime, which must not have it already.
    pub fn new(bound: BoundSocket) -> io::Result<Self> {
        register(bound.socket, Interest::READABLE).map(Self)
    }

    /// The next connection, and where it comes from.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        self.0
            .async_io(Interest::READABLE, |_| self.try_accept())
            .await
    }

    /// A connection that is waiting now.
    pub fn try_accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let flags = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
        let (socket, peer) = self.0.get_ref().accept4(flags)?;
        let peer = peer.as_socket().ok_or(io::ErrorKind::InvalidData)?;
        Ok((Stream::accepted(socket)?, canonical(peer)))
    }

    /// Has the kernel keep a connection to itself until its first bytes come, or for [`DEFERRAL`].
    #[allow(unsafe_code)]
    pub fn defer_accepts(&self, is_on: bool) {
        let seconds = libc::c_int::from(is_on) * DEFERRAL.as_secs() as libc::c_int;
        let (value, len) = ((&raw const seconds).cast(), size_of_val(&seconds) as _);
        let (level, name) = (libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT);
        // SAFETY: the descriptor is open, and the kernel reads `len` bytes at `value`.
        unsafe { libc::setsockopt(self.0.as_raw_fd(), level, name, value, len) };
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::future::poll_fn;
    use std::io::{IoSliceMut, Write};
    use std::net::TcpStream;

    #[tokio::test]
    async fn a_deferred_client_shows_when_it_speaks_and_a_silent_one_later() {
        let options = BindOptions {
            protocol: Protocol::Tcp,
            only_v6: false,
            nonlocal: false,
        };
        let bound = bind(([127, 0, 0, 1], 0).into(), 1, options)
            .unwrap()
            .remove(0);
        let listener = Listener::new(bound.clone()).unwrap();
        listener.defer_accepts(true);
        let [silent, mut speaking] = [(); 2].map(|()| TcpStream::connect(bound.address).unwrap());
        speaking.write_all(b"hello").unwrap();
        let (stream, peer) = listener.accept().await.unwrap();
        assert_eq!(peer, speaking.local_addr().unwrap());

        // What the first read leaves is not forgotten.
        for wanted in [&b"hel"[..], b"lo"] {
            let mut buffer = [0; 3];
            let read = poll_fn(|cx| stream.poll_read(cx, &mut [IoSliceMut::new(&mut buffer)]));
            let count = read.await.unwrap();
            assert_eq!(&buffer[..count], wanted);
        }
        listener.defer_accepts(false);
        assert_eq!(
            listener.accept().await.unwrap().1,
            silent.local_addr().unwrap()
        );
    }
}

//! Makes new connections to a backend's addresses.

use crate::connection::{BackendConnection, Http1Connection};
use crate::fastcgi::FastCgiConnection;
use crate::settings::ConnectOptions;
use crate::stream::BackendStream;
use crate::tls::TlsClient;
use crate::url::{BackendUrl, Scheme};
use manyshake_http::{Error, ReadAhead, Request, Transport, h1, h2};
use manyshake_net::proxy_protocol;
use manyshake_os::listen::is_exhaustion;
use manyshake_os::stream::Stream;
use socket2::{SockAddr, Socket, Type};
use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// Between tries while every local port is taken.
const PORT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// How a backend is spoken to.
pub(crate) struct Connector {
    pub(crate) scheme: Scheme,
    /// There for `Scheme::Https`.
    pub(crate) tls: Option<TlsClient>,
    pub(crate) send_proxy: Option<proxy_protocol::Version>,
    /// It has refused a request on HTTP/2.
    pub(crate) requires_http1: AtomicBool,
}

/// Whether `request` is a gRPC call. gRPC-Web is not: it has no streams from the client, and
/// runs on HTTP/1.1 too.
pub fn is_grpc(request: &Request) -> bool {
    let kind = request.fields.get("content-type");
    let rest = kind.and_then(|kind| kind.strip_prefix(b"application/grpc"));
    rest.is_some_and(|rest| !rest.starts_with(b"-web"))
}

impl Connector {
    /// Only HTTP/1.1 can switch protocols, and only HTTP/2 can carry gRPC.
    pub(crate) fn may_use_h2(&self, request: &Request, needs_http1: bool) -> bool {
        match &self.tls {
            Some(tls) if tls.is_http1_only || needs_http1 || request.upgrade.is_some() => false,
            Some(_) => !self.requires_http1.load(Relaxed) || is_grpc(request),
            None => self.scheme == Scheme::H2c,
        }
    }

    /// Whether `error` asks for HTTP/1.1, and `url` can be spoken to so. It then is from now on.
    pub(crate) fn falls_back(&self, error: &Error, url: &BackendUrl) -> bool {
        let falls_back = self.tls.is_some() && error.requires_http1();
        if falls_back && !self.requires_http1.swap(true, Relaxed) {
            tracing::info!("the backend {url} asks for HTTP/1.1");
        }
        falls_back
    }

    /// A new connection for requests, which starts with `proxy_header`.
    pub(crate) async fn open(
        &self,
        address: &SockAddr,
        options: &ConnectOptions,
        offers_h2: bool,
        proxy_header: &[u8],
    ) -> io::Result<BackendConnection> {
        let stream = connect(address, options, true).await?;
        if !proxy_header.is_empty() {
            stream.write_all(proxy_header).await?;
        }
        let (resets, socket) = (Rc::<Cell<bool>>::default(), stream.splice_end());
        let stream = BackendStream::new(stream, resets.clone());
        if self.scheme == Scheme::FastCgi {
            let connection = FastCgiConnection::new((stream, resets), address, options.head_bytes);
            return Ok(BackendConnection::FastCgi(connection));
        }
        let may_batch = stream.batching_flag();
        let (io, is_h2, scheme): (Box<dyn Transport>, _, _) = match &self.tls {
            Some(tls) => {
                let handshake = tls.connect(ReadAhead::new(stream), offers_h2);
                let (stream, is_h2) = timeout(options.timeout, handshake).await??;
                (Box::new(stream), is_h2, "https")
            }
            None if self.scheme == Scheme::H2c => (Box::new(ReadAhead::new(stream)), true, "http"),
            None => (Box::new(stream), false, "http"),
        };
        if is_h2 {
            let connection = h2::Connection::new(io, scheme, options.head_bytes).await;
            let connection = connection.map_err(io::Error::other)?;
            return Ok(BackendConnection::H2(Rc::new(connection)));
        }
        let mut http = h1::Connection::new(io, options.head_bytes);
        // Under TLS, the lack of `close_notify` shows that a tunnel was cut.
        if self.tls.is_none() {
            http = http.with_tunnel_flag(resets.clone()).with_socket(socket);
        }
        let connection = Http1Connection {
            http,
            resets,
            may_batch,
            is_new: true,
        };
        Ok(BackendConnection::H1(Box::new(connection)))
    }
}

/// If every local port is taken, it waits for one.
pub(crate) async fn connect(
    address: &SockAddr,
    options: &ConnectOptions,
    writes_at_once: bool,
) -> io::Result<Stream> {
    let deadline = Instant::now() + options.timeout;
    loop {
        let connect = Stream::connect(address, options.keepalive, writes_at_once);
        match timeout_at(deadline, connect).await {
            Ok(Err(error))
                if error.kind() == ErrorKind::AddrNotAvailable && has_source(address) => {}
            Ok(result) => return result,
            Err(_) => return Err(ErrorKind::TimedOut.into()),
        }
        if Instant::now() + 2 * PORT_RETRY_INTERVAL > deadline {
            return Err(io::Error::new(
                ErrorKind::AddrInUse,
                "no local port is free",
            ));
        }
        sleep(PORT_RETRY_INTERVAL).await;
    }
}

/// Whether a connect failed for want of something here, which says nothing of the backend.
pub(crate) fn is_local_failure(error: &io::Error) -> bool {
    is_exhaustion(error) || error.kind() == ErrorKind::AddrInUse
}

/// Linux gives the same error for no port as for no source address, as for `::1` where IPv6 is
/// off. Connecting a UDP socket tells them apart, and sends nothing.
fn has_source(address: &SockAddr) -> bool {
    Socket::new(address.domain(), Type::DGRAM, None).is_ok_and(|udp| udp.connect(address).is_ok())
}

//! A `quinn` client and our server, joined by a path that may delay, reorder and lose datagrams.

use crate::support::LIMITS;
use manyshake_http::{Handler, h3};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Connecting, TokioRuntime, TransportConfig, UdpPoller};
use quinn_proto::{Connection, ConnectionHandle, DatagramEvent, Endpoint, ServerConfig};
use std::io::{self, IoSliceMut};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, Sleep, sleep, sleep_until};

const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 443));

/// The same in both directions. It may be changed at any time.
#[derive(Debug, Default)]
pub struct Path {
    pub delay: Duration,
    /// The time that a datagram takes to leave. One that would wait for 30 others is dropped.
    pub spacing: Duration,
    /// The share of datagrams that is lost. As many again are late.
    pub loss: f64,
    /// Nothing reaches the client, which therefore cannot finish a handshake.
    pub is_one_way: bool,
}

/// Connections of one network resume each other's sessions.
pub struct Network {
    path: Arc<Mutex<Path>>,
    client: quinn::ClientConfig,
    server: Arc<ServerConfig>,
}

impl Network {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// `adjust` changes the client's settings.
    pub fn with(adjust: impl FnOnce(&mut TransportConfig)) -> Self {
        let made = rcgen::generate_simple_self_signed(["a".into()]).unwrap();
        let (cert, key) = (made.cert.der(), made.signing_key.serialize_der());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = rustls::RootCertStore::empty();
        roots.add(cert.clone()).unwrap();
        let mut tls = rustls::ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        (tls.alpn_protocols, tls.enable_early_data) = (vec![h3::ALPN.into()], true);
        let mut client =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let mut transport = TransportConfig::default();
        adjust(transport.max_idle_timeout(None));
        client.transport_config(transport.into());

        let builder = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let mut tls = builder
            .with_single_cert(vec![cert.clone()], key.try_into().unwrap())
            .unwrap();
        (tls.alpn_protocols, tls.max_early_data_size) = (vec![h3::ALPN.into()], u32::MAX);
        let mut server =
            ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls).unwrap()));
        let mut transport = TransportConfig::default();
        h3::configure(transport.max_idle_timeout((2 * LIMITS.idle_time).try_into().ok()));
        server.transport_config(transport.into());
        Self {
            path: Arc::default(),
            client,
            server: server.into(),
        }
    }

    pub fn set(&self, change: impl FnOnce(&mut Path)) {
        change(&mut self.path.lock().unwrap());
    }

    /// Starts a connection, which `app` serves.
    pub fn dial(&self, app: &Rc<impl Handler + 'static>) -> Connecting {
        let ((up, at_server), (down, at_client)) = (self.lane(false), self.lane(true));
        let (endpoint, app) = (
            Endpoint::new(
                Arc::default(),
                Some(self.server.clone()),
                false,
                Some([1; 32]),
            ),
            app.clone(),
        );
        tokio::task::spawn_local(async move {
            let mut link = Link {
                endpoint,
                connection: None,
                input: at_server,
                output: down,
                timer: Box::pin(sleep(Duration::ZERO)),
            };
            // Until the whole ClientHello has come, nothing is known of the client's limits.
            std::future::poll_fn(|cx| link.poll_hello(cx)).await;
            h3::serve(&mut link, &*app, &LIMITS).await;
        });
        let socket = Arc::new(Socket(Mutex::new((up, at_client))));
        let endpoint = quinn::Endpoint::new_with_abstract_socket(
            Default::default(),
            None,
            socket,
            Arc::new(TokioRuntime),
        );
        endpoint
            .unwrap()
            .connect_with(self.client.clone(), ADDRESS, "a")
            .unwrap()
    }

    fn lane(&self, is_down: bool) -> (Lane, UnboundedReceiver<Vec<u8>>) {
        let (sender, receiver) = unbounded_channel();
        let rng = fastrand::Rng::with_seed(is_down.into());
        (
            Lane {
                path: self.path.clone(),
                is_down,
                sender,
                free: Instant::now(),
                rng,
            },
            receiver,
        )
    }
}

/// One direction of a path.
#[derive(Debug)]
struct Lane {
    path: Arc<Mutex<Path>>,
    is_down: bool,
    sender: UnboundedSender<Vec<u8>>,
    free: Instant,
    rng: fastrand::Rng,
}

impl Lane {
    fn send(&mut self, datagram: &[u8]) {
        let (path, now) = (self.path.lock().unwrap(), Instant::now());
        let is_full = self.free > now + 30 * path.spacing;
        if is_full || self.rng.f64() < path.loss || self.is_down && path.is_one_way {
            return;
        }
        self.free = self.free.max(now) + path.spacing;
        let due = self.free + path.delay * (1 + u32::from(self.rng.f64() < path.loss));
        let (sender, datagram) = (self.sender.clone(), datagram.to_vec());
        if due == now {
            return drop(sender.send(datagram));
        }
        tokio::spawn(async move {
            sleep_until(due).await;
            sender.send(datagram)
        });
    }
}

struct Link {
    endpoint: Endpoint,
    connection: Option<(ConnectionHandle, Connection)>,
    input: UnboundedReceiver<Vec<u8>>,
    output: Lane,
    timer: Pin<Box<Sleep>>,
}

impl Link {
    fn poll_hello(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        h3::Link::receive(self, cx);
        match &self.connection {
            Some((_, connection)) if connection.crypto_session().handshake_data().is_some() => {
                Poll::Ready(())
            }
            _ => Poll::Pending,
        }
    }
}

impl h3::Link for Link {
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection.as_mut().unwrap().1
    }

    fn receive(&mut self, cx: &mut Context<'_>) {
        let (now, scratch) = (Instant::now().into_std(), &mut Vec::new());
        while let Poll::Ready(Some(datagram)) = self.input.poll_recv(cx) {
            match self
                .endpoint
                .handle(now, ADDRESS, None, None, datagram[..].into(), scratch)
            {
                Some(DatagramEvent::NewConnection(incoming)) => {
                    self.connection = self.endpoint.accept(incoming, now, scratch, None).ok()
                }
                Some(DatagramEvent::ConnectionEvent(_, event)) => {
                    self.connection().handle_event(event)
                }
                _ => {}
            }
        }
        if let Some((handle, connection)) = &mut self.connection {
            connection.handle_timeout(now);
            while let Some(event) = connection.poll_endpoint_events() {
                self.endpoint
                    .handle_event(*handle, event)
                    .into_iter()
                    .for_each(|event| connection.handle_event(event));
            }
        }
    }

    fn transmit(&mut self, cx: &mut Context<'_>) {
        let (now, mut datagram) = (Instant::now().into_std(), Vec::new());
        while self
            .connection()
            .poll_transmit(now, 1, &mut datagram)
            .is_some()
        {
            self.output.send(&std::mem::take(&mut datagram));
        }
        if let Some(due) = self.connection().poll_timeout() {
            // The clock stands still while a task is ready, and it counts milliseconds.
            self.timer
                .as_mut()
                .reset(due.max(now + Duration::from_millis(1)).into());
            assert!(self.timer.as_mut().poll(cx).is_pending());
        }
    }
}

/// The client's.
#[derive(Debug)]
struct Socket(Mutex<(Lane, UnboundedReceiver<Vec<u8>>)>);

#[derive(Debug)]
struct Writable;

impl UdpPoller for Writable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl AsyncUdpSocket for Socket {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(Writable)
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.0.lock().unwrap().0.send(transmit.contents);
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let Some(datagram) = ready!(self.0.lock().unwrap().1.poll_recv(cx)) else {
            return Poll::Pending;
        };
        let len = datagram.len();
        buffers[0][..len].copy_from_slice(&datagram);
        (meta[0].addr, meta[0].len, meta[0].stride) = (ADDRESS, len, len);
        Poll::Ready(Ok(1))
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(ADDRESS)
    }
}

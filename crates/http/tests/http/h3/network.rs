//! A `quinn` client and our server, joined by a path that may delay, reorder and lose datagrams.

use crate::support::LIMITS;
use manyshake_http::{Handler, h3};
use manyshake_quic_proto::stateless::UnmatchedPacket;
use manyshake_quic_proto::{
    CidGenerator, CongestionControl, Connection, ConnectionConfig, DatagramInfo, MAX_MTU, MIN_MTU,
    ResetToken, TOKEN_LEN,
};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::quic::{HandshakeData, initial_keys, session};
use manyshake_tls::{Sites, testing::quic_pair};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, Connecting, TokioRuntime, TransportConfig, UdpPoller};
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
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
    sites: Arc<Sites>,
}

impl Network {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    /// `adjust` changes the client's settings.
    pub fn with(adjust: impl FnOnce(&mut TransportConfig)) -> Self {
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let (tls, sites) = quic_pair(provider, Ciphers::LIBRARY, 0);
        let mut client =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let mut transport = TransportConfig::default();
        adjust(transport.max_idle_timeout(None));
        client.transport_config(transport.into());
        Self {
            path: Arc::default(),
            client,
            sites: Arc::new(sites),
        }
    }

    pub fn set(&self, change: impl FnOnce(&mut Path)) {
        change(&mut self.path.lock().unwrap());
    }

    /// Starts a connection, which `app` serves.
    pub fn dial(&self, app: &Rc<impl Handler + 'static>) -> Connecting {
        let ((up, at_server), (down, at_client)) = (self.lane(false), self.lane(true));
        let (sites, app) = (self.sites.clone(), app.clone());
        tokio::task::spawn_local(async move {
            let mut link = Link::accept(sites, at_server, down).await;
            std::future::poll_fn(|cx| link.poll_agreement(cx)).await;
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
    connection: Connection,
    input: UnboundedReceiver<Vec<u8>>,
    output: Lane,
    timer: Pin<Box<Sleep>>,
}

struct Counting;

impl CidGenerator for Counting {
    fn id(&self, sequence: u32) -> ([u8; 16], ResetToken) {
        ([sequence as u8; 16], [!sequence as u8; 16])
    }

    fn address_token(&self, _: IpAddr) -> [u8; TOKEN_LEN] {
        [1; TOKEN_LEN]
    }

    fn random(&self) -> [u8; 8] {
        [1; 8]
    }
}

impl Link {
    async fn accept(
        sites: Arc<Sites>,
        mut input: UnboundedReceiver<Vec<u8>>,
        output: Lane,
    ) -> Self {
        let first = input.recv().await.unwrap();
        let Some(UnmatchedPacket::Initial { ids, .. }) = UnmatchedPacket::read(&first) else {
            panic!("no Initial packet");
        };
        let start = ConnectionConfig {
            peer: ADDRESS,
            ids,
            keys: initial_keys(Ciphers::LIBRARY, &ids.destination),
            issuer: Box::new(Counting),
            limits: h3::stream_limits(&LIMITS),
            idle_time: 2 * LIMITS.idle_time,
            is_validated: false,
            congestion_control: CongestionControl::Cubic,
            allows_migration: true,
            largest_datagram: MIN_MTU,
        };
        let connection = Connection::new(start, Instant::now().into(), |own| session(sites, own));
        let timer = Box::pin(sleep(Duration::ZERO));
        let mut link = Self {
            connection,
            input,
            output,
            timer,
        };
        link.take(first);
        link
    }

    fn take(&mut self, mut datagram: Vec<u8>) {
        let arrival = DatagramInfo {
            time: Instant::now().into(),
            peer: ADDRESS,
            ecn: 0,
        };
        self.connection.receive(arrival, &mut datagram);
    }

    fn poll_agreement(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        h3::QuicTransport::receive(self, cx);
        if HandshakeData::take_from(self.connection.session()).is_some() {
            return Poll::Ready(());
        }
        h3::QuicTransport::transmit(self, cx);
        Poll::Pending
    }
}

impl h3::QuicTransport for Link {
    fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    fn receive(&mut self, cx: &mut Context<'_>) {
        while let Poll::Ready(Some(datagram)) = self.input.poll_recv(cx) {
            self.take(datagram);
        }
        self.connection.handle_timeout(Instant::now().into());
    }

    fn transmit(&mut self, cx: &mut Context<'_>) {
        let (now, mut buffer) = (Instant::now().into_std(), [0; MAX_MTU]);
        while let Some(transmit) = self.connection.poll_transmit(now, &mut buffer, 1) {
            self.output.send(&buffer[..transmit.len]);
            if self.connection.streams().has_events() {
                break;
            }
        }
        if let Some(due) = self.connection.next_timeout() {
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

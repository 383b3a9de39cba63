//! A blocking QUIC client with just enough HTTP/3 to exercise the transport.

mod keys;
mod relay;

pub use keys::{OpenKeys, as_frames};
pub use relay::{Impairments, Relay};

use super::{PATIENCE, Server, Tls, has_bytes, wait_until};
use bytes::{Buf, Bytes};
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Connecting, ConnectionError, Endpoint, EndpointConfig, TransportConfig};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, mpsc};
use tokio::runtime::{Builder, Handle};

/// Keeps connections going while tests block.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

#[track_caller]
pub fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(work.await).is_ok() });
    result.recv_timeout(PATIENCE).unwrap()
}

/// A handshake under way, from a port of its own.
pub struct PendingQuic(Endpoint, Connecting, String);

impl PendingQuic {
    /// Offers h3, unless `tls` offers something else.
    pub fn new(tls: &Tls, address: SocketAddr) -> Self {
        Self::with(tls, address, |config| config)
    }

    /// Likewise, with the client's settings changed.
    pub fn with(
        tls: &Tls,
        address: SocketAddr,
        change: impl FnOnce(&mut ClientConfig) -> &mut ClientConfig,
    ) -> Self {
        let mut config = tls.config.clone();
        if config.alpn_protocols.is_empty() {
            config.alpn_protocols = vec![b"h3".into()];
        }
        let crypto = QuicClientConfig::try_from(config).unwrap();
        let mut transport = TransportConfig::default();
        transport
            .max_idle_timeout(None)
            .initial_rtt(std::time::Duration::from_millis(50));
        let mut config = ClientConfig::new(Arc::new(crypto));
        change(config.transport_config(transport.into()));

        let _entered = RUNTIME.enter();
        let mut own = EndpointConfig::default();
        own.max_udp_payload_size(9000).unwrap();
        let bind = |source| UdpSocket::bind(source).unwrap();
        let socket = tls.source.map_or_else(|| loopback_socket(address), bind);
        let mut endpoint = Endpoint::new(own, None, socket, Arc::new(quinn::TokioRuntime)).unwrap();
        endpoint.set_default_client_config(config);
        let connecting = endpoint.connect(address, &tls.name).unwrap();
        Self(endpoint, connecting, tls.name.clone())
    }

    #[track_caller]
    pub fn finish(self) -> Result<Quic, ConnectionError> {
        block_on(async { Quic::over(self.0, self.1.await?, self.2).await })
    }

    /// Ends once the client has the server's Finished, and speaks no HTTP.
    #[track_caller]
    pub fn finish_bare(self) -> quinn::Connection {
        block_on(self.1).unwrap()
    }

    /// Goes on before the handshake is over, if it has a ticket for that. The second value tells
    /// whether the server took the early data.
    pub fn early(self) -> Result<(Quic, quinn::ZeroRttAccepted), Box<Self>> {
        match self.1.into_0rtt() {
            Ok((connection, accepted)) => Ok((
                block_on(Quic::over(self.0, connection, self.2)).unwrap(),
                accepted,
            )),
            Err(connecting) => Err(Box::new(Self(self.0, connecting, self.2))),
        }
    }
}

#[derive(Clone)]
pub struct Quic {
    pub endpoint: Endpoint,
    pub connection: quinn::Connection,
    sender: h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>,
    name: String,
}

impl Quic {
    #[track_caller]
    pub fn connect(tls: &Tls, address: SocketAddr) -> Self {
        PendingQuic::new(tls, address).finish().unwrap()
    }

    /// From the same port, since each of quinn's has megabytes of buffers.
    #[track_caller]
    pub fn connect_again(&self) -> Self {
        let _entered = RUNTIME.enter();
        let connecting = (self.endpoint).connect(self.connection.remote_address(), &self.name);
        let pending = PendingQuic(
            self.endpoint.clone(),
            connecting.unwrap(),
            self.name.clone(),
        );
        pending.finish().unwrap()
    }

    /// It fails if the server closes the connection first, as it may once it has judged the client.
    async fn over(
        endpoint: Endpoint,
        connection: quinn::Connection,
        name: String,
    ) -> Result<Self, ConnectionError> {
        let client = h3::client::new(h3_quinn::Connection::new(connection.clone()));
        let Ok((mut driver, sender)) = client.await else {
            return Err(connection.closed().await);
        };
        tokio::spawn(async move { driver.wait_idle().await });
        Ok(Self {
            endpoint,
            connection,
            sender,
            name,
        })
    }

    /// The body of a 200.
    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<u8> {
        block_on(self.fetch("GET", path, Vec::new(), |_| ())).unwrap()
    }

    /// The same for any request. `on_data` is told how much has come so far.
    pub fn fetch<F: FnMut(usize) + Send + 'static>(
        &self,
        method: &str,
        path: &str,
        body: Vec<u8>,
        mut on_data: F,
    ) -> impl Future<Output = Result<Vec<u8>, h3::error::StreamError>> + Send + use<F> {
        let request = http::Request::builder().method(method);
        let request = request
            .uri(format!("https://{}{path}", self.name))
            .body(())
            .unwrap();
        let mut sender = self.sender.clone();
        async move {
            let mut stream = sender.send_request(request).await?;
            if !body.is_empty() {
                stream.send_data(body.into()).await?;
            }
            stream.finish().await?;
            assert_eq!(stream.recv_response().await?.status(), 200);
            let mut received = Vec::new();
            while let Some(mut data) = stream.recv_data().await? {
                received.extend_from_slice(&data.copy_to_bytes(data.remaining()));
                on_data(received.len());
            }
            Ok(received)
        }
    }

    /// Goes on from another port.
    pub fn change_address(&self) {
        let _entered = RUNTIME.enter();
        self.endpoint
            .rebind(loopback_socket(self.connection.remote_address()))
            .unwrap();
    }

    /// Waits until the server has closed the connection, and says how.
    #[track_caller]
    pub fn closed(&self) -> ConnectionError {
        let connection = self.connection.clone();
        block_on(async move { connection.closed().await })
    }
}

/// `count` clients, whose hellos the server finds all at once, each fetch the built-in page.
pub fn serve_crowd(server: &Server, count: usize) {
    let relays: Vec<_> = (0..count)
        .map(|_| Relay::new(server.address, Impairments::default()))
        .collect();
    let crowd: Vec<_> = server.while_frozen(|| {
        let crowd = relays
            .iter()
            .map(|relay| PendingQuic::new(&Tls::new(), relay.address))
            .collect();
        wait_until("the hellos are on their way", || {
            relays
                .iter()
                .all(|relay| relay.from_client.load(Relaxed) >= 2)
        });
        crowd
    });
    for client in crowd {
        assert_welcomes(&client.finish().unwrap());
    }
}

#[track_caller]
pub fn assert_welcomes(quic: &Quic) {
    assert!(has_bytes(&quic.get("/"), b"manyshake is working"));
}

/// A socket that can reach `address`.
pub fn loopback_socket(address: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind(if address.is_ipv4() {
        "127.0.0.1:0"
    } else {
        "[::1]:0"
    })
    .unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// The datagrams that a new client starts with: its whole hello.
pub fn first_flight(tls: &Tls) -> Vec<Vec<u8>> {
    hello_flights(tls).next().unwrap()
}

/// That, and then what the client sends each time that no answer has come.
pub fn hello_flights(tls: &Tls) -> impl Iterator<Item = Vec<Vec<u8>>> + use<> {
    let mut config = tls.config.clone();
    config.alpn_protocols = vec![b"h3".into()];
    let config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(config).unwrap()));
    let mut endpoint = quinn_proto::Endpoint::new(Arc::default(), None, false, None);
    let (mut now, nowhere) = (std::time::Instant::now(), ([127, 0, 0, 1], 1).into());
    let (_, mut connection) = endpoint.connect(now, config, nowhere, &tls.name).unwrap();
    std::iter::repeat_with(move || {
        let next = || {
            let mut datagram = Vec::new();
            let transmit = connection.poll_transmit(now, 1, &mut datagram);
            transmit.map(|_| datagram)
        };
        let flight = std::iter::from_fn(next).collect();
        now = connection.poll_timeout().unwrap();
        connection.handle_timeout(now);
        flight
    })
}

//! Blocking rustls clients that verify the server, and leave the socket within reach.

use super::pki::AUTHORITY;
use super::{Key, PATIENCE, Server, assert_same, has_bytes};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{
    AlertDescription, ClientConfig, ClientConnection, RootCertStore, SignatureScheme,
    SupportedCipherSuite, SupportedProtocolVersion,
};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

/// What a client offers. Connections from one value, or its clones, resume each other's sessions.
#[derive(Clone)]
pub struct Tls {
    pub config: ClientConfig,
    pub(super) name: String,
    pub(crate) source: Option<SocketAddr>,
}

impl Tls {
    /// Asks for `localhost`, with all that rustls supports.
    pub fn new() -> Self {
        Self::custom(default_provider(), rustls::ALL_VERSIONS)
    }

    pub fn version(version: &'static SupportedProtocolVersion) -> Self {
        Self::custom(default_provider(), &[version])
    }

    pub fn suite(suite: SupportedCipherSuite) -> Self {
        let provider = CryptoProvider {
            cipher_suites: vec![suite],
            ..default_provider()
        };
        Self::custom(provider, &[suite.version()])
    }

    /// Takes no other signature in the handshake than `scheme`.
    pub fn scheme(version: &'static SupportedProtocolVersion, scheme: SignatureScheme) -> Self {
        let mut provider = default_provider();
        let mapping = &mut provider.signature_verification_algorithms.mapping;
        *mapping = std::slice::from_ref(mapping.iter().find(|row| row.0 == scheme).unwrap());
        Self::custom(provider, &[version])
    }

    pub fn custom(
        provider: CryptoProvider,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(AUTHORITY.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(versions).unwrap();
        Self {
            config: builder.with_root_certificates(roots).with_no_client_auth(),
            name: "localhost".into(),
            source: None,
        }
    }

    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Has it come from 127.0.0.`host`.
    pub fn source(mut self, host: u8) -> Self {
        self.source = Some(([127, 0, 0, host], 0).into());
        self
    }

    /// Like [`dial`], from its source.
    #[track_caller]
    pub fn dial(&self, address: SocketAddr) -> TcpStream {
        dial_from(self.source, address)
    }

    pub fn alpn(mut self, protocols: &[&str]) -> Self {
        self.config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        self
    }

    /// Connects, and completes the handshake.
    #[track_caller]
    pub fn connect(&self, server: &Server) -> Client {
        self.over(self.dial(server.address)).handshake().unwrap()
    }

    /// A client that has sent nothing yet.
    pub fn over(&self, socket: TcpStream) -> Client {
        let name = self.name.clone().try_into().unwrap();
        let mut tls = ClientConnection::new(Arc::new(self.config.clone()), name).unwrap();
        tls.set_buffer_limit(None);
        Client { tls, socket }
    }
}

/// Reading never writes to the socket, and writing never reads from it.
pub struct Client {
    pub tls: ClientConnection,
    pub socket: TcpStream,
}

impl Client {
    pub fn handshake(mut self) -> io::Result<Self> {
        self.handshake_but_for_last_flight()?;
        self.flush()?;
        Ok(self)
    }

    /// In TLS 1.3 the client's Finished is then among [`Self::unsent`].
    pub fn handshake_but_for_last_flight(&mut self) -> io::Result<()> {
        while self.tls.is_handshaking() {
            self.flush()?;
            if self.receive()? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// Takes the records that wait to be sent.
    pub fn unsent(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).unwrap();
        }
        records
    }

    /// [`Self::unsent`], with `data` at the end.
    pub fn seal(&mut self, data: &[u8]) -> Vec<u8> {
        self.tls.writer().write_all(data).unwrap();
        self.unsent()
    }

    /// Sends `close_notify`, and no FIN.
    pub fn close_notify(&mut self) {
        self.tls.send_close_notify();
        self.flush().unwrap();
    }

    #[track_caller]
    pub fn assert_echoes(&mut self, data: &[u8]) {
        for piece in data.chunks(48 << 10) {
            self.write_all(piece).unwrap();
            assert_same(&read_exactly(&mut *self, piece.len()), piece);
        }
    }

    /// Whether the server's certificate is for `key`.
    pub fn was_shown(&self, key: Key) -> bool {
        let leaf = &self.tls.peer_certificates().unwrap()[0];
        has_bytes(leaf, key.pair().public_key_raw())
    }

    pub fn receive(&mut self) -> io::Result<usize> {
        let count = self.tls.read_tls(&mut self.socket)?;
        self.tls.process_new_packets().map_err(io::Error::other)?;
        Ok(count)
    }
}

impl Read for Client {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.tls.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            // Data that came before an alert is delivered before it.
            let state = self.tls.process_new_packets();
            state.map_err(io::Error::other)?;
            self.tls.read_tls(&mut self.socket)?;
            let _ = self.tls.process_new_packets();
        }
    }
}

impl Write for Client {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let count = self.tls.writer().write(&data[..data.len().min(1 << 20)])?;
        self.flush().map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        let records = self.unsent();
        self.socket.write_all(&records)
    }
}

/// How a stream ended.
#[derive(Debug, PartialEq)]
pub enum End {
    /// `close_notify` for a [`Client`], and a FIN for a socket.
    Clean,
    /// A FIN without `close_notify`.
    CutOff,
    Reset,
    Alert(AlertDescription),
}

impl From<io::Error> for End {
    #[track_caller]
    fn from(error: io::Error) -> Self {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        match (error.kind(), cause) {
            (_, Some(rustls::Error::AlertReceived(alert))) => Self::Alert(*alert),
            (ErrorKind::UnexpectedEof, _) => Self::CutOff,
            (ErrorKind::ConnectionReset | ErrorKind::BrokenPipe, _) => Self::Reset,
            _ => panic!("the stream did not end: {error}"),
        }
    }
}

#[track_caller]
pub fn read_to_end(mut stream: impl Read) -> (Vec<u8>, End) {
    let mut bytes = Vec::new();
    match stream.read_to_end(&mut bytes) {
        Ok(_) => (bytes, End::Clean),
        Err(error) => (bytes, End::from(error)),
    }
}

#[track_caller]
pub fn read_exactly(mut stream: impl Read, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

/// One TLS record, with its header.
#[track_caller]
pub fn read_record(mut socket: impl Read) -> Vec<u8> {
    let mut record = read_exactly(&mut socket, 5);
    let len = u16::from_be_bytes([record[3], record[4]]);
    record.extend(read_exactly(socket, len.into()));
    record
}

/// A TCP connection that never blocks for ever.
#[track_caller]
pub fn dial(address: SocketAddr) -> TcpStream {
    dial_from(None, address)
}

#[track_caller]
fn dial_from(source: Option<SocketAddr>, address: SocketAddr) -> TcpStream {
    let domain = socket2::Domain::for_address(address);
    let socket = socket2::Socket::new(domain, socket2::Type::STREAM, None).unwrap();
    source.inspect(|&source| socket.bind(&source.into()).unwrap());
    socket.connect_timeout(&address.into(), PATIENCE).unwrap();
    let socket = TcpStream::from(socket);
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

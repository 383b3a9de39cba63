//! One client, and the checks of its handshakes.

use crate::flags::Mode;
use crate::site::Site;
use crate::stream::Stream;
use crate::{h1, h3};
use anyhow::{Result, bail, ensure};
use rustls::client::Resumption;
use rustls::{ClientConfig, HandshakeKind};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// rustls keeps no session at all in a cache much smaller than this.
const SESSIONS: usize = 32;

pub type TlsStream = tokio_rustls::client::TlsStream<TcpStream>;

#[derive(Clone)]
pub struct Client {
    pub site: &'static Site,
    pub tls: ClientConfig,
    /// For HTTP/3.
    endpoint: Option<quinn::Endpoint>,
}

pub enum Connection {
    H1(Box<TlsStream>),
    H2(h2::client::SendRequest<bytes::Bytes>),
    H3(h3::Connection),
}

impl Client {
    /// Idle QUIC clients share a socket, as each of quinn's has megabytes of buffers.
    pub fn all(site: &'static Site) -> Result<Vec<Self>> {
        let (mut tls, mut endpoint) = (site.tls_config()?, None);
        let client = |_| {
            if site.flags.alpn == "h3" && (endpoint.is_none() || site.flags.mode != Mode::Idle) {
                endpoint = Some(h3::endpoint(&site.flags)?);
            }
            tls.resumption = Resumption::in_memory_sessions(SESSIONS);
            Ok(Self {
                site,
                tls: tls.clone(),
                endpoint: endpoint.clone(),
            })
        };
        (0..site.flags.connections).map(client).collect()
    }

    pub async fn connect(&self, kind: HandshakeKind) -> Result<Connection> {
        if let Some(endpoint) = &self.endpoint {
            ensure!(kind == HandshakeKind::Full, "QUIC sessions are not resumed");
            return Ok(Connection::H3(h3::connect(self, endpoint).await?));
        }
        let stream = self.handshake(kind).await?;
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Ok(Connection::H1(stream.into()));
        }
        let (stream_window, window) = self.site.flags.windows();
        let mut builder = h2::client::Builder::new();
        builder
            .initial_window_size(stream_window)
            .initial_connection_window_size(window);
        let (sender, connection) = builder.enable_push(false).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(Connection::H2(sender))
    }

    pub async fn handshake(&self, kind: HandshakeKind) -> Result<TlsStream> {
        let socket = TcpStream::connect(self.site.flags.address).await?;
        socket.set_nodelay(true)?;
        let connector = TlsConnector::from(std::sync::Arc::new(self.tls.clone()));
        let name = self.site.name.as_str().try_into()?;
        let stream = connector.connect(name, socket).await?;
        let tls = stream.get_ref().1;
        let (made, alpn) = (tls.handshake_kind(), tls.alpn_protocol());
        ensure!(made == Some(kind), "a handshake is {made:?}, not {kind:?}");
        ensure!(
            alpn.is_some() || self.tls.alpn_protocols.is_empty(),
            "ALPN was not agreed"
        );
        let group = tls.negotiated_key_exchange_group().map(|g| g.name());
        let wanted = self.tls.crypto_provider().kx_groups[0].name();
        ensure!(group == Some(wanted), "the group is {group:?}");
        Ok(stream)
    }
}

impl Connection {
    pub async fn request(&mut self, site: &Site) -> Result<()> {
        self.open(site, &site.flags.url).await?.finish(site).await
    }

    /// Sends a request's head.
    pub async fn open(&mut self, site: &Site, url: &http::Uri) -> Result<Stream<'_>> {
        let request = site.request(url)?;
        Ok(match self {
            Self::H1(stream) => {
                let mut stream = Stream::Raw(stream);
                stream.send(h1::head(&request)?.into()).await?;
                stream
            }
            Self::H2(sender) => {
                std::future::poll_fn(|cx| sender.poll_ready(cx)).await?;
                let is_all = request.method() == http::Method::GET;
                let (response, stream) = sender.send_request(request, is_all)?;
                Stream::H2(stream, Some(response), None)
            }
            Self::H3(h3) => Stream::H3(h3.sender.send_request(request).await?.into()),
        })
    }

    /// A handle for further streams.
    pub fn share(&self) -> Result<Self> {
        Ok(match self {
            Self::H1(_) => bail!("HTTP/1.1 has no streams"),
            Self::H2(sender) => Self::H2(sender.clone()),
            Self::H3(connection) => Self::H3(connection.clone()),
        })
    }

    pub async fn expect_ticket(&self) -> Result<()> {
        let has_one = match self {
            Self::H1(stream) => stream.get_ref().1.tls13_tickets_received() > 0,
            Self::H2(_) => bail!("tickets are not counted on HTTP/2"),
            Self::H3(connection) => connection.gets_ticket().await,
        };
        ensure!(has_one, "the server issued no ticket");
        Ok(())
    }

    pub async fn close(self) -> Result<()> {
        match self {
            Self::H1(mut stream) => stream.shutdown().await?,
            Self::H2(_) => {}
            Self::H3(connection) => connection.close().await,
        }
        Ok(())
    }
}

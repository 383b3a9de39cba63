//! What the protocols share: the TLS settings, the request and the checks.

use crate::flags::{Flags, Group, Mode};
use crate::{h1, h2, h3};
use anyhow::{Context, Result, bail, ensure};
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, HandshakeKind};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

/// rustls keeps no session at all in a cache much smaller than this.
const SESSIONS: usize = 32;

pub type TlsStream = tokio_rustls::client::TlsStream<TcpStream>;

pub struct Site {
    pub flags: Flags,
    pub name: String,
    expected: Vec<u8>,
}

#[derive(Clone)]
pub struct Client {
    pub site: &'static Site,
    pub tls: ClientConfig,
    /// For HTTP/3.
    endpoint: Option<quinn::Endpoint>,
}

pub enum Connection {
    H1(Box<TlsStream>),
    H2(h2::Sender),
    H3(h3::Connection),
}

/// The part of a response's body that has not come yet.
pub struct Expected<'a>(&'a [u8]);

impl Site {
    pub fn new(flags: Flags) -> Result<&'static Self> {
        Ok(Box::leak(Box::new(Self {
            name: flags.url.host().context("the URL has no host")?.into(),
            expected: std::fs::read(&flags.expect).context("cannot read --expect")?,
            flags,
        })))
    }

    /// Idle QUIC clients share a socket, as each of quinn's has megabytes of buffers.
    pub fn clients(&'static self) -> Result<Vec<Client>> {
        let (mut tls, mut endpoint) = (self.tls_config()?, None);
        let client = |_| {
            if self.flags.alpn == "h3" && (endpoint.is_none() || self.flags.mode != Mode::Idle) {
                endpoint = Some(h3::endpoint(&self.flags)?);
            }
            tls.resumption = Resumption::in_memory_sessions(SESSIONS);
            Ok(Client {
                site: self,
                tls: tls.clone(),
                endpoint: endpoint.clone(),
            })
        };
        (0..self.flags.connections).map(client).collect()
    }

    pub fn request(&self) -> Result<http::Request<()>> {
        let request = http::Request::get(self.flags.url.clone());
        Ok(request.header("user-agent", "load").body(())?)
    }

    pub fn response(&self, status: u16) -> Result<Expected<'_>> {
        ensure!(status == 200, "the status is {status}");
        Ok(Expected(&self.expected))
    }

    /// rustls refuses a server that answers with a group or a suite that was not offered.
    fn tls_config(&self) -> Result<ClientConfig> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&self.flags.ca).context("cannot read --ca")?)?;
        let provider = CryptoProvider {
            cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![match self.flags.group {
                Group::X25519 => kx_group::X25519,
                Group::X25519mlkem768 => kx_group::X25519MLKEM768,
            }],
            ..default_provider()
        };
        let mut tls = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![self.flags.alpn.clone().into()];
        Ok(tls)
    }
}

impl Client {
    pub async fn connect(&self, kind: HandshakeKind) -> Result<Connection> {
        if let Some(endpoint) = &self.endpoint {
            ensure!(kind == HandshakeKind::Full, "QUIC sessions are not resumed");
            return Ok(Connection::H3(h3::connect(self, endpoint).await?));
        }
        let socket = TcpStream::connect(self.site.flags.address).await?;
        socket.set_nodelay(true)?;
        let connector = TlsConnector::from(std::sync::Arc::new(self.tls.clone()));
        let stream = connector
            .connect(self.site.name.as_str().try_into()?, socket)
            .await?;
        let tls = stream.get_ref().1;
        let made = tls.handshake_kind();
        ensure!(made == Some(kind), "a handshake is {made:?}, not {kind:?}");
        Ok(match tls.alpn_protocol().context("ALPN was not agreed")? {
            b"h2" => Connection::H2(h2::connect(stream).await?),
            _ => Connection::H1(stream.into()),
        })
    }
}

impl Connection {
    pub async fn request(&mut self, site: &Site) -> Result<()> {
        match self {
            Self::H1(stream) => h1::request(site, stream).await,
            Self::H2(sender) => h2::request(site, sender).await,
            Self::H3(connection) => connection.request(site).await,
        }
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

impl Expected<'_> {
    pub fn take(&mut self, data: &[u8]) -> Result<()> {
        self.0 = (self.0.strip_prefix(data)).context("a response has the wrong bytes")?;
        Ok(())
    }

    pub fn end(&self) -> Result<()> {
        let missing = self.0.len();
        ensure!(missing == 0, "a response is {missing} bytes short");
        Ok(())
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }
}

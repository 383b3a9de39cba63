//! One client, and the checks of its handshakes.

use crate::site::Site;
use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::{ClientConfig, HandshakeKind};
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

/// rustls keeps no session at all in a cache much smaller than this.
const SESSIONS: usize = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Group {
    X25519,
    X25519mlkem768,
}

#[derive(Clone)]
pub struct Visitor {
    pub site: Arc<Site>,
    group: &'static dyn SupportedKxGroup,
    config: ClientConfig,
}

impl Visitor {
    pub fn many(site: Arc<Site>, group: Group, count: u16) -> Result<Vec<Self>> {
        let group = match group {
            Group::X25519 => kx_group::X25519,
            Group::X25519mlkem768 => kx_group::X25519MLKEM768,
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add(site.ca.clone())?;
        let provider = CryptoProvider {
            cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
            kx_groups: vec![group],
            ..default_provider()
        };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let first = Self {
            site,
            group,
            config,
        };
        let mut visitors = vec![first; count.into()];
        for visitor in &mut visitors {
            visitor.config.resumption = Resumption::in_memory_sessions(SESSIONS);
        }
        Ok(visitors)
    }

    /// A handshake of this kind, a request by HTTP/1.1, and a close.
    pub async fn visit(self, kind: HandshakeKind) -> Result<()> {
        let mut stream = self.connect(b"http/1.1", kind).await?;
        self.site.get_h1(&mut stream).await?;
        let tickets = stream.get_ref().1.tls13_tickets_received();
        // Some servers renew no ticket, and let the first be used again.
        let is_resumed = kind == HandshakeKind::Resumed;
        ensure!(tickets > 0 || is_resumed, "the server issued no ticket");
        Ok(stream.shutdown().await?)
    }

    pub async fn connect_h1(&self) -> Result<TlsStream<TcpStream>> {
        self.connect(b"http/1.1", HandshakeKind::Full).await
    }

    /// The connection lasts as long as what this returns.
    pub async fn connect_h2(&self) -> Result<SendRequest<Bytes>> {
        let stream = self.connect(b"h2", HandshakeKind::Full).await?;
        let mut builder = h2::client::Builder::new();
        let (sender, connection) = builder.enable_push(false).handshake(stream).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn connect(&self, alpn: &[u8], kind: HandshakeKind) -> Result<TlsStream<TcpStream>> {
        let mut config = self.config.clone();
        config.alpn_protocols = vec![alpn.into()];
        let name = self.site.name()?.to_owned().try_into()?;
        let socket = TcpStream::connect(self.site.address).await?;
        socket.set_nodelay(true)?;
        let connector = TlsConnector::from(Arc::new(config));
        let stream = connector.connect(name, socket).await?;

        let tls = stream.get_ref().1;
        let group = tls.negotiated_key_exchange_group().map(|g| g.name());
        ensure!(group == Some(self.group.name()), "the group is {group:?}");
        let made = tls.handshake_kind();
        ensure!(made == Some(kind), "a handshake is {made:?}, not {kind:?}");
        ensure!(tls.alpn_protocol() == Some(alpn), "ALPN was not agreed");
        Ok(stream)
    }
}

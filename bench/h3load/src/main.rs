//! A load generator for HTTP/3, on the quinn and h3 crates.

#![forbid(unsafe_code)]

mod grease;
mod tickets;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, Bytes};
use clap::Parser;
use grease::WithoutGrease;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Endpoint, EndpointConfig, TransportConfig};
use rustls::crypto::aws_lc_rs::{cipher_suite, default_provider, kx_group};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use socket2::{Domain, Socket, Type};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tickets::Tickets;
use tokio::task::JoinSet;

const H3_NO_ERROR: u32 = 0x100;
const TICKET_PATIENCE: Duration = Duration::from_secs(5);

type Sender = h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>;

/// Makes HTTP/3 requests (AES-128-GCM, no resumption), and fails unless each response is a
/// 200 with the expected bytes.
#[derive(Parser)]
struct Flags {
    /// The server: an IPv4 address on loopback, or in 198.18.0.0/15, the range for benchmarks
    #[arg(value_parser = own_address)]
    address: SocketAddr,
    /// What to ask for
    url: http::Uri,
    /// The server's certificate, or its issuer's
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// The body of each response
    #[arg(long, value_name = "FILE")]
    expect: PathBuf,
    /// The only key exchange to offer
    #[arg(long, ignore_case = true, default_value = "x25519")]
    group: Group,
    /// Requests in all
    #[arg(long, default_value_t = 1)]
    requests: u64,
    /// Connections, each from a port of its own unless they are idle
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// Requests that each connection has under way at once
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    streams: u16,
    /// The largest datagram to take. The default is what browsers take.
    #[arg(long, default_value_t = 1472)]
    datagram: u16,
    /// Makes one request on each connection, prints "paused", waits for a line on standard input,
    /// and then uses each connection again
    #[arg(long, conflicts_with_all = ["requests", "streams"])]
    idle: bool,
    /// Pauses likewise, and then makes all the connections at once. Each makes one request, and
    /// must earn a ticket.
    #[arg(long, conflicts_with_all = ["requests", "streams", "idle"])]
    visits: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Group {
    X25519,
    X25519mlkem768,
}

struct Load {
    flags: Flags,
    tls: rustls::ClientConfig,
    expected: Vec<u8>,
    started: AtomicU64,
    succeeded: AtomicU64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let load = Arc::new(Load {
        tls: tls_config(&flags)?,
        expected: std::fs::read(&flags.expect).context("cannot read --expect")?,
        started: 0.into(),
        succeeded: 0.into(),
        flags,
    });
    match load.flags {
        Flags { idle: true, .. } => load.stay_idle().await,
        Flags { visits: true, .. } => load.visit_at_once().await,
        _ => load.run().await,
    }
}

impl Load {
    async fn run(self: Arc<Self>) -> Result<()> {
        let connections: JoinSet<_> = (0..self.flags.connections)
            .map(|_| self.clone().connection())
            .collect();
        let (mut datagrams, mut bytes) = (0, 0);
        for received in connections.join_all().await {
            let received = received?;
            (datagrams, bytes) = (datagrams + received.datagrams, bytes + received.bytes);
        }
        let succeeded = self.succeeded.load(Relaxed);
        println!(
            "{succeeded} succeeded, in {datagrams} datagrams of {} bytes on average",
            bytes / datagrams.max(1)
        );
        Ok(())
    }

    /// One at a time, so that the server's memory shows no peak of handshakes. They share a socket,
    /// as each of quinn's has megabytes of buffers.
    async fn stay_idle(&self) -> Result<()> {
        let (endpoint, mut senders) = (self.endpoint()?, Vec::new());
        for _ in 0..self.flags.connections {
            let (_, mut sender) = self.connect(&endpoint, Arc::default()).await?;
            self.request(&mut sender).await?;
            senders.push(sender);
        }
        pause().await?;
        for sender in &mut senders {
            let again = self.request(sender).await;
            again.context("a connection did not outlast the pause")?;
        }
        println!("{} succeeded", senders.len());
        Ok(())
    }

    async fn visit_at_once(self: Arc<Self>) -> Result<()> {
        let endpoints = (0..self.flags.connections).map(|_| self.endpoint());
        let endpoints: Vec<_> = endpoints.collect::<Result<_>>()?;
        pause().await?;
        let visits: JoinSet<_> = endpoints
            .into_iter()
            .map(|e| self.clone().visit(e))
            .collect();
        visits
            .join_all()
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        println!("{} succeeded", self.flags.connections);
        Ok(())
    }

    async fn visit(self: Arc<Self>, endpoint: Endpoint) -> Result<()> {
        let tickets = Arc::<Tickets>::default();
        let (quic, mut sender) = self.connect(&endpoint, tickets.clone()).await?;
        self.request(&mut sender).await?;
        let ticket = tokio::time::timeout(TICKET_PATIENCE, tickets.received.notified()).await;
        ticket.context("the server issued no ticket")?;
        quic.close(H3_NO_ERROR.into(), b"");
        endpoint.wait_idle().await;
        Ok(())
    }

    async fn connection(self: Arc<Self>) -> Result<quinn::UdpStats> {
        let endpoint = self.endpoint()?;
        let (quic, sender) = self.connect(&endpoint, Arc::default()).await?;
        let streams: JoinSet<_> = (0..self.flags.streams)
            .map(|_| self.clone().stream(sender.clone()))
            .collect();
        streams
            .join_all()
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        quic.close(H3_NO_ERROR.into(), b"");
        endpoint.wait_idle().await;
        Ok(quic.stats().udp_rx)
    }

    async fn connect(
        &self,
        endpoint: &Endpoint,
        tickets: Arc<Tickets>,
    ) -> Result<(quinn::Connection, Sender)> {
        let name = self.flags.url.host().context("the URL has no host")?;
        let quic = endpoint
            .connect_with(
                quic_config(self.tls.clone(), tickets)?,
                self.flags.address,
                name,
            )?
            .await?;
        // nginx fails a request that ends with a reserved frame.
        let mut builder = h3::client::builder();
        let transport = h3_quinn::Connection::new(quic.clone());
        let (mut driver, sender) = builder.send_grease(false).build(transport).await?;
        tokio::spawn(async move { driver.wait_idle().await });
        Ok((quic, sender))
    }

    fn endpoint(&self) -> Result<Endpoint> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
        socket.set_recv_buffer_size(4 << 20)?;
        let own = match self.flags.address.ip().is_loopback() {
            true => Ipv4Addr::LOCALHOST,
            false => Ipv4Addr::UNSPECIFIED,
        };
        socket.bind(&SocketAddr::from((own, 0)).into())?;
        let mut config = EndpointConfig::default();
        config.max_udp_payload_size(self.flags.datagram)?;
        Ok(Endpoint::new(
            config,
            None,
            socket.into(),
            Arc::new(quinn::TokioRuntime),
        )?)
    }

    async fn stream(self: Arc<Self>, mut sender: Sender) -> Result<()> {
        while self.started.fetch_add(1, Relaxed) < self.flags.requests {
            self.request(&mut sender).await?;
            self.succeeded.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    async fn request(&self, sender: &mut Sender) -> Result<()> {
        let request = http::Request::get(self.flags.url.clone()).header("user-agent", "h3load");
        let mut stream = sender.send_request(request.body(())?).await?;
        stream.finish().await?;
        let status = stream.recv_response().await?.status();
        ensure!(status == 200, "the status is {status}");
        let mut rest = &self.expected[..];
        while let Some(mut data) = stream.recv_data().await? {
            let data = data.copy_to_bytes(data.remaining());
            rest = rest
                .strip_prefix(&data[..])
                .context("a response has the wrong bytes")?;
        }
        ensure!(rest.is_empty(), "a response is {} bytes short", rest.len());
        Ok(())
    }
}

async fn pause() -> Result<()> {
    println!("paused");
    tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    Ok(())
}

/// rustls refuses a server that answers with a group that was not offered.
fn tls_config(flags: &Flags) -> Result<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&flags.ca).context("cannot read --ca")?)?;
    let provider = rustls::crypto::CryptoProvider {
        cipher_suites: vec![cipher_suite::TLS13_AES_128_GCM_SHA256],
        kx_groups: vec![match flags.group {
            Group::X25519 => kx_group::X25519,
            Group::X25519mlkem768 => kx_group::X25519MLKEM768,
        }],
        ..default_provider()
    };
    let mut tls = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    tls.alpn_protocols = vec![b"h3".into()];
    Ok(tls)
}

fn quic_config(mut tls: rustls::ClientConfig, tickets: Arc<Tickets>) -> Result<ClientConfig> {
    tls.resumption = rustls::client::Resumption::store(tickets);
    let mut transport = TransportConfig::default();
    // Chromium's windows. Requests are small, so they need no probes for a larger MTU.
    transport
        .stream_receive_window((6u32 << 20).into())
        .receive_window((15u32 << 20).into());
    transport.mtu_discovery_config(None);
    let mut config = ClientConfig::new(Arc::new(WithoutGrease(Arc::new(
        QuicClientConfig::try_from(tls)?,
    ))));
    config.transport_config(transport.into());
    Ok(config)
}

fn own_address(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    match address.ip() {
        IpAddr::V4(ip) if matches!(ip.octets(), [127, ..] | [198, 18 | 19, ..]) => Ok(address),
        _ => bail!("it is neither on loopback nor in 198.18.0.0/15"),
    }
}

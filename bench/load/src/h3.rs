//! HTTP/3, on the quinn and h3 crates.

mod grease;
mod tickets;

use crate::client::Client;
use crate::flags::Flags;
use anyhow::Result;
use bytes::Bytes;
use grease::WithoutGrease;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::{ClientConfig, Endpoint, EndpointConfig, TokioRuntime, TransportConfig};
use socket2::{Domain, Socket, Type};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tickets::Tickets;

const H3_NO_ERROR: u32 = 0x100;
const TICKET_TIMEOUT: Duration = Duration::from_secs(5);

pub type Stream = h3::client::RequestStream<h3_quinn::BidiStream<Bytes>, Bytes>;

#[derive(Clone)]
pub struct Connection {
    endpoint: Endpoint,
    pub quic: quinn::Connection,
    pub sender: h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>,
    tickets: Arc<Tickets>,
}

pub fn endpoint(flags: &Flags) -> Result<Endpoint> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(4 << 20)?;
    let own = match flags.address.ip().is_loopback() {
        true => Ipv4Addr::LOCALHOST,
        false => Ipv4Addr::UNSPECIFIED,
    };
    socket.bind(&SocketAddr::from((own, 0)).into())?;
    let mut config = EndpointConfig::default();
    config.max_udp_payload_size(flags.datagram)?;
    Ok(Endpoint::new(
        config,
        None,
        socket.into(),
        Arc::new(TokioRuntime),
    )?)
}

pub async fn connect(client: &Client, endpoint: &Endpoint) -> Result<Connection> {
    let (site, mut tls, tickets) = (client.site, client.tls.clone(), Arc::<Tickets>::default());
    tls.resumption = rustls::client::Resumption::store(tickets.clone());
    let crypto = WithoutGrease(Arc::new(QuicClientConfig::try_from(tls)?));
    let mut transport = TransportConfig::default();
    let (stream_window, window) = site.flags.windows();
    if site.body.is_none() {
        // Small requests need no probes for a larger MTU.
        transport.mtu_discovery_config(None);
    }
    if site.flags.bbr {
        transport.congestion_controller_factory(Arc::new(quinn::congestion::BbrConfig::default()));
    }
    transport
        .stream_receive_window(stream_window.into())
        .receive_window(window.into())
        .initial_rtt(Duration::from_millis(site.flags.initial_rtt));
    let mut config = ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport.into());
    let quic = (endpoint.connect_with(config, site.flags.address, &site.name)?).await?;
    // nginx fails a request that ends with a reserved frame.
    let mut builder = h3::client::builder();
    let transport = h3_quinn::Connection::new(quic.clone());
    let (mut driver, sender) = builder.send_grease(false).build(transport).await?;
    tokio::spawn(async move { driver.wait_idle().await });
    Ok(Connection {
        endpoint: endpoint.clone(),
        quic,
        sender,
        tickets,
    })
}

impl Connection {
    pub async fn gets_ticket(&self) -> bool {
        let ticket = self.tickets.received.notified();
        tokio::time::timeout(TICKET_TIMEOUT, ticket).await.is_ok()
    }

    pub async fn close(self) {
        self.quic.close(H3_NO_ERROR.into(), b"");
        self.endpoint.wait_idle().await;
    }
}

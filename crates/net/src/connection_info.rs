//! The one description of a client's connection, on TCP or QUIC, with TLS or without.

use crate::proxy_protocol::{self, Addresses, Version};
use base64ct::{Base64, Encoding};
use manyshake_accesslog::{Connection, Tls};
use manyshake_tls::{ClientHello, Negotiated, SignatureSchemes, Transport};
use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

/// Stands for a listener in every configuration that a process loads.
#[derive(Clone, Copy, PartialEq)]
pub struct ListenerId(pub u16);

impl ListenerId {
    /// Its position in a table of listeners.
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Who a client is, and how it came.
pub struct ConnectionInfo {
    /// What carries it.
    pub transport: Transport,
    /// The client's address, or what a PROXY header gave for it.
    pub source: IpAddr,
    /// Its port there.
    pub source_port: u16,
    /// What it came to, which has its own sites.
    pub listener: ListenerId,
    /// The port of ours that it came to.
    pub port: u16,
    /// What it connected to, if an HTTP backend wanted to be told that when it did.
    pub destination: Option<Box<SocketAddr>>,
    /// `None` unless we end its TLS.
    pub tls: Option<TlsInfo>,
    /// `None` if it was made while the access log was off.
    pub log: Option<Box<LogFields>>,
}

impl ConnectionInfo {
    /// The name that its handshake was made for.
    pub fn server_name(&self) -> Option<&str> {
        self.tls.as_ref()?.server_name.as_deref()
    }

    /// What its handshake agreed on.
    pub fn negotiated(&self) -> Option<&Negotiated> {
        Some(&self.tls.as_ref()?.negotiated)
    }

    /// The PROXY header that names it. A destination that is not known is given as `0.0.0.0:0`.
    /// `passed_name` is that in a ClientHello which we pass through.
    pub fn proxy_header(
        &self,
        version: Version,
        destination: Option<SocketAddr>,
        passed_name: Option<&str>,
    ) -> Vec<u8> {
        let name = self.server_name().or(passed_name);
        proxy_protocol::header(
            version,
            self.addresses(destination),
            name,
            self.negotiated(),
        )
    }

    /// Likewise for a request. Its site may not be that of the handshake, and vouches for a client's
    /// certificate only if it `asks_for_certificate`.
    pub fn proxy_header_for_site(&self, version: Version, asks_for_certificate: bool) -> Vec<u8> {
        let mut tls = self.negotiated().map(Cow::Borrowed);
        if let Some(tls) =
            (tls.as_mut()).filter(|tls| !asks_for_certificate && tls.client.is_some())
        {
            tls.to_mut().client = None;
        }
        let addresses = self.addresses(self.destination.as_deref().copied());
        proxy_protocol::header(version, addresses, self.server_name(), tls.as_deref())
    }

    fn addresses(&self, destination: Option<SocketAddr>) -> Addresses {
        Addresses {
            source: (self.source, self.source_port).into(),
            destination: destination.unwrap_or(([0; 4], 0).into()),
        }
    }

    /// Whether that was HTTP/2.
    pub fn is_h2(&self) -> bool {
        self.negotiated().and_then(|tls| tls.alpn.as_deref()) == Some(b"h2")
    }
}

/// What is kept of a handshake.
pub struct TlsInfo {
    /// The name that it was made for.
    pub server_name: Option<Box<str>>,
    /// With that name, they tell which certificate the client was given.
    pub schemes: SignatureSchemes,
    /// What it agreed on.
    pub negotiated: Negotiated,
    /// Whether the client may be told of HTTP/3.
    pub may_use_quic: bool,
}

impl TlsInfo {
    /// For the handshake that `hello` began.
    pub fn new(hello: &ClientHello, negotiated: Negotiated, may_use_quic: bool) -> Self {
        Self {
            server_name: hello.server_name().map(Into::into),
            schemes: SignatureSchemes::of(hello),
            negotiated,
            may_use_quic,
        }
    }
}

/// What the access log shows of a connection.
pub struct LogFields {
    /// The fields that are the same in all its lines.
    pub connection: Connection,
    /// The client's, as text, so that no line has to make it.
    pub address: Box<str>,
    /// When it began.
    pub accepted: Instant,
}

impl LogFields {
    /// `local` is the address that the client connected to, and `site` the name of its site.
    pub fn new(
        accepted: Option<Instant>,
        source: SocketAddr,
        local: Option<SocketAddr>,
        site: Option<&str>,
        handshake: Option<(&ClientHello, &Negotiated)>,
    ) -> Box<Self> {
        let connection = Connection {
            local_address: local.map(text),
            local_port: local.map(|local| local.port()),
            remote_port: Some(source.port()),
            site: site.map(Into::into),
            tls: handshake.map(|(hello, negotiated)| tls(hello, negotiated)),
        };
        Box::new(Self {
            connection,
            address: text(source),
            accepted: accepted.unwrap_or_else(Instant::now),
        })
    }
}

fn text(address: SocketAddr) -> Box<str> {
    address.ip().to_canonical().to_string().into()
}

fn tls(hello: &ClientHello, negotiated: &Negotiated) -> Tls {
    Tls {
        version: negotiated.version.name(),
        suite: negotiated.suite.name(),
        bits: negotiated.suite.bits(),
        resumed: negotiated.resumed,
        session_id: Base64::encode_string(&hello.session_id()).into(),
        server_name: hello.server_name().map(Into::into),
    }
}

//! What comes before a handshake, or in its place: a PROXY header, PostgreSQL's request for TLS,
//! and the look at a ClientHello that may be for a backend.

use super::{HandshakeFailure, read};
use crate::context::{Context, HandshakePermit};
use crate::postgres::{self, Opening, Refusal};
use crate::proxy_protocol::{self, Addresses};
use manyshake_budget::Owner;
use manyshake_os::stream::Stream;
use manyshake_tls::record::Alert;
use manyshake_tls::{ClientHello, ClientHelloReader, HelloError};
use std::io;
use std::net::SocketAddr;

/// The longest ClientHello has 64 KiB, and this leaves room for the records around it.
const MOST_PEEKED: usize = 80 << 10;

/// The start of a connection, as far as it has been read.
#[derive(Default)]
pub struct Preface {
    /// The connection as a proxy in front of us saw it.
    pub forwarded: Option<Addresses>,
    /// What has been read from the socket, and belongs to whatever follows.
    pub unread: Vec<u8>,
}

impl Preface {
    /// Reads a PROXY header if `is_proxy`, and otherwise nothing.
    pub async fn read(
        context: &Context,
        permit: &HandshakePermit,
        client: &Stream,
        is_proxy: bool,
    ) -> Result<Self, HandshakeFailure> {
        let mut preface = Self::default();
        if !is_proxy {
            return Ok(preface);
        }
        let (forwarded, len) = loop {
            preface.read_more(context, client).await?;
            if let Some(header) = proxy_protocol::parse(&preface.unread)? {
                break header;
            }
        };
        preface.unread.drain(..len);
        forwarded.inspect(|addresses| permit.set_owner(Owner::client(addresses.source.ip())));
        preface.forwarded = forwarded;
        Ok(preface)
    }

    /// The client's address, if the socket's other end is `peer`.
    pub fn source(&self, peer: SocketAddr) -> SocketAddr {
        self.forwarded.map_or(peer, |addresses| addresses.source)
    }

    /// Reads a whole ClientHello, and leaves it in [`Self::unread`] just as it came.
    pub async fn peek_hello(
        &mut self,
        context: &Context,
        client: &Stream,
    ) -> Result<ClientHello, HandshakeFailure> {
        let (mut reader, mut seen) = (ClientHelloReader::for_any_version(), 0);
        loop {
            self.refuse_proxy_header()?;
            if let Some(hello) = reader.push(&mut &self.unread[seen..])? {
                return Ok(hello);
            }
            seen = self.unread.len();
            if seen > MOST_PEEKED {
                return Err(HelloError::Malformed(Alert::RecordOverflow).into());
            }
            self.read_more(context, client).await?;
        }
    }

    /// Answers a PostgreSQL client until TLS is next, or a cancel request is in [`Self::unread`].
    pub async fn open_postgres(
        &mut self,
        context: &Context,
        client: &Stream,
    ) -> Result<Opening, HandshakeFailure> {
        let mut has_asked_for_gss = false;
        loop {
            self.refuse_proxy_header()?;
            match postgres::parse(&self.unread)? {
                None => self.read_more(context, client).await?,
                Some(Opening::GssEncRequest) if has_asked_for_gss => {
                    return Err(Refusal::NotPostgres.into());
                }
                Some(Opening::GssEncRequest) => {
                    has_asked_for_gss = true;
                    self.unread.clear();
                    client.write_all(b"N").await?;
                }
                Some(Opening::SslRequest) => {
                    self.unread.clear();
                    client.write_all(b"S").await?;
                    return Ok(Opening::SslRequest);
                }
                Some(opening) => return Ok(opening),
            }
        }
    }

    fn refuse_proxy_header(&self) -> Result<(), HandshakeFailure> {
        match proxy_protocol::starts(&self.unread) {
            true => Err(HandshakeFailure::UnlistedProxy),
            false => Ok(()),
        }
    }

    async fn read_more(&mut self, context: &Context, client: &Stream) -> io::Result<()> {
        read(context, client, |more| self.unread.extend_from_slice(more)).await
    }
}

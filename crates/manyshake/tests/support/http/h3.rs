//! An HTTP/3 client, on the `h3` crate.

use super::super::Tls;
use super::h2::{Failure, fields, header_map, request_head, wait};
use super::{Fields, Message, Piece};
use bytes::{Buf, Bytes};
use h3::client::{Connection, RequestStream, SendRequest};
use h3::error::Code;
use quinn::crypto::rustls::QuicClientConfig;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

/// The connection closes when this and all its streams are dropped.
#[derive(Clone)]
pub(super) struct Link {
    sender: SendRequest<h3_quinn::OpenStreams, Bytes>,
    _open: Arc<Open>,
}

struct Open {
    quic: quinn::Connection,
    /// Never polled, so that it does not learn the server's limits and tests can exceed them.
    _control: Connection<h3_quinn::Connection, Bytes>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.quic
            .close(Code::H3_NO_ERROR.value().try_into().unwrap(), b"");
    }
}

#[track_caller]
pub(super) fn connect(tls: &Tls, address: SocketAddr) -> Link {
    Link::new(wait(async { Ok(start(tls, address)?.await?) }).unwrap())
}

/// Does not wait for the handshake. `None` if `tls` has no ticket that allows this.
#[track_caller]
pub(super) fn connect_early(tls: &Tls, address: SocketAddr) -> Option<Link> {
    let early = wait(async { Ok(start(tls, address)?.into_0rtt().ok()) });
    Some(Link::new(early.unwrap()?.0))
}

fn start(tls: &Tls, address: SocketAddr) -> Result<quinn::Connecting, Failure> {
    let crypto = QuicClientConfig::try_from(tls.clone().alpn(&["h3"]).config)?;
    let mut transport = quinn::TransportConfig::default();
    transport.max_idle_timeout(None);
    let mut config = quinn::ClientConfig::new(Arc::new(crypto));
    config.transport_config(transport.into());
    let own = if address.is_ipv4() {
        "127.0.0.1:0"
    } else {
        "[::1]:0"
    };
    let own = tls.source.unwrap_or(own.parse()?);
    Ok(quinn::Endpoint::client(own)?.connect_with(config, address, &tls.name)?)
}

impl Link {
    #[track_caller]
    fn new(quic: quinn::Connection) -> Self {
        let start = h3::client::new(h3_quinn::Connection::new(quic.clone()));
        let (_control, sender) = wait(async { Ok(start.await?) }).unwrap();
        Self {
            sender,
            _open: Arc::new(Open { quic, _control }),
        }
    }

    pub(super) fn request(&mut self, request: &Message, is_all: bool) -> io::Result<Stream> {
        let stream = wait(async { Ok(self.sender.send_request(request_head(request)).await?) })?;
        let mut stream = Stream {
            stream,
            is_finished: false,
            _link: self.clone(),
        };
        if is_all {
            // An early answer may have stopped the stream, and the test then reads that answer.
            let _ = super::Stream::finish(&mut stream, &Fields::default());
        }
        Ok(stream)
    }
}

pub(super) struct Stream {
    stream: RequestStream<h3_quinn::BidiStream<Bytes>, Bytes>,
    is_finished: bool,
    _link: Link,
}

impl super::Stream for Stream {
    fn read_response(&mut self) -> io::Result<Message> {
        let head = wait(async { Ok(self.stream.recv_response().await?) })?;
        let mut response = Message::response(head.status().as_u16());
        response.fields = fields(head.headers());
        Ok(response)
    }

    fn read(&mut self) -> io::Result<Piece> {
        wait(async {
            if let Some(mut data) = self.stream.recv_data().await? {
                return Ok(Piece::Data(data.copy_to_bytes(data.remaining()).into()));
            }
            let trailers = self.stream.recv_trailers().await?;
            Ok(Piece::End(fields(&trailers.unwrap_or_default())))
        })
    }

    fn respond(&mut self, _: &Message, _: bool) -> io::Result<()> {
        unreachable!("no backend speaks HTTP/3")
    }

    fn write(&mut self, data: &[u8]) -> io::Result<()> {
        wait(async { Ok(self.stream.send_data(Bytes::copy_from_slice(data)).await?) })
    }

    fn finish(&mut self, trailers: &Fields) -> io::Result<()> {
        self.is_finished = true;
        wait(async {
            if !trailers.is_empty() {
                self.stream.send_trailers(header_map(trailers)).await?;
            }
            Ok(self.stream.finish().await?)
        })
    }

    fn wait_until_abandoned(&mut self) -> io::Result<()> {
        while let Piece::Data(_) = self.read()? {}
        Err(io::ErrorKind::InvalidData.into())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Left to itself, `quinn` would end the body as if it were whole.
        if !self.is_finished {
            self.stream.stop_stream(Code::H3_REQUEST_CANCELLED);
        }
    }
}

//! HTTP/2 for either end, on the `h2` crate. One background thread drives all connections.

use super::super::{PATIENCE, Tls};
use super::{Fields, Message, Piece};
use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, HeaderName, HeaderValue};
use rustls::ServerConfig;
use std::future::{pending, poll_fn};
use std::io;
use std::net::TcpStream;
use std::sync::{Arc, LazyLock};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::{Builder, Handle};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// So large that a stream which the test does not read holds up no other.
const CONNECTION_WINDOW: u32 = 1 << 30;

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(pending::<()>()));
    handle
});

pub(super) struct Link(SendRequest<Bytes>);

#[track_caller]
pub(super) fn connect(tls: &Tls, socket: TcpStream) -> Link {
    let connector = TlsConnector::from(Arc::new(tls.clone().alpn(&["h2"]).config));
    let link = wait(async {
        let name = tls.name.clone().try_into()?;
        handshake(connector.connect(name, adopt(socket)?).await?).await
    });
    link.unwrap()
}

#[track_caller]
pub(super) fn connect_plain(socket: TcpStream) -> Link {
    wait(async { handshake(adopt(socket)?).await }).unwrap()
}

async fn handshake(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send + 'static,
) -> Result<Link, Failure> {
    let (sender, driver) = h2::client::Builder::new()
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(stream)
        .await?;
    tokio::spawn(driver);
    Ok(Link(sender))
}

impl Link {
    pub(super) fn request(&mut self, request: &Message, is_all: bool) -> io::Result<Stream> {
        let head = request_head(request);
        wait(async {
            poll_fn(|cx| self.0.poll_ready(cx)).await?;
            let (response, output) = self.0.send_request(head, is_all)?;
            Ok(Stream {
                response: Some(response),
                output: Some(output),
                ..Stream::default()
            })
        })
    }
}

/// Passes each request on `socket` to `take`, which must not block, until the connection ends.
pub(super) fn serve(
    socket: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    take: impl Fn(Message, Stream),
) -> Result<(), Failure> {
    RUNTIME.block_on(async {
        let socket = adopt(socket)?;
        match tls {
            Some(tls) => accept_streams(TlsAcceptor::from(tls).accept(socket).await?, take).await,
            None => accept_streams(socket, take).await,
        }
    })
}

async fn accept_streams(
    io: impl AsyncRead + AsyncWrite + Unpin,
    take: impl Fn(Message, Stream),
) -> Result<(), Failure> {
    let mut connection = h2::server::Builder::new()
        .initial_connection_window_size(CONNECTION_WINDOW)
        .handshake(io)
        .await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        let (head, input) = request.into_parts();
        let target = head.uri.path_and_query().unwrap().as_str();
        let mut request = Message::request(head.method.as_str(), target);
        request.host = head.uri.authority().unwrap().to_string();
        request.fields = fields(&head.headers);
        let stream = Stream {
            respond: Some(respond),
            input: Some(input),
            ..Stream::default()
        };
        take(request, stream);
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Stream {
    /// At a client.
    response: Option<ResponseFuture>,
    /// At a backend.
    respond: Option<SendResponse<Bytes>>,
    input: Option<RecvStream>,
    output: Option<SendStream<Bytes>>,
}

impl super::Stream for Stream {
    fn read_response(&mut self) -> io::Result<Message> {
        let response = self.response.as_mut().unwrap();
        let head = wait(async {
            if let Some(interim) = poll_fn(|cx| response.poll_informational(cx)).await {
                return Ok(interim?.into_parts().0);
            }
            let (head, input) = response.await?.into_parts();
            self.input = Some(input);
            Ok(head)
        })?;
        let mut response = Message::response(head.status.as_u16());
        response.fields = fields(&head.headers);
        Ok(response)
    }

    fn read(&mut self) -> io::Result<Piece> {
        let input = self.input.as_mut().unwrap();
        wait(async {
            while let Some(data) = input.data().await.transpose()? {
                let _ = input.flow_control().release_capacity(data.len());
                if !data.is_empty() {
                    return Ok(Piece::Data(data.into()));
                }
            }
            let trailers = input.trailers().await?;
            Ok(Piece::End(fields(&trailers.unwrap_or_default())))
        })
    }

    fn respond(&mut self, head: &Message, is_all: bool) -> io::Result<()> {
        let respond = self.respond.as_mut().unwrap();
        let mut response = http::Response::new(());
        *response.status_mut() = head.status.try_into().unwrap();
        *response.headers_mut() = header_map(&head.fields);
        wait(async {
            match head.is_interim() {
                true => respond.send_informational(response)?,
                false => self.output = Some(respond.send_response(response, is_all)?),
            }
            Ok(())
        })
    }

    fn write(&mut self, mut data: &[u8]) -> io::Result<()> {
        let output = self.output.as_mut().unwrap();
        wait(async {
            while !data.is_empty() {
                output.reserve_capacity(data.len());
                if output.capacity() == 0 {
                    let capacity = poll_fn(|cx| output.poll_capacity(cx)).await;
                    capacity.ok_or("the stream is closed")??;
                }
                let part = data.split_off(..output.capacity().min(data.len())).unwrap();
                output.send_data(Bytes::copy_from_slice(part), false)?;
            }
            Ok(())
        })
    }

    fn finish(&mut self, trailers: &Fields) -> io::Result<()> {
        let output = self.output.as_mut().unwrap();
        match trailers.is_empty() {
            true => output.send_data(Bytes::new(), true),
            false => output.send_trailers(header_map(trailers)),
        }
        .map_err(io::Error::other)
    }

    fn reset(&mut self, reason: h2::Reason) {
        self.respond.as_mut().unwrap().send_reset(reason);
    }

    fn wait_until_abandoned(&mut self) -> io::Result<()> {
        let reset = poll_fn(|cx| match (&mut self.output, &mut self.respond) {
            (Some(output), _) => output.poll_reset(cx),
            (None, respond) => respond.as_mut().unwrap().poll_reset(cx),
        });
        wait(async { Ok(reset.await.map(drop)?) })
    }
}

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) fn wait<T>(work: impl Future<Output = Result<T, Failure>>) -> io::Result<T> {
    let result = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await })?;
    result.map_err(io::Error::other)
}

fn adopt(socket: TcpStream) -> io::Result<tokio::net::TcpStream> {
    socket.set_nonblocking(true)?;
    tokio::net::TcpStream::from_std(socket)
}

pub(super) fn request_head(request: &Message) -> http::Request<()> {
    let mut head = http::Request::new(());
    let uri = format!("https://{}{}", request.host, request.target);
    *head.uri_mut() = uri.parse().unwrap();
    *head.method_mut() = request.method.parse().unwrap();
    let mut fields = request.fields.clone();
    for (_, protocol) in fields.0.extract_if(.., |(name, _)| name == ":protocol") {
        let protocol = str::from_utf8(&protocol).unwrap();
        (head.extensions_mut()).insert(h2::ext::Protocol::from(protocol));
    }
    *head.headers_mut() = header_map(&fields);
    head
}

pub(super) fn fields(headers: &HeaderMap) -> Fields {
    let pairs = headers.iter();
    let pairs = pairs.map(|(name, value)| (name.to_string(), value.as_bytes().into()));
    Fields(pairs.collect())
}

pub(super) fn header_map(fields: &Fields) -> HeaderMap {
    let convert = |(name, value): &(String, Vec<u8>)| {
        let name = HeaderName::from_bytes(name.as_bytes()).unwrap();
        (name, HeaderValue::from_bytes(value).unwrap())
    };
    fields.0.iter().map(convert).collect()
}

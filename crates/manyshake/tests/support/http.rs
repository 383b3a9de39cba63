//! A blocking HTTP client and backends, with one API for every version and for both ends.

mod backend;
mod h1;
mod h2;
mod h3;
mod message;

pub use backend::{HttpBackend, Protocol};
pub use message::{Fields, Message};

use super::{End, Server, Tls};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};

/// What a client speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Http1,
    Http2,
    Http3,
}

impl Version {
    /// Each in turn, named in the output of a test that fails.
    pub fn each() -> impl Iterator<Item = Self> {
        let all = [Self::Http1, Self::Http2, Self::Http3].into_iter();
        all.inspect(|version| eprintln!("client: {version:?}"))
    }

    #[track_caller]
    pub fn connect(self, server: &Server) -> Connection {
        self.connect_as(&Tls::new(), server.address)
    }

    #[track_caller]
    pub fn connect_as(self, tls: &Tls, address: SocketAddr) -> Connection {
        match self {
            Self::Http1 | Self::Http2 => self.over(tls, tls.dial(address)),
            Self::Http3 => Connection(Link::Http3(h3::connect(tls, address))),
        }
    }

    /// Only for the versions that run on TCP.
    #[track_caller]
    pub fn over(self, tls: &Tls, socket: TcpStream) -> Connection {
        match self {
            Self::Http1 => {
                let client = tls.clone().alpn(&["http/1.1"]).over(socket);
                Connection(Link::Http1(h1::Link::new(client.handshake().unwrap())))
            }
            Self::Http2 => Connection(Link::Http2(h2::connect(tls, socket))),
            Self::Http3 => panic!("HTTP/3 does not run on TCP"),
        }
    }

    /// Without TLS, and so HTTP/2 with prior knowledge.
    #[track_caller]
    pub fn plain(self, socket: TcpStream) -> Connection {
        Connection(match self {
            Self::Http1 => Link::Http1(h1::Link::new(socket)),
            Self::Http2 => Link::Http2(h2::connect_plain(socket)),
            Self::Http3 => panic!("HTTP/3 always has TLS"),
        })
    }

    /// One request on a connection of its own.
    #[track_caller]
    pub fn fetch(self, server: &Server, request: &Message) -> Message {
        self.connect(server).fetch(request)
    }
}

/// A client's connection. It never reconnects, so a second request shows that it was kept.
pub struct Connection(Link);

enum Link {
    Http1(h1::Link),
    Http2(h2::Link),
    Http3(h3::Link),
}

impl Connection {
    /// HTTP/3 whose requests go out with its hello, if `tls` has a ticket that allows that.
    #[track_caller]
    pub fn early(tls: &Tls, address: SocketAddr) -> Option<Self> {
        h3::connect_early(tls, address).map(Link::Http3).map(Self)
    }

    /// Sends `request`, and reads the whole final response.
    #[track_caller]
    pub fn fetch(&mut self, request: &Message) -> Message {
        self.send(request).response()
    }

    /// Sends all of `request`.
    #[track_caller]
    pub fn send(&mut self, request: &Message) -> Exchange {
        if request.body.is_empty() && request.trailers.is_empty() {
            return self.open(request, true);
        }
        let mut exchange = self.open(&request.with_length(), false);
        exchange.send_rest(request);
        exchange
    }

    /// Sends the head of `request`. A body follows, chunked unless the head has a length.
    #[track_caller]
    pub fn start(&mut self, request: &Message) -> Exchange {
        self.open(request, false)
    }

    #[track_caller]
    fn open(&mut self, request: &Message, is_all: bool) -> Exchange {
        Exchange::new(match &mut self.0 {
            Link::Http1(link) => Box::new(link.request(request, is_all).unwrap()),
            Link::Http2(link) => Box::new(link.request(request, is_all).unwrap()),
            Link::Http3(link) => Box::new(link.request(request, is_all).unwrap()),
        })
    }
}

/// HTTP/1 that the test writes byte by byte.
pub struct RawHttp1(h1::Link);

impl RawHttp1 {
    pub fn new(stream: impl io::Read + io::Write + Send + 'static) -> Self {
        Self(h1::Link::new(stream))
    }

    /// Connects without ALPN, and sends `bytes`.
    #[track_caller]
    pub fn send(server: &Server, bytes: impl AsRef<[u8]>) -> Self {
        let raw = Self::new(server.connect());
        raw.write(bytes);
        raw
    }

    #[track_caller]
    pub fn write(&self, bytes: impl AsRef<[u8]>) {
        self.0.write(bytes.as_ref()).unwrap();
    }

    /// For reading the response to a request other than HEAD.
    pub fn exchange(&self) -> Exchange {
        Exchange::new(Box::new(self.0.stream()))
    }

    #[track_caller]
    pub fn response(&self) -> Message {
        self.exchange().response()
    }

    /// Waits for the end of the connection, before which nothing more may come.
    #[track_caller]
    pub fn end(&self) -> End {
        self.0.end()
    }
}

/// One request and its response, seen from either end. Dropping it early abandons it.
pub struct Exchange {
    stream: Box<dyn Stream>,
    /// At a backend, the head of the request.
    pub request: Message,
    /// At a backend, how many connections it had accepted before this one's.
    pub connection: usize,
    /// The other end's, once [`Self::piece`] has met the end.
    pub trailers: Fields,
}

/// The other end gave up in the middle of a message.
#[derive(Debug, PartialEq)]
pub struct Cut;

/// What each version implements.
trait Stream: Send {
    fn read_response(&mut self) -> io::Result<Message>;
    fn read(&mut self) -> io::Result<Piece>;
    fn respond(&mut self, head: &Message, is_all: bool) -> io::Result<()>;
    fn write(&mut self, data: &[u8]) -> io::Result<()>;
    fn finish(&mut self, trailers: &Fields) -> io::Result<()>;
    fn wait_until_abandoned(&mut self) -> io::Result<()>;
    fn reset(&mut self, _: ::h2::Reason) {
        unreachable!("only an HTTP/2 backend gives a reason")
    }
}

enum Piece {
    Data(Vec<u8>),
    End(Fields),
}

impl Exchange {
    fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            request: Message::default(),
            connection: 0,
            trailers: Fields::default(),
        }
    }

    /// The head of the next response, which may be an interim one.
    #[track_caller]
    pub fn head(&mut self) -> Message {
        self.try_head().expect("no response came")
    }

    #[track_caller]
    pub fn try_head(&mut self) -> Result<Message, Cut> {
        unless_cut(self.stream.read_response())
    }

    /// The whole final response. Interim ones are skipped.
    #[track_caller]
    pub fn response(&mut self) -> Message {
        let mut head = self.head();
        while head.is_interim() {
            head = self.head();
        }
        self.complete(head)
    }

    /// At a backend, the whole request.
    #[track_caller]
    pub fn whole_request(&mut self) -> Message {
        self.complete(self.request.clone())
    }

    /// The next piece of the other end's body, or `None` at its end.
    #[track_caller]
    pub fn piece(&mut self) -> Result<Option<Vec<u8>>, Cut> {
        Ok(match unless_cut(self.stream.read())? {
            Piece::Data(data) => Some(data),
            Piece::End(trailers) => {
                self.trailers = trailers;
                None
            }
        })
    }

    /// The rest of the other end's body.
    #[track_caller]
    pub fn body(&mut self) -> Result<Vec<u8>, Cut> {
        let mut body = Vec::new();
        while let Some(piece) = self.piece()? {
            body.extend_from_slice(&piece);
        }
        Ok(body)
    }

    /// Waits for the next part of the body, which must be just `wanted`.
    #[track_caller]
    pub fn assert_receives(&mut self, wanted: impl AsRef<[u8]>) {
        let (mut got, wanted) = (Vec::new(), wanted.as_ref());
        while got.len() < wanted.len() {
            got.extend_from_slice(&self.piece().unwrap().expect("the body has ended"));
        }
        super::assert_same(&got, wanted);
    }

    /// At a backend, sends all of a response.
    #[track_caller]
    pub fn respond(&mut self, response: &Message) {
        let head = response.with_length();
        let is_all = response.body.is_empty() && response.trailers.is_empty();
        self.stream.respond(&head, is_all).unwrap();
        if !is_all {
            self.send_rest(response);
        }
    }

    /// At a backend, sends a head. A body follows, chunked unless the head has a length.
    #[track_caller]
    pub fn start_response(&mut self, head: &Message) {
        self.stream.respond(head, false).unwrap();
    }

    /// Sends a piece of the body, and waits until the other end's window or socket takes it.
    #[track_caller]
    pub fn send(&mut self, data: impl AsRef<[u8]>) {
        self.try_send(data).unwrap();
    }

    #[track_caller]
    pub fn try_send(&mut self, data: impl AsRef<[u8]>) -> Result<(), Cut> {
        unless_cut(self.stream.write(data.as_ref()))
    }

    /// Sends until the other end gives up.
    #[track_caller]
    pub fn send_until_abandoned(&mut self) {
        while self.try_send([0; 64 << 10]).is_ok() {}
    }

    /// Ends the body.
    #[track_caller]
    pub fn finish(&mut self) {
        self.stream.finish(&Fields::default()).unwrap();
    }

    /// At an HTTP/2 backend, resets the stream.
    pub fn reset(mut self, reason: ::h2::Reason) {
        self.stream.reset(reason);
    }

    /// Waits until the other end resets the stream or closes the connection.
    #[track_caller]
    pub fn wait_until_abandoned(&mut self) {
        let _ = unless_cut(self.stream.wait_until_abandoned());
    }

    #[track_caller]
    fn send_rest(&mut self, message: &Message) {
        // An early answer may stop a body, and the test then reads that answer.
        if self.try_send(&message.body).is_ok() {
            let _ = unless_cut(self.stream.finish(&message.trailers));
        }
    }

    #[track_caller]
    fn complete(&mut self, head: Message) -> Message {
        Message {
            body: self.body().expect("the body was cut short"),
            trailers: self.trailers.clone(),
            ..head
        }
    }
}

/// Silence and bad syntax are not a [`Cut`], but fail the test.
#[track_caller]
fn unless_cut<T>(result: io::Result<T>) -> Result<T, Cut> {
    use ErrorKind::{InvalidData, TimedOut, WouldBlock};
    match result {
        Ok(value) => Ok(value),
        Err(error) if [TimedOut, WouldBlock, InvalidData].contains(&error.kind()) => {
            panic!("{error}")
        }
        Err(_) => Err(Cut),
    }
}

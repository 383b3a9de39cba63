//! Serves the requests of one HTTP/1 connection, one after the other.

use super::head::{Head, first_line, parse_request, write_response};
use super::wire::MessageStream;
use super::{Framing, Strictness};
use crate::length::ResponseCheck;
use crate::read_size::Http1Hint;
use crate::task::{WriteTimeout, boxed};
use crate::{
    Channel, Client, ClientStatus, Ending, Error, Handler, InvalidRequest, Limits, Method, Piece,
    Request, Response, Transport, Version, target,
};
use manyshake_budget::{Pressure, pressure};
use manyshake_os::stream::SpliceEnd;
use manyshake_os::turn::yield_now;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use tokio::time::{Instant, Sleep, sleep};

/// Enough for nearly every head, and little to hold for a client that pipelines.
const HEAD_READ_LEN: usize = 16 << 10;

/// Serves `io` until it is to be closed.
pub fn serve(
    io: &mut dyn Transport,
    handler: &impl Handler,
    limits: &Limits,
) -> impl Future<Output = Ending> {
    serve_socket(io, None, handler, limits)
}

/// Likewise. If `io` passes the bytes of a `socket` as they are, responses may be spliced to that.
pub async fn serve_socket(
    io: &mut dyn Transport,
    socket: Option<&SpliceEnd>,
    handler: &impl Handler,
    limits: &Limits,
) -> Ending {
    let mut wire = MessageStream::new(io, Strictness::Strict, limits.head_bytes);
    let mut timer = pin!(sleep(limits.idle_time));
    loop {
        // Boxed, so that an idle connection has no room in it for an exchange.
        let exchange = match next_head(&mut wire, timer.as_mut(), handler, limits).await {
            (Err(None), _) => return Ending::Clean,
            (head, has_paused) => {
                let began = has_paused.then(|| (timer.deadline() - limits.head_time).into_std());
                boxed(|| exchange(&mut wire, socket, head, began, handler, limits))
            }
        };
        if let Some(ending) = exchange.await {
            return ending;
        }
        if !wire.unread.is_empty() {
            yield_now().await;
        }
    }
}

/// The error is the status to refuse with, if there is anyone to tell. The flag says that the head
/// came in parts, and so that `timer` was set at the first.
async fn next_head(
    wire: &mut MessageStream<&mut dyn Transport>,
    mut timer: Pin<&mut Sleep>,
    handler: &impl Handler,
    limits: &Limits,
) -> (Result<Head<Box<Request>>, Option<u16>>, bool) {
    let (mut has_begun, mut is_closing) = (false, false);
    timer.as_mut().reset(Instant::now() + limits.idle_time);
    let head = poll_fn(|cx| {
        if let Poll::Ready(head) = wire.poll_head(cx, HEAD_READ_LEN, parse_request) {
            let is_line_long =
                || target::is_to_blame(first_line(&wire.unread).len(), limits.head_bytes);
            return Poll::Ready(head.map_err(|error| match error {
                Error::TooLarge if is_line_long() => Some(414),
                error => error.status(),
            }));
        }
        if !has_begun && !wire.unread.is_empty() {
            has_begun = true;
            timer.as_mut().reset(Instant::now() + limits.head_time);
        } else if !has_begun && !is_closing && handler.is_closing() {
            is_closing = true;
            let idle_since = timer.deadline() - limits.idle_time;
            timer.as_mut().reset(idle_since + limits.closing_grace());
        }
        timer
            .as_mut()
            .poll(cx)
            .map(|()| Err(has_begun.then_some(408)))
    })
    .await;
    (head, has_begun)
}

/// `None` if the connection is fit for another request.
async fn exchange(
    wire: &mut MessageStream<&mut dyn Transport>,
    socket: Option<&SpliceEnd>,
    head: Result<Head<Box<Request>>, Option<u16>>,
    head_began: Option<std::time::Instant>,
    handler: &impl Handler,
    limits: &Limits,
) -> Option<Ending> {
    let mut client = H1Client {
        wire,
        socket,
        is_closing: &|| handler.is_closing(),
        head_began,
        first_piece: None,
        version: Version::Http11,
        check: ResponseCheck::default(),
        wants_trailers: false,
        keep_alive: false,
        is_answered: false,
        write_timeout: WriteTimeout::new(limits),
        hint: Http1Hint::default(),
    };
    match client.begin(head) {
        Ok(request) => handler.handle(request, &mut client).await,
        Err(refused) => {
            client.keep_alive = false;
            handler.refuse(refused, &mut client).await;
        }
    }
    if !client.is_answered || !client.wire.has_sent_all() {
        return Some(Ending::Broken);
    }
    (!client.keep_alive).then_some(Ending::Clean)
}

struct H1Client<'a, 'io> {
    wire: &'a mut MessageStream<&'io mut dyn Transport>,
    socket: Option<&'a SpliceEnd>,
    is_closing: &'a dyn Fn() -> bool,
    head_began: Option<std::time::Instant>,
    /// What came of the body together with the head.
    first_piece: Option<Piece>,
    version: Version,
    check: ResponseCheck,
    wants_trailers: bool,
    keep_alive: bool,
    is_answered: bool,
    write_timeout: WriteTimeout,
    hint: Http1Hint,
}

impl H1Client<'_, '_> {
    fn begin(
        &mut self,
        head: Result<Head<Box<Request>>, Option<u16>>,
    ) -> Result<Box<Request>, InvalidRequest> {
        let head = head.map_err(|status| {
            InvalidRequest::new(status.unwrap_or(400), self.version, &self.wire.unread)
        })?;
        let request = head.message;
        (self.version, self.check.is_head) = (request.version, request.method == Method::HEAD);
        (self.wants_trailers, self.keep_alive) = (request.wants_trailers, head.keep_alive);
        let refused = |status| {
            InvalidRequest::of(
                status,
                request.version,
                &request.method,
                request.target_bytes(),
            )
        };
        request.check().map_err(refused)?;
        // So that a request whose bad chunks are here already is not passed on at all.
        self.first_piece = self
            .wire
            .decoder
            .decode(&mut self.wire.unread)
            .map_err(|error| refused(error.status().unwrap_or(400)))?;
        Ok(request)
    }
}

impl Client for H1Client<'_, '_> {
    fn respond(&mut self, mut response: Response) {
        let is_old = self.version == Version::Http10;
        if response.is_interim() {
            // RFC 9110, section 15.2.
            if !is_old {
                write_response(&response, Framing::Length(0), None, &mut self.wire.before);
            }
            return;
        }
        self.check.begin(&mut response);
        let is_tunnel = response.status == 101;
        // Only chunks can carry trailers.
        let has_trailers =
            self.wants_trailers && !is_old && response.fields.get("trailer").is_some();
        let framing = match response.length {
            _ if is_tunnel => Framing::UntilClose,
            _ if !self.check.has_body => Framing::Length(0),
            Some(len) if !has_trailers => Framing::Length(len),
            _ if is_old => Framing::UntilClose,
            _ => Framing::Chunked,
        };
        // A client that is answered early may or may not send the rest of its body, so what
        // comes next on the connection cannot be known.
        self.keep_alive &=
            self.wire.decoder.is_done() && framing != Framing::UntilClose && !(self.is_closing)();
        let connection = match self.keep_alive {
            _ if is_tunnel => None,
            true => is_old.then_some("keep-alive"),
            false => Some("close"),
        };
        write_response(&response, framing, connection, &mut self.wire.before);
        self.wire.start_body(framing);
        self.is_answered = true;
        if is_tunnel {
            self.first_piece = None;
            self.wire.decoder.start(Framing::UntilClose);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        // Until the body is in, reading it tells. After it, a pipelined request shows enough.
        while self.wire.decoder.is_done() && self.wire.unread.is_empty() {
            if self.wire.is_at_eof {
                return ClientStatus::HalfClosed;
            }
            match self.wire.poll_fill(cx, HEAD_READ_LEN) {
                Poll::Ready(Ok(())) => {}
                Poll::Ready(Err(_)) => return ClientStatus::Gone,
                Poll::Pending => break,
            }
        }
        ClientStatus::Waiting
    }

    fn head_began(&self) -> Option<std::time::Instant> {
        self.head_began
    }
}

impl Channel for H1Client<'_, '_> {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        match self.first_piece.take() {
            Some(piece) => Poll::Ready(Ok(piece)),
            None => self.wire.poll_receive(cx, max_len),
        }
    }

    fn send(&mut self, mut piece: Piece) {
        self.check.strip(&mut piece);
        self.hint.on_send();
        self.wire.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let flush = self.wire.poll_flush(cx);
        self.hint.on_flush(&flush);
        self.write_timeout.apply(cx, flush, 0)
    }

    fn read_size_hint(&self) -> usize {
        self.hint.get()
    }

    fn splice_target(&mut self) -> Option<(&SpliceEnd, u64)> {
        // What a slow client leaves would be copied after all.
        let is_fit = |_: &_| !self.hint.is_behind && pressure() == Pressure::Normal;
        (self.socket.filter(is_fit)).zip(self.wire.unsent_mut().copied())
    }

    fn note_spliced_to(&mut self, len: usize) {
        if let Some(left) = self.wire.unsent_mut() {
            *left -= len as u64;
        }
    }
}

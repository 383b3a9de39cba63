//! An HTTP/1.1 connection to a backend.

use super::head::{parse_response, write_request};
use super::wire::MessageStream;
use super::{Framing, Strictness};
use crate::read_size::Http1Hint;
use crate::websocket::{Tunnel, WebSocketKey};
use crate::{Channel, Error, Method, Origin, Piece, Request, Response, Transport};
use manyshake_os::stream::SpliceEnd;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use tokio::task::coop::unconstrained;

/// What is read with a head, when the body is likely to be spliced.
const HEAD_READ_LEN: usize = 4 << 10;

/// Carries one exchange at a time.
pub struct Connection {
    wire: MessageStream<Box<dyn Transport>>,
    is_head: bool,
    offers_upgrade: bool,
    websocket_key: Option<Box<WebSocketKey>>,
    /// A 101 that has come before the end of the request's body, which the tunnel must follow.
    switch: Option<Box<Response>>,
    has_sent_head: bool,
    /// The final response has come, and allows another request.
    keep_alive: bool,
    hint: Http1Hint,
    tunnel_flag: Option<Rc<Cell<bool>>>,
    socket: Option<SpliceEnd>,
    /// Some of its last response was spliced.
    has_spliced: bool,
}

impl Connection {
    /// `head_limit` bounds the head and the trailers of a response.
    pub fn new(io: Box<dyn Transport>, head_limit: usize) -> Self {
        let wire = MessageStream::new(io, Strictness::Lenient, head_limit);
        Self {
            wire,
            is_head: false,
            offers_upgrade: false,
            websocket_key: None,
            switch: None,
            has_sent_head: false,
            keep_alive: false,
            hint: Http1Hint::default(),
            tunnel_flag: None,
            socket: None,
            has_spliced: false,
        }
    }

    /// Has `flag` set if the connection becomes a tunnel, whose end only its transport can show.
    pub fn with_tunnel_flag(mut self, flag: Rc<Cell<bool>>) -> Self {
        self.tunnel_flag = Some(flag);
        self
    }

    /// Its transport passes the bytes of `socket` as they are, so a response may be spliced from that.
    pub fn with_socket(mut self, socket: SpliceEnd) -> Self {
        self.socket = Some(socket);
        self
    }

    /// Queues the head of `request`. Its body follows by [`Channel::send`], even if it is empty.
    pub fn start(&mut self, request: &Request) {
        let needs_key = Tunnel::of(request) == Tunnel::Requested;
        self.websocket_key = needs_key.then(|| Box::new(WebSocketKey::new()));
        let key = self.websocket_key.as_deref();
        let framing = write_request(request, key, &mut self.wire.before);
        self.wire.start_body(framing);
        (self.is_head, self.offers_upgrade) =
            (request.method == Method::HEAD, request.upgrade.is_some());
        (self.keep_alive, self.has_sent_head) = (false, false);
    }

    /// Whether the exchange is over in both directions, and allows another.
    pub fn is_at_rest(&self) -> bool {
        let wire = &self.wire;
        let is_over = self.keep_alive && wire.has_sent_all() && wire.decoder.is_done();
        is_over && wire.unread.is_empty() && !wire.is_at_eof
    }

    /// Whether it is at rest, and the backend has, as far as the runtime has seen, neither closed
    /// nor sent anything since.
    pub fn is_reusable(&mut self) -> bool {
        let cx = &mut Context::from_waker(Waker::noop());
        // A task that has spent its budget is told to wait, whatever has come.
        self.is_at_rest() && {
            let read = unconstrained(poll_fn(|cx| self.wire.poll_fill(cx, 1)));
            pin!(read).poll(cx).is_pending()
        }
    }

    /// Whether the transport has taken no byte of the request.
    pub fn is_unsent(&self) -> bool {
        !self.has_sent_head && !self.wire.is_in_flush()
    }

    /// Whether part of a head has come.
    pub fn has_heard(&self) -> bool {
        !self.wire.unread.is_empty()
    }
}

impl Origin for Connection {
    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Poll<Result<Response, Error>> {
        if self.switch.is_none() {
            let is_head = self.is_head;
            let parse = |text: &[u8]| parse_response(text, is_head);
            let max_len = if self.has_spliced {
                HEAD_READ_LEN
            } else {
                max_len
            };
            let head = ready!(self.wire.poll_head(cx, max_len, parse))?;
            self.has_spliced = false;
            self.keep_alive = head.keep_alive && !head.message.is_interim();
            if head.message.status != 101 {
                return Poll::Ready(Ok(head.message));
            }
            let key = self.websocket_key.take();
            let is_accepted = key.is_none_or(|key| key.is_accepted_by(&head.message));
            if !(is_accepted && self.offers_upgrade && head.message.upgrade.is_some()) {
                return Poll::Ready(Err(Error::Malformed("switch of protocols")));
            }
            self.switch = Some(Box::new(head.message));
        }
        // RFC 9110, section 7.8. Whoever sends the rest of the body asks again.
        ready!(self.poll_flush(cx))?;
        let Some(switch) = self.switch.take_if(|_| self.wire.has_sent_all()) else {
            return Poll::Pending;
        };
        self.wire.start_body(Framing::UntilClose);
        self.tunnel_flag.iter().for_each(|flag| flag.set(true));
        Poll::Ready(Ok(*switch))
    }
}

impl Channel for Connection {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        self.wire.poll_receive(cx, max_len)
    }

    fn send(&mut self, piece: Piece) {
        self.hint.on_send();
        self.wire.send(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let flush = self.wire.poll_flush(cx);
        self.hint.on_flush(&flush);
        self.has_sent_head |= self.wire.before.is_empty();
        flush
    }

    fn read_size_hint(&self) -> usize {
        self.hint.get()
    }

    fn splice_source(&mut self) -> Option<(&SpliceEnd, u64)> {
        let socket = self.socket.as_ref().filter(|_| self.wire.unread.is_empty());
        socket.zip(self.wire.decoder.remaining_mut().copied())
    }

    fn note_spliced_from(&mut self, len: usize) {
        self.has_spliced = true;
        if let Some(left) = self.wire.decoder.remaining_mut() {
            *left -= len as u64;
        }
    }
}

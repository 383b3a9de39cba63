//! One stream of a client's connection, as a [`Client`].

use super::frame::Code;
use super::input::NewStream;
use super::session::H2Session;
use crate::length::ResponseCheck;
use crate::task::WriteTimeout;
use crate::websocket::Tunnel;
use crate::{Channel, Client, ClientStatus, Error, Handler, Limits, Piece, Response};
use std::cell::RefCell;
use std::task::{Context, Poll};

/// No window bounds heads, so beyond this many interim ones a handler waits for a full wire.
const USUAL_INTERIM_HEADS: u8 = 4;

/// Not an `async fn`, which would hold its arguments twice. Many of these are under way at once,
/// and their size shows in the cache.
#[allow(clippy::manual_async_fn)]
pub(super) fn run(
    new_stream: NewStream,
    session: &RefCell<H2Session>,
    handler: &impl Handler,
    limits: &Limits,
) -> impl Future<Output = ()> {
    let mut client = H2Client {
        session,
        id: new_stream.id,
        head: None,
        interim_heads: 0,
        check: ResponseCheck {
            is_head: new_stream.is_head,
            tunnel: (new_stream.request.as_deref()).map_or(Tunnel::None, Tunnel::of),
            ..Default::default()
        },
        write_timeout: WriteTimeout::new(limits),
    };
    async move {
        // The read that brought it may have cancelled it too, or shown its body to be malformed.
        if client.session.borrow().position(client.id).is_none() {
            return;
        }
        match new_stream.request {
            Ok(request) => handler.handle(request, &mut client).await,
            Err(refused) => handler.refuse(refused, &mut client).await,
        }
    }
}

struct H2Client<'a> {
    session: &'a RefCell<H2Session>,
    id: u32,
    /// Held until it is known whether it ends the stream. gRPC depends on that.
    head: Option<Response>,
    interim_heads: u8,
    check: ResponseCheck,
    write_timeout: WriteTimeout,
}

impl H2Client<'_> {
    fn send_head(&mut self, session: &mut H2Session, ends_stream: bool) {
        if let Some(head) = self.head.take()
            && let Some(index) = session.position(self.id)
        {
            let out = &mut session.streams[index].out;
            session.priorities.on_response(&mut out.priority, &head);
            out.has_ended = ends_stream;
            session.wire.put_head(self.id, &head, ends_stream);
            session.flood_guard.note_sent(1, 0);
        }
    }
}

impl Client for H2Client<'_> {
    fn respond(&mut self, mut response: Response) {
        if !response.is_interim() {
            self.check.begin(&mut response);
            self.head = Some(response);
            // Some clients hold an empty DATA frame to the `content-length` of a 304.
            if !self.check.has_body {
                self.send_head(&mut self.session.borrow_mut(), true);
            }
            return;
        }
        let session = &mut *self.session.borrow_mut();
        if session.position(self.id).is_some() {
            session.wire.put_head(self.id, &response, false);
            self.interim_heads = self.interim_heads.saturating_add(1);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        match self.session.borrow_mut().find(self.id) {
            Some(stream) => {
                stream.waker.register(cx);
                ClientStatus::Waiting
            }
            None => ClientStatus::Gone,
        }
    }
}

impl Channel for H2Client<'_> {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        let session = &mut *self.session.borrow_mut();
        let stream = session.find(self.id).ok_or(Error::Closed)?;
        if self.check.tunnel == Tunnel::Requested {
            return Poll::Ready(Ok(Piece::last("")));
        }
        let Some(piece) = stream.body.piece(max_len)? else {
            stream.waker.register(cx);
            return Poll::Pending;
        };
        if !piece.data.is_empty() {
            session.release_capacity(self.id, piece.data.len());
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, mut piece: Piece) {
        let session = &mut *self.session.borrow_mut();
        if !self.check.admit(&mut piece) && session.position(self.id).is_some() {
            return session.reset(self.id, Code::InternalError);
        }
        if piece.data.is_empty() && piece.end.is_none() {
            return;
        }
        self.send_head(session, piece.is_nothing());
        session.queue(self.id, piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let session = &mut *self.session.borrow_mut();
        self.send_head(session, false);
        let is_full = self.interim_heads > USUAL_INTERIM_HEADS && session.wire.is_full();
        let progress = session.output.sent;
        let stream = session.find(self.id).ok_or(Error::Closed)?;
        // The last piece needs no handler to see it off, and the backend is free sooner.
        let is_over = stream.out.has_ended || stream.out.holds_last_piece();
        let flush = if !is_over && (is_full || stream.out.piece.is_some()) {
            stream.waker.register(cx);
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        };
        self.write_timeout.apply(cx, flush, progress)
    }

    fn read_size_hint(&self) -> usize {
        self.session.borrow().read_size_hint()
    }
}

impl Drop for H2Client<'_> {
    fn drop(&mut self) {
        let code = match self.check.tunnel {
            Tunnel::Open => Code::Cancel,
            _ => Code::InternalError,
        };
        self.session.borrow_mut().release(self.id, code);
    }
}

//! One stream of a client's connection, as a [`Client`].

use super::frame::Code;
use super::input::Arrival;
use super::session::Session;
use crate::channel::Patience;
use crate::priority::Priority;
use crate::{Channel, Client, Error, Fields, Handler, Limits, Piece, Presence, Response};
use bytes::Bytes;
use std::cell::RefCell;
use std::task::{Context, Poll};

/// No window bounds heads, so beyond this many interim ones a handler waits for a full wire.
const USUAL_INTERIM_HEADS: u8 = 4;

/// Not an `async fn`, which would hold its arguments twice. Many of these are under way at once,
/// and their size shows in the cache.
#[allow(clippy::manual_async_fn)]
pub(super) fn run(
    arrival: Arrival,
    session: &RefCell<Session>,
    handler: &impl Handler,
    limits: &Limits,
) -> impl Future<Output = ()> {
    let mut client = Exchange {
        session,
        id: arrival.id,
        head: None,
        left: None,
        interim_heads: 0,
        is_head: arrival.is_head,
        drops_data: false,
        patience: Patience::new(limits),
    };
    async move {
        // The read that brought it may have cancelled it too, or shown its body to be malformed.
        if client.session.borrow().position(client.id).is_none() {
            return;
        }
        match arrival.request {
            Ok(request) => handler.handle(request, &mut client).await,
            Err(refused) => handler.refuse(refused, &mut client).await,
        }
    }
}

struct Exchange<'a> {
    session: &'a RefCell<Session>,
    id: u32,
    /// Held until it is known whether it ends the stream. gRPC depends on that.
    head: Option<Response>,
    /// What the response's `content-length` still promises.
    left: Option<u64>,
    interim_heads: u8,
    is_head: bool,
    drops_data: bool,
    patience: Patience,
}

impl Exchange<'_> {
    fn send_head(&mut self, session: &mut Session, ends_stream: bool) {
        if let Some(head) = self.head.take()
            && let Some(stream) = session.find(self.id)
        {
            (stream.out.by_server, stream.out.has_ended) =
                (Priority::of(&head.fields), ends_stream);
            session.wire.put_head(self.id, &head, ends_stream);
            session.budget.note_sent(1, 0);
        }
    }

    /// Not every client checks the length.
    fn fits_length(&mut self, piece: &Piece) -> bool {
        let Some(left) = self.left else {
            return true;
        };
        self.left = left.checked_sub(piece.data.len() as u64);
        (self.left).is_some_and(|left| left == 0 || piece.end.is_none())
    }
}

impl Client for Exchange<'_> {
    fn respond(&mut self, mut response: Response) {
        if !response.is_interim() {
            response.add_missing_date();
            self.drops_data = !response.has_body(self.is_head);
            self.left = response.length.filter(|_| !self.drops_data);
            self.head = Some(response);
            return;
        }
        let session = &mut *self.session.borrow_mut();
        if session.position(self.id).is_some() {
            session.wire.put_head(self.id, &response, false);
            self.interim_heads = self.interim_heads.saturating_add(1);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> Presence {
        match self.session.borrow_mut().find(self.id) {
            Some(stream) => {
                stream.watch(cx);
                Presence::Waiting
            }
            None => Presence::Gone,
        }
    }
}

impl Channel for Exchange<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        appetite: usize,
    ) -> Poll<Result<Piece, Error>> {
        let session = &mut *self.session.borrow_mut();
        let stream = session.find(self.id).ok_or(Error::Closed)?;
        let Some(piece) = stream.body.piece(appetite)? else {
            stream.watch(cx);
            return Poll::Pending;
        };
        if !piece.data.is_empty() {
            session.give_back(self.id, piece.data.len());
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, mut piece: Piece) {
        let session = &mut *self.session.borrow_mut();
        if self.drops_data {
            (piece.data, piece.end) = (Bytes::new(), piece.end.map(|_| Fields::default()));
        }
        if !self.fits_length(&piece) && session.position(self.id).is_some() {
            return session.reset(self.id, Code::InternalError);
        }
        if piece.data.is_empty() && piece.end.is_none() {
            return;
        }
        self.send_head(session, piece.is_nothing());
        if let Some(stream) = session.find(self.id).filter(|it| !it.out.has_ended) {
            stream.out.piece = Some(piece);
        }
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
            stream.watch(cx);
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        };
        self.patience.apply(cx, flush, progress)
    }

    fn appetite(&self) -> usize {
        self.session.borrow().appetite()
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.session.borrow_mut().release(self.id);
    }
}

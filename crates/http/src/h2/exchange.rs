//! One stream of a client's connection, as a [`Client`].

use super::output::Output;
use super::{convert, poll_piece};
use crate::channel::Patience;
use crate::priority::Priority;
use crate::{Channel, Client, Error, Limits, Method, Piece, Presence, Refused, Request, Response};
use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use std::cell::{Cell, RefCell};
use std::task::{Context, Poll};

/// What the streams of a connection share.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) output: RefCell<Output>,
    /// Responses begun since the server last looked.
    pub(super) answered: Cell<u32>,
}

pub(super) struct Exchange<'a> {
    shared: &'a Shared,
    key: usize,
    body: RecvStream,
    /// Until the final head has been given to `h2`.
    respond: Option<SendResponse<Bytes>>,
    /// Held until the flush, when it is known whether it ends the stream. gRPC depends on that.
    head: Option<Response>,
    is_head: bool,
    drops_data: bool,
    patience: Patience,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        limits: &Limits,
        request: http::Request<RecvStream>,
        respond: SendResponse<Bytes>,
    ) -> (Self, Result<Request, Refused>) {
        let (parts, body) = request.into_parts();
        let is_head = parts.method == Method::HEAD;
        let request = convert::request_in(parts, body.is_end_stream());
        let priority = request
            .as_ref()
            .map_or(Priority::default(), |request| Priority::of(&request.fields));
        let key = shared
            .output
            .borrow_mut()
            .open(respond.stream_id().as_u32(), priority);

        (
            Self {
                shared,
                key,
                body,
                respond: Some(respond),
                head: None,
                is_head,
                drops_data: false,
                patience: Patience::new(limits),
            },
            request,
        )
    }

    fn send_head(&mut self, head: &Response) -> Result<(), Error> {
        let output = &mut *self.shared.output.borrow_mut();
        let slot = output.slot(self.key);
        let is_nothing = |piece: &mut Piece| {
            piece.data.is_empty()
                && piece
                    .end
                    .as_ref()
                    .is_some_and(|trailers| trailers.is_empty())
        };
        let is_all = slot.piece.take_if(is_nothing).is_some();
        let respond = self.respond.as_mut().ok_or(Error::Closed)?;
        let stream = respond.send_response(convert::response_out(head)?, is_all)?;
        (slot.stream, slot.by_server) = ((!is_all).then_some(stream), Priority::of(&head.fields));
        self.respond = None;
        self.shared.answered.set(self.shared.answered.get() + 1);
        Ok(())
    }
}

impl Client for Exchange<'_> {
    fn respond(&mut self, mut response: Response) {
        if !response.is_interim() {
            response.add_missing_date();
            self.drops_data = !response.has_body(self.is_head);
            self.head = Some(response);
        } else if let (Some(respond), Ok(response)) =
            (&mut self.respond, convert::response_out(&response))
        {
            // If the stream is gone, `presence` says so.
            let _ = respond.send_informational(response);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> Presence {
        let output = &mut *self.shared.output.borrow_mut();
        let reset = match (&mut self.respond, &mut output.slot(self.key).stream) {
            (Some(respond), _) => respond.poll_reset(cx),
            (None, Some(stream)) => stream.poll_reset(cx),
            (None, None) => Poll::Pending,
        };
        if reset.is_ready() {
            Presence::Gone
        } else {
            Presence::Waiting
        }
    }
}

impl Channel for Exchange<'_> {
    fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        appetite: usize,
    ) -> Poll<Result<Piece, Error>> {
        poll_piece(&mut self.body, cx, appetite)
    }

    fn send(&mut self, mut piece: Piece) {
        if self.drops_data {
            piece = Piece {
                data: Bytes::new(),
                end: piece.end.map(|_| Default::default()),
            };
        }
        self.shared.output.borrow_mut().slot(self.key).piece = Some(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let sent = self
            .head
            .take()
            .map_or(Ok(()), |head| self.send_head(&head));
        let output = &mut *self.shared.output.borrow_mut();
        let slot = output.slot(self.key);
        if sent.is_err() || slot.has_failed {
            (slot.has_failed, slot.piece) = (true, None);
            return Poll::Ready(sent.and(Err(Error::Closed)));
        }
        let flush = match &slot.piece {
            // The last piece needs no handler to see it off, and the backend is free sooner.
            None | Some(Piece { end: Some(_), .. }) => Poll::Ready(Ok(())),
            Some(_) => {
                slot.waker = Some(cx.waker().clone());
                Poll::Pending
            }
        };
        self.patience.apply(cx, flush, output.sent)
    }

    fn appetite(&self) -> usize {
        self.shared.output.borrow().appetite()
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.shared.output.borrow_mut().release(self.key);
        if let Some(respond) = &mut self.respond {
            respond.send_reset(Reason::INTERNAL_ERROR);
        }
    }
}

//! One request stream, from its first byte to the end of its handler, to which it is a [`Client`].

use super::head::{self, RequestError};
use super::input::RequestReader;
use super::responses::SendStage;
use super::server::H3Session;
use super::{Code, frame};
use crate::length::ResponseCheck;
use crate::task::WriteTimeout;
use crate::websocket::Tunnel;
use crate::{
    Channel, Client, ClientStatus, Error, Handler, InvalidRequest, Length, Method, Piece, Request,
    Response, Version, read_buffer,
};
use manyshake_quic_proto::{Chunk, StreamId};
use std::cell::RefCell;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::timeout;

/// A piece up to this size is copied, so that it does not keep a large buffer alive until it is
/// acknowledged.
const SMALL: usize = 4 << 10;

pub(super) struct H3Client<'a> {
    state: &'a RefCell<H3Session<'a>>,
    id: StreamId,
    key: usize,
    input: RequestReader,
    /// What came of the body together with the head.
    ahead: Option<Piece>,
    has_bad_input: bool,
    /// The request is an upload from a browser.
    is_browser: bool,
    /// Frames that are not queued yet, so that a small response is one chunk.
    text: Vec<u8>,
    check: ResponseCheck,
    write_timeout: WriteTimeout,
}

impl<'a> H3Client<'a> {
    pub(super) fn new(state: &'a RefCell<H3Session<'a>>, id: StreamId, key: usize) -> Self {
        let limits = state.borrow().limits;
        Self {
            state,
            id,
            key,
            input: RequestReader::new(id, limits.head_bytes),
            ahead: None,
            has_bad_input: false,
            is_browser: false,
            text: Vec::new(),
            check: ResponseCheck::default(),
            write_timeout: WriteTimeout::new(limits),
        }
    }

    /// Not an `async fn`, which would hold its arguments twice.
    #[allow(clippy::manual_async_fn)]
    pub(super) fn run(mut self, handler: &impl Handler) -> impl Future<Output = ()> {
        async move {
            match self.request().await {
                Ok(request) => handler.handle(request, &mut self).await,
                Err(RequestError::Status(status)) => {
                    let refused = InvalidRequest::new(status, Version::Http3, b"");
                    handler.refuse(refused, &mut self).await
                }
                Err(refusal) => drop(self.refuse(refusal)),
            }
        }
    }

    async fn request(&mut self) -> Result<Box<Request>, RequestError> {
        let head_time = self.state.borrow().limits.head_time;
        let mut request = self
            .read_within(head_time, RequestReader::head)
            .await?
            .ok_or(RequestError::Status(408))?;
        self.check.is_head = request.method == Method::HEAD;
        let first_piece =
            |input: &mut RequestReader, state: &mut H3Session<'_>| input.piece(state, SMALL);
        self.check.tunnel = Tunnel::of(&request);
        self.ahead = match request.length {
            _ if request.upgrade.is_some() => None,
            // Early data is served at once only if it has no body, and its end may be a packet behind.
            Length::Unknown
                if request.method.is_safe() && self.state.borrow().handshake().is_some() =>
            {
                let rtt = self.state.borrow_mut().link.connection().rtt();
                self.read_within(rtt, first_piece).await?
            }
            _ => first_piece(&mut self.input, &mut self.state.borrow_mut())?,
        };
        if request.length == Length::Unknown && self.ahead.as_ref().is_some_and(Piece::is_nothing) {
            request.length = Length::Absent;
        }
        self.is_browser = request.has_body() && request.fields.get("sec-fetch-mode").is_some();
        {
            let state = &mut *self.state.borrow_mut();
            let streams = state.link.connection().streams();
            (state.responses).on_request(self.key, &request, streams);
        }

        let handshake = self.state.borrow().handshake();
        if let Some(handshake) = request.mark_early(handshake) {
            let is_complete = Box::pin(handshake.completes()).await;
            if !is_complete
                || self.state.borrow_mut().responses.get(self.key).stage == SendStage::Failed
            {
                return Err(RequestError::Stream(Code::RequestCancelled));
            }
        }
        Ok(request)
    }

    /// Tries `read` whenever more has come, for `limit` at most.
    async fn read_within<T>(
        &mut self,
        limit: Duration,
        read: impl Fn(&mut RequestReader, &mut H3Session<'_>) -> Result<Option<T>, RequestError>,
    ) -> Result<Option<T>, RequestError> {
        let mut poll = |cx: &mut Context<'_>| self.poll_read(cx, &read);
        // Nearly always it is there, and needs no timer.
        match poll_fn(|cx| Poll::Ready(poll(cx))).await {
            Poll::Ready(result) => result.map(Some),
            Poll::Pending => Box::pin(timeout(limit, poll_fn(poll)))
                .await
                .ok()
                .transpose(),
        }
    }

    fn poll_read<T>(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(&mut RequestReader, &mut H3Session<'_>) -> Result<Option<T>, RequestError>,
    ) -> Poll<Result<T, RequestError>> {
        let state = &mut *self.state.borrow_mut();
        if self.has_bad_input || state.responses.get(self.key).stage == SendStage::Failed {
            return Poll::Ready(Err(RequestError::Stream(Code::RequestCancelled)));
        }
        let result = read(&mut self.input, state).transpose();
        if result.is_none() {
            state.responses.get(self.key).waker.register(cx);
        }
        result.map_or(Poll::Pending, Poll::Ready)
    }

    /// Returns what to tell the handler.
    fn refuse(&mut self, refusal: RequestError) -> Error {
        self.has_bad_input = true;
        let state = &mut *self.state.borrow_mut();
        match refusal {
            RequestError::Status(_) => return Error::TooLarge,
            RequestError::Stream(code) => state.refuse(self.key, code),
            RequestError::Connection(code) => state.fault = state.fault.or(Some(code)),
        }
        Error::Closed
    }

    fn queue_text(&mut self, state: &mut H3Session<'_>) {
        if !self.text.is_empty() {
            let text = Chunk::Owned(std::mem::take(&mut self.text));
            state.streams().write(self.id, text);
        }
    }

    fn finish(&mut self, state: &mut H3Session<'_>) {
        self.queue_text(state);
        let slot = state.responses.get(self.key);
        if slot.stage == SendStage::Open {
            slot.stage = SendStage::Ended;
            state.streams().finish(self.id);
        }
    }
}

impl Client for H3Client<'_> {
    fn respond(&mut self, mut response: Response) {
        let state = &mut *self.state.borrow_mut();
        if !response.is_interim() {
            self.check.begin(&mut response);
            let streams = state.link.connection().streams();
            state.responses.on_response(self.key, &response, streams);
            state.flood_limit.credit(1);
        }
        let body_len = self
            .check
            .remaining
            .0
            .filter(|&len| len <= SMALL as u64)
            .unwrap_or(0);
        self.text
            .reserve(response.fields.as_lines().len() + body_len as usize + 48);
        head::put_response(&response, &mut self.text);
        if !response.is_interim() && !self.check.has_body {
            self.finish(state);
        }
    }

    fn presence(&mut self, cx: &mut Context<'_>) -> ClientStatus {
        let state = &mut *self.state.borrow_mut();
        let slot = state.responses.get(self.key);
        slot.waker.register(cx);
        match slot.stage {
            SendStage::Failed => ClientStatus::Gone,
            _ => ClientStatus::Waiting,
        }
    }
}

impl Channel for H3Client<'_> {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        if let Some(piece) = self.ahead.take() {
            return Poll::Ready(Ok(piece));
        } else if self.check.tunnel == Tunnel::Requested {
            return Poll::Ready(Ok(Piece::last("")));
        }
        self.poll_read(cx, |input, state| input.piece(state, max_len))
            .map_err(|refusal| self.refuse(refusal))
    }

    fn send(&mut self, mut piece: Piece) {
        let state = &mut *self.state.borrow_mut();
        if !self.check.admit(&mut piece) {
            let streams = state.link.connection().streams();
            return state
                .responses
                .get(self.key)
                .fail(streams, Code::InternalError);
        }
        let (len, Piece { data, end }) = (piece.data.len(), piece);
        if len > 0 {
            let streams = state.link.connection().streams();
            state.responses.on_data(self.key, len, streams);
            frame::put_varint(frame::DATA, &mut self.text);
            frame::put_varint(len as u64, &mut self.text);
            state.flood_limit.credit(len.div_ceil(16 << 10) as u32);
        }
        if len > SMALL {
            self.queue_text(state);
            state.streams().write(self.id, Chunk::Shared(data));
            read_buffer::replace_taken();
        } else {
            self.text.extend_from_slice(&data);
        }
        if let Some(trailers) = end.as_ref().filter(|it| !it.is_empty()) {
            head::put_trailers(trailers, &mut self.text);
        }
        match end {
            Some(_) => self.finish(state),
            None => self.queue_text(state),
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let state = &mut *self.state.borrow_mut();
        self.queue_text(state);
        let level = state.responses.low_water(self.id, state.link.connection());
        let streams = state.link.connection().streams();
        let slot = state.responses.get(self.key);
        let flush = match slot.stage {
            SendStage::Failed => Poll::Ready(Err(Error::Closed)),
            SendStage::Open if streams.unsent(self.id) > level => {
                streams.watch(self.id, level);
                slot.waker.register(cx);
                Poll::Pending
            }
            // The last piece needs no handler to see it off, and the backend is free sooner.
            _ => Poll::Ready(Ok(())),
        };
        self.write_timeout.apply(cx, flush, streams.progress())
    }

    fn read_size_hint(&self) -> usize {
        let state = &mut *self.state.borrow_mut();
        state
            .responses
            .read_size_hint(self.id, state.link.connection())
    }
}

impl Drop for H3Client<'_> {
    fn drop(&mut self) {
        let state = &mut *self.state.borrow_mut();
        let streams = state.link.connection().streams();
        let code = match self.check.tunnel {
            Tunnel::Open => Code::RequestCancelled,
            _ => Code::InternalError,
        };
        if state.responses.get(self.key).stage == SendStage::Ended && !self.input.has_ended {
            state.unwanted.add(self.id, self.is_browser);
        } else if !self.input.has_ended {
            streams.stop(self.id, code.into());
        }
        state.responses.release(self.key, code, streams);
    }
}

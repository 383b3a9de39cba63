//! An HTTP/2 connection to a backend, and the streams on it.

use super::origin_io::OriginIo;
use super::origin_window::{self, CONNECTION_WINDOW, MAX_STREAMS, OriginWindow};
use super::window::WindowTuner;
use super::{STREAM_WINDOW, convert};
use crate::{Channel, Error, Length, Origin, Piece, Request, Response, Transport};
use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

/// Carries many exchanges at once. It closes when it and all its streams are dropped.
pub struct Connection {
    sender: SendRequest<Bytes>,
    scheme: &'static str,
    window: Rc<RefCell<OriginWindow>>,
    writes: Rc<Cell<u64>>,
}

impl Connection {
    /// Starts HTTP/2 on `io`, with a task on this thread to drive it.
    pub async fn new(
        io: Box<dyn Transport>,
        scheme: &'static str,
        head_limit: usize,
    ) -> Result<Self, Error> {
        let writes = Rc::<Cell<u64>>::default();
        let io = OriginIo::new(io, writes.clone());
        let (sender, driver) = Builder::new()
            .enable_push(false)
            .max_header_list_size(u32::try_from(head_limit).unwrap_or(u32::MAX))
            .initial_max_send_streams(MAX_STREAMS as usize)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(io.clone())
            .await?;
        let window = Rc::new(RefCell::new(OriginWindow::new()));
        tokio::task::spawn_local(origin_window::drive(driver, io, window.clone()));
        Ok(Self {
            sender,
            scheme,
            window,
            writes,
        })
    }

    /// The exchanges under way.
    pub fn streams(&self) -> usize {
        self.window.borrow().streams as usize
    }

    /// Whether one more stream would start at once.
    pub fn has_room(&self) -> bool {
        self.streams() < self.sender.current_max_send_streams()
            && self.window.borrow_mut().has_room()
    }

    /// False once it has failed, or the backend has sent GOAWAY.
    pub fn is_open(&self) -> bool {
        let ready = self
            .sender
            .clone()
            .poll_ready(&mut Context::from_waker(Waker::noop()));
        !matches!(ready, Poll::Ready(Err(_)))
    }

    /// Whether nothing has been written since `stream` was started.
    pub fn is_unsent(&self, stream: &Stream) -> bool {
        self.writes.get() == stream.writes_before
    }

    /// Sends the head of `request`. Its body follows by [`Channel::send`], even if it is empty.
    pub fn start(&self, request: &Request) -> Result<Stream, Error> {
        let has_ended = request.length == Length::Absent;
        let head = convert::request_out(request, self.scheme)?;
        let (response, output) = self.sender.clone().send_request(head, has_ended)?;
        self.window.borrow_mut().on_stream_opened();
        Ok(Stream {
            response,
            body: None,
            output,
            has_ended,
            piece: None,
            writes_before: self.writes.get(),
            window: self.window.clone(),
            tuner: WindowTuner::default(),
            received: 0,
        })
    }
}

/// One exchange with a backend. Dropping it early cancels the request.
pub struct Stream {
    response: ResponseFuture,
    body: Option<RecvStream>,
    output: SendStream<Bytes>,
    has_ended: bool,
    piece: Option<Piece>,
    writes_before: u64,
    window: Rc<RefCell<OriginWindow>>,
    tuner: WindowTuner,
    received: u64,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.window.borrow_mut().on_stream_closed(self.received);
    }
}

impl Origin for Stream {
    fn poll_response(&mut self, cx: &mut Context<'_>, _: usize) -> Poll<Result<Response, Error>> {
        if self.body.is_some() {
            return Poll::Ready(Err(Error::Closed));
        }
        if let Some(interim) = ready!(self.response.poll_informational(cx)) {
            return Poll::Ready(convert::response_in(&interim?.into_parts().0));
        }
        let (parts, body) = ready!(Pin::new(&mut self.response).poll(cx))?.into_parts();
        self.body = Some(body);
        Poll::Ready(convert::response_in(&parts))
    }
}

impl Channel for Stream {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        let body = self.body.as_mut().ok_or(Error::Closed)?;
        let piece = ready!(poll_piece(body, cx, max_len))?;
        self.received += piece.data.len() as u64;
        if piece.end.is_none() {
            (self.window.borrow_mut()).on_taken(&mut self.tuner, piece.data.len());
        }
        Poll::Ready(Ok(piece))
    }

    fn send(&mut self, piece: Piece) {
        self.piece = (!self.has_ended).then_some(piece);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while let Some(piece) = &mut self.piece {
            self.output.reserve_capacity(piece.data.len());
            let capacity = self.output.capacity();
            if capacity == 0 && !piece.data.is_empty() {
                ready!(self.output.poll_capacity(cx)).ok_or(Error::Closed)??;
            } else if send_part(&mut self.output, piece, capacity)? {
                self.piece = None;
            }
        }
        Poll::Ready(Ok(()))
    }

    fn read_size_hint(&self) -> usize {
        manyshake_budget::read_size(64 << 10)
    }
}

/// The next piece of `body`: all the DATA that has come, up to about `max_len` bytes. The peer
/// may then send as much again. The `h2` crate has checked the body against its `content-length`.
fn poll_piece(
    body: &mut RecvStream,
    cx: &mut Context<'_>,
    max_len: usize,
) -> Poll<Result<Piece, Error>> {
    let mut frames: Vec<Bytes> = Vec::new();
    let (mut len, mut end) = (0, None);
    while len < max_len && end.is_none() {
        if body.is_end_stream() {
            end = Some(Default::default());
            break;
        }
        match body.poll_data(cx) {
            Poll::Ready(Some(Ok(frame))) => {
                len += frame.len();
                frames.push(frame);
            }
            // An error is given again at the next call, after the data that came before it.
            Poll::Pending | Poll::Ready(Some(Err(_))) if len > 0 => break,
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Some(Err(error))) => return Poll::Ready(Err(error.into())),
            Poll::Ready(None) => {
                let trailers = ready!(body.poll_trailers(cx))?;
                end = Some(trailers.as_ref().map(convert::fields).unwrap_or_default());
            }
        }
    }
    if len > 0 {
        // It fails only if the stream is gone, which the next call finds.
        let _ = body.flow_control().release_capacity(len);
    }
    let data = match &mut frames[..] {
        [only] => std::mem::take(only),
        _ => frames.concat().into(),
    };
    Poll::Ready(Ok(Piece { data, end }))
}

/// Gives `stream` up to `limit` bytes of `piece`, and the piece's end once they are the last.
/// Returns whether nothing of the piece is left.
fn send_part(
    stream: &mut SendStream<Bytes>,
    piece: &mut Piece,
    limit: usize,
) -> Result<bool, Error> {
    let data = piece.data.split_to(limit.min(piece.data.len()));
    let is_all = piece.data.is_empty();
    match piece.end.as_ref().filter(|_| is_all) {
        Some(trailers) if trailers.is_empty() => stream.send_data(data, true)?,
        trailers => {
            if !data.is_empty() {
                stream.send_data(data, false)?;
            }
            if let Some(trailers) = trailers {
                stream.send_trailers(convert::header_map(trailers)?)?;
            }
        }
    }
    Ok(is_all)
}

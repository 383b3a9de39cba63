//! What the streams of a connection share, and how each of them opens and closes (RFC 9113,
//! section 5.1).

use super::STREAM_WINDOW;
use super::body::RecvBody;
use super::flood::FloodGuard;
use super::frame::{Code, PING, require};
use super::output::{SendConnection, SendStream};
use super::window::ConnectionWindow;
use super::wire::FrameWriter;
use crate::field_section::FieldError;
use crate::goaway::GoAway;
use crate::priority::{ConnectionPriorities, Priority};
use crate::task::StreamWaker;
use crate::{Fields, Request};
use std::collections::VecDeque;
use tokio::time::Instant;

/// Room for this many is made at once. An idle connection has none.
pub(super) const USUAL_STREAMS: usize = 12;

pub(super) struct H2Session {
    /// In the order of their numbers. One that is reset leaves at once, and its handler finds so.
    pub(super) streams: VecDeque<StreamState>,
    pub(super) max_streams: u32,
    pub(super) wire: FrameWriter,
    pub(super) output: SendConnection,
    pub(super) flow: ConnectionWindow,
    pub(super) flood_guard: FloodGuard,
    pub(super) goaway: GoAway,
    /// The last stream that our final GOAWAY names.
    pub(super) last_taken: u32,
    /// The last stream that the client has begun.
    pub(super) newest: u32,
    /// The last stream that we have reset. Up to it, frames may have crossed our RST_STREAM.
    pub(super) newest_reset: u32,
    pub(super) priorities: ConnectionPriorities,
}

pub(super) struct StreamState {
    pub(super) id: u32,
    pub(super) body: RecvBody,
    pub(super) out: SendStream,
    /// The handler has returned, and the stream stays only until both sides have ended.
    pub(super) is_released: bool,
    /// For when more of the body has come, a piece has gone, or the stream has.
    pub(super) waker: StreamWaker,
}

impl H2Session {
    pub(super) fn new(max_streams: u32, now: Instant) -> Self {
        Self {
            streams: VecDeque::new(),
            max_streams,
            wire: FrameWriter::default(),
            output: SendConnection::default(),
            flow: ConnectionWindow::new(now),
            flood_guard: FloodGuard::new(now),
            goaway: GoAway::NotSent,
            last_taken: 0,
            newest: 0,
            newest_reset: 0,
            priorities: ConnectionPriorities::default(),
        }
    }

    #[inline]
    pub(super) fn position(&self, id: u32) -> Option<usize> {
        // Clients number their streams without gaps, and those mostly end in order.
        let guess = (id.checked_sub(self.streams.front()?.id)? / 2) as usize;
        match self.streams.get(guess) {
            Some(stream) if stream.id == id => Some(guess),
            _ => self.search(id),
        }
    }

    #[inline(never)]
    fn search(&self, id: u32) -> Option<usize> {
        self.streams.binary_search_by_key(&id, |it| it.id).ok()
    }

    pub(super) fn find(&mut self, id: u32) -> Option<&mut StreamState> {
        self.position(id).map(|index| &mut self.streams[index])
    }

    /// Only HEADERS and priorities may name a stream that has not begun.
    pub(super) fn check_has_begun(&self, id: u32) -> Result<(), Code> {
        require(id % 2 == 1 && id <= self.newest)
    }

    /// Section 5.1.2.
    pub(super) fn has_room(&self) -> bool {
        let most = self.max_streams as usize;
        let is_open = |stream: &&StreamState| !(stream.out.has_ended && stream.body.has_ended());
        self.streams.len() < most || self.streams.iter().filter(is_open).count() < most
    }

    /// Adds the newest stream.
    pub(super) fn open(&mut self, body: RecvBody, request: Option<&Request>) {
        let id = self.newest;
        let mut out = SendStream::default();
        out.priority = self.priorities.open(id.into());
        if let Some(request) = request {
            (self.priorities).on_request(&mut out.priority, request);
        }
        if self.priorities.take_long_response() {
            for stream in &mut self.streams {
                if stream.out.priority.overtake() {
                    self.output.reschedule(stream.id, &mut stream.out);
                }
            }
        }
        self.flood_guard.note_request();
        if self.streams.is_empty() {
            self.streams.reserve_exact(USUAL_STREAMS);
        }
        self.streams.push_back(StreamState {
            id,
            body,
            out,
            is_released: false,
            waker: StreamWaker::default(),
        });
    }

    /// RFC 9218, section 7.1.
    pub(super) fn reprioritize(&mut self, id: u32, priority: Priority) -> Result<(), Code> {
        if let Some(index) = self.position(id) {
            let out = &mut self.streams[index].out;
            self.priorities.on_update(&mut out.priority, priority);
            self.output.reschedule(id, out);
        } else if id > self.newest {
            require((self.priorities).on_early_update(id.into(), priority, self.max_streams))?;
        }
        Ok(())
    }

    /// Lets the client send `len` more bytes, on stream `id` too if that still takes any.
    pub(super) fn release_capacity(&mut self, id: u32, len: usize) {
        if let Some(stream) = self.position(id).map(|index| &mut self.streams[index])
            && !(stream.is_released || stream.body.has_ended())
            && let Some(increment) = stream.body.flow.release(len, &mut self.flow)
        {
            self.wire.put_window_update(id, increment);
        }
        if let Some(increment) = self.flow.release(len, self.streams.len()) {
            self.wire.put_window_update(0, increment);
        }
    }

    /// The handler has returned. A response that it left unfinished is reset with `code`.
    pub(super) fn release(&mut self, id: u32, code: Code) {
        let Some(stream) = self.find(id) else {
            return;
        };
        (stream.is_released, stream.waker) = (true, StreamWaker::default());
        let (has_ended, will_end) = (stream.out.has_ended, stream.out.holds_last_piece());
        if let unread @ 1.. = stream.body.discard() {
            self.release_capacity(id, unread);
        }
        if has_ended {
            self.retire(id);
        } else if !will_end {
            self.reset(id, code);
        }
    }

    /// The response is whole and its handler gone, so no more of the request is wanted (8.1). curl
    /// loses a response that a reset comes with, so the reset waits for the answer to a PING.
    pub(super) fn retire(&mut self, id: u32) {
        if self.find(id).is_some_and(|it| !it.body.has_ended()) {
            self.wire.put(PING, 0, 0, &u64::from(id).to_be_bytes());
        } else {
            self.remove(id);
        }
    }

    /// The client has answered the PING of [`Self::retire`].
    pub(super) fn stop_upload(&mut self, id: u32) {
        if self.find(id).is_some_and(|it| it.is_retired()) {
            self.reset(id, Code::NoError);
        }
    }

    /// Resets a stream through the client's doing, which counts as if the client had reset it.
    pub(super) fn refuse(&mut self, id: u32, code: Code) -> Result<(), Code> {
        self.reset(id, code);
        Ok(self.flood_guard.spend(1)?)
    }

    pub(super) fn reset(&mut self, id: u32, code: Code) {
        self.wire.put_reset(id, code);
        self.newest_reset = self.newest_reset.max(id);
        let window = self
            .find(id)
            .map_or(STREAM_WINDOW, |it| it.body.flow.size());
        self.flood_guard.note_reset(window);
        self.remove(id);
    }

    pub(super) fn remove(&mut self, id: u32) {
        let Some(index) = self.position(id) else {
            return;
        };
        let stream = &mut self.streams[index];
        stream.waker.wake();
        self.output.unschedule(id, &mut stream.out);
        self.flow.on_stream_closed(&stream.body.flow);
        let unread = stream.body.discard();
        match index {
            0 => drop(self.streams.pop_front()),
            _ => drop(self.streams.remove(index)),
        }
        if unread > 0 {
            self.release_capacity(id, unread);
        }
        if self.streams.is_empty() {
            self.output.scheduler.trim();
            self.streams = VecDeque::new();
        }
    }

    /// The client has ended stream `id`.
    pub(super) fn end_body(
        &mut self,
        id: u32,
        trailers: Result<Fields, FieldError>,
    ) -> Result<(), Code> {
        let Some(stream) = self.find(id) else {
            return Ok(());
        };
        stream.waker.wake();
        match stream.body.end(trailers) {
            Err(code) => self.refuse(id, code)?,
            Ok(()) if stream.is_retired() => self.remove(id),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl StreamState {
    /// Whether it stays only for a request that nobody reads.
    pub(super) fn is_retired(&self) -> bool {
        self.is_released && self.out.has_ended
    }
}

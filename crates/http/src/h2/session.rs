//! What the streams of a connection share, and how each of them opens and closes (RFC 9113,
//! section 5.1).

use super::body::{Body, Window};
use super::budget::Budget;
use super::frame::{Code, PING, require};
use super::life::Phase;
use super::output::{Outgoing, Output};
use super::wire::Wire;
use super::{CONNECTION_WINDOW, MOST_STREAMS};
use crate::Fields;
use crate::priority::Priority;
use crate::section::Flaw;
use std::collections::VecDeque;
use std::task::{Context, Waker};
use tokio::time::Instant;

/// Room for this many is made at once. An idle connection has none.
const USUAL_STREAMS: usize = 12;

pub(super) struct Session {
    /// In the order of their numbers. One that is reset leaves at once, and its handler finds so.
    pub(super) streams: VecDeque<Stream>,
    pub(super) wire: Wire,
    pub(super) output: Output,
    pub(super) window: Window,
    pub(super) budget: Budget,
    pub(super) phase: Phase,
    /// The last stream that the client has begun.
    pub(super) newest: u32,
    /// The last stream that we have reset. Up to it, frames may have crossed our RST_STREAM.
    pub(super) newest_reset: u32,
    /// Updates for streams that have not been opened yet.
    early_priorities: Vec<(u32, Priority)>,
}

pub(super) struct Stream {
    pub(super) id: u32,
    pub(super) body: Body,
    pub(super) out: Outgoing,
    /// The handler has returned, and the stream stays only until both sides have ended.
    pub(super) is_released: bool,
    waker: Option<Waker>,
}

impl Session {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            streams: VecDeque::new(),
            wire: Wire::default(),
            output: Output::default(),
            window: Window::new(CONNECTION_WINDOW),
            budget: Budget::new(now),
            phase: Phase::Open,
            newest: 0,
            newest_reset: 0,
            early_priorities: Vec::new(),
        }
    }

    pub(super) fn position(&self, id: u32) -> Option<usize> {
        // Clients number their streams without gaps, and those mostly end in order.
        let guess = (id.checked_sub(self.streams.front()?.id)? / 2) as usize;
        match self.streams.get(guess) {
            Some(stream) if stream.id == id => Some(guess),
            _ => self.streams.binary_search_by_key(&id, |it| it.id).ok(),
        }
    }

    pub(super) fn find(&mut self, id: u32) -> Option<&mut Stream> {
        self.position(id).map(|index| &mut self.streams[index])
    }

    /// Only HEADERS and priorities may name a stream that has not begun.
    pub(super) fn check_has_begun(&self, id: u32) -> Result<(), Code> {
        require(id % 2 == 1 && id <= self.newest)
    }

    /// Section 5.1.2.
    pub(super) fn has_room(&self) -> bool {
        let most = MOST_STREAMS as usize;
        let is_open = |stream: &&Stream| !(stream.out.has_ended && stream.body.has_ended());
        self.streams.len() < most || self.streams.iter().filter(is_open).count() < most
    }

    /// Adds the newest stream.
    pub(super) fn open(&mut self, body: Body, mut priority: Priority) {
        let id = self.newest;
        self.early_priorities.retain(|&(stream, update)| {
            if stream == id {
                priority = update;
            }
            stream > id
        });
        self.budget.note_request();
        if self.streams.is_empty() {
            self.streams.reserve_exact(USUAL_STREAMS);
        }
        self.streams.push_back(Stream {
            id,
            body,
            out: self.output.enrol(priority),
            is_released: false,
            waker: None,
        });
    }

    /// RFC 9218, section 7.1.
    pub(super) fn reprioritize(&mut self, id: u32, priority: Priority) -> Result<(), Code> {
        if let Some(stream) = self.find(id) {
            stream.out.by_client = priority;
        } else if id > self.newest {
            let early = &mut self.early_priorities;
            early.retain(|&(stream, _)| stream != id && stream > self.newest);
            require(early.len() < MOST_STREAMS as usize)?;
            early.push((id, priority));
        }
        Ok(())
    }

    /// Lets the client send `len` more bytes, on stream `id` too if that still takes any.
    pub(super) fn give_back(&mut self, id: u32, len: usize) {
        if let Some(increment) = self.window.give_back(len) {
            self.wire.put_window_update(0, increment);
        }
        if let Some(stream) = self.find(id)
            && !(stream.is_released || stream.body.has_ended())
            && let Some(increment) = stream.body.window.give_back(len)
        {
            self.wire.put_window_update(id, increment);
        }
    }

    /// The handler has returned. A response that it left unfinished is reset.
    pub(super) fn release(&mut self, id: u32) {
        let Some(stream) = self.find(id) else {
            return;
        };
        (stream.is_released, stream.waker) = (true, None);
        let (has_ended, will_end) = (stream.out.has_ended, stream.out.holds_last_piece());
        if let unread @ 1.. = stream.body.discard() {
            self.give_back(id, unread);
        }
        if has_ended {
            self.retire(id);
        } else if !will_end {
            self.reset(id, Code::InternalError);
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
        Ok(self.budget.spend(1)?)
    }

    pub(super) fn reset(&mut self, id: u32, code: Code) {
        self.wire.put_reset(id, code);
        self.newest_reset = self.newest_reset.max(id);
        self.budget.note_reset();
        self.remove(id);
    }

    pub(super) fn remove(&mut self, id: u32) {
        let Some(mut stream) = self.position(id).and_then(|it| self.streams.remove(it)) else {
            return;
        };
        stream.wake();
        if let unread @ 1.. = stream.body.discard() {
            self.give_back(id, unread);
        }
        if self.streams.is_empty() {
            self.streams = VecDeque::new();
        }
    }

    /// The client has ended stream `id`.
    pub(super) fn end_body(&mut self, id: u32, trailers: Result<Fields, Flaw>) -> Result<(), Code> {
        let Some(stream) = self.find(id) else {
            return Ok(());
        };
        stream.wake();
        match stream.body.end(trailers) {
            Err(code) => self.refuse(id, code)?,
            Ok(()) if stream.is_retired() => self.remove(id),
            Ok(()) => {}
        }
        Ok(())
    }
}

impl Stream {
    /// Whether it stays only for a request that nobody reads.
    pub(super) fn is_retired(&self) -> bool {
        self.is_released && self.out.has_ended
    }

    /// Has the handler woken when more of the body has come, a piece has gone, or the stream has.
    pub(super) fn watch(&mut self, cx: &Context<'_>) {
        match &mut self.waker {
            Some(waker) => waker.clone_from(cx.waker()),
            None => self.waker = Some(cx.waker().clone()),
        }
    }

    pub(super) fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

//! The half of a stream on which the client sends (RFC 9000, section 3.2).

use super::Next;
use super::window::Window;
use crate::Fault;
use crate::assembler::Assembler;
use crate::fault::{FINAL_SIZE_ERROR, FLOW_CONTROL_ERROR};
use bytes::Bytes;

pub(super) const TOO_MUCH: Fault =
    Fault::new(FLOW_CONTROL_ERROR, "more data than the window allows");

pub(super) struct Incoming {
    assembler: Assembler,
    pub(super) window: Window,
    final_size: Option<u64>,
    state: State,
    /// Whether a read has been blocked, and the reader not been told of more.
    is_awaited: bool,
    has_news: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// The reader has yet to learn of it.
    Reset,
    /// The reader has left, with this code. The client has yet to say how much it sent.
    Stopped(u32),
    Done,
}

impl Incoming {
    pub(super) fn new(window: u32) -> Self {
        Self {
            assembler: Assembler::default(),
            window: Window::new(window),
            final_size: None,
            state: State::Open,
            is_awaited: false,
            has_news: false,
        }
    }

    /// The client has sent up to `end` (section 4.5). Returns by how much that is new.
    pub(super) fn reach(&mut self, end: u64, is_last: bool) -> Result<u64, Fault> {
        let before = self.window.used;
        if self.final_size.is_some_and(|size| end > size) || (is_last && end < before) {
            return Err(Fault::new(FINAL_SIZE_ERROR, "a stream's size has changed"));
        }
        if !self.window.use_up_to(end) {
            return Err(TOO_MUCH);
        }
        if is_last {
            self.final_size = Some(end);
        }
        Ok(self.window.used - before)
    }

    /// Takes bytes that it has [reached](Self::reach).
    pub(super) fn receive(&mut self, offset: u64, data: &[u8]) -> Result<(), Fault> {
        if self.state != State::Open {
            self.discard();
            return Ok(());
        }
        self.has_news = offset <= self.assembler.taken;
        self.assembler.insert(offset, data)
    }

    /// Takes a reset whose size it has [reached](Self::reach).
    pub(super) fn take_reset(&mut self) {
        if self.state == State::Open {
            (self.state, self.has_news) = (State::Reset, true);
        }
        self.discard();
    }

    pub(super) fn read(&mut self, most: usize) -> Next<Bytes> {
        if self.state != State::Open {
            if self.state == State::Reset {
                self.state = State::Done;
            }
            return Next::Reset;
        }
        if let Some(bytes) = self.assembler.read(most) {
            self.window.freed = self.assembler.taken;
            return Next::Item(bytes.into());
        }
        if self.final_size == Some(self.assembler.taken) {
            self.state = State::Done;
            return Next::End;
        }
        self.is_awaited = true;
        Next::Blocked
    }

    /// Returns whether the client is to be told.
    pub(super) fn stop(&mut self, code: u32) -> bool {
        if self.stop_code().is_some() {
            return false;
        }
        self.state = State::Stopped(code);
        self.discard();
        !self.is_done()
    }

    pub(super) fn stop_code(&self) -> Option<u32> {
        match self.state {
            State::Stopped(code) => Some(code),
            _ => None,
        }
    }

    /// Whether the reader is to be woken.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news) && std::mem::take(&mut self.is_awaited)
    }

    /// Whether the client may have a use for a larger window.
    pub(super) fn is_growing(&self) -> bool {
        self.state == State::Open && self.final_size.is_none()
    }

    pub(super) fn wants_more(&self) -> bool {
        self.is_growing() && self.window.is_due()
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    fn discard(&mut self) {
        (self.assembler, self.window.freed) = (Assembler::default(), self.window.used);
        if self.stop_code().is_some() && self.final_size.is_some() {
            self.state = State::Done;
        }
    }
}

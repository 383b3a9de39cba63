//! The half of a stream on which the client sends (RFC 9000, section 3.2).

use super::StreamRead;
use super::autotune::RateMeter;
use super::flow_control::FlowControl;
use crate::TransportError;
use crate::assembler::Assembler;
use crate::error::{FINAL_SIZE_ERROR, FLOW_CONTROL_ERROR, Result, fail};
use bytes::Bytes;

pub(super) const TOO_MUCH: TransportError =
    TransportError::new(FLOW_CONTROL_ERROR, "more data than the window allows");

pub(super) struct RecvStream {
    assembler: Assembler,
    pub(super) window: FlowControl,
    pub(super) meter: RateMeter,
    final_size: Option<u64>,
    state: RecvState,
    /// Whether a read has been blocked, and the reader not been told of more.
    is_awaited: bool,
    has_new: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum RecvState {
    Open,
    /// The reader has yet to learn of it.
    Reset,
    /// The reader has left, with this code. The client has yet to say how much it sent.
    Stopped(u32),
    Done,
}

impl RecvStream {
    pub(super) fn new(window: u32) -> Self {
        Self {
            assembler: Assembler::default(),
            window: FlowControl::new(window),
            meter: RateMeter::default(),
            final_size: None,
            state: RecvState::Open,
            is_awaited: false,
            has_new: false,
        }
    }

    /// The client has sent up to `end` (section 4.5). Returns by how much that is new.
    pub(super) fn reach(&mut self, end: u64, is_last: bool) -> Result<u64> {
        let before = self.window.used;
        if self.final_size.is_some_and(|size| end > size) || (is_last && end < before) {
            return fail(FINAL_SIZE_ERROR, "a stream's size has changed");
        }
        if !self.window.use_up_to(end) {
            return Err(TOO_MUCH);
        }
        if is_last {
            self.final_size = Some(end);
        }
        Ok(self.window.used - before)
    }

    /// Takes bytes that it has [reached](Self::reach). Returns false if they must come again.
    pub(super) fn receive(&mut self, offset: u64, data: &[u8], round: u32) -> bool {
        if self.state != RecvState::Open {
            self.discard();
            return true;
        }
        self.meter.add(round, data.len(), 0);
        self.has_new = offset <= self.assembler.taken;
        self.assembler.insert(offset, data)
    }

    /// Takes a reset whose size it has [reached](Self::reach).
    pub(super) fn on_reset(&mut self) {
        if self.state == RecvState::Open {
            (self.state, self.has_new) = (RecvState::Reset, true);
        }
        self.discard();
    }

    pub(super) fn read(&mut self, most: usize, round: u32) -> StreamRead<Bytes> {
        if self.state != RecvState::Open {
            if self.state == RecvState::Reset {
                self.state = RecvState::Done;
            }
            return StreamRead::Reset;
        }
        if let Some(bytes) = self.assembler.read(most) {
            self.window.freed = self.assembler.taken;
            self.meter.add(round, 0, bytes.len());
            return StreamRead::Item(bytes.into());
        }
        if self.final_size == Some(self.assembler.taken) {
            self.state = RecvState::Done;
            return StreamRead::End;
        }
        self.is_awaited = true;
        StreamRead::Blocked
    }

    /// Returns whether the client is to be told.
    pub(super) fn stop(&mut self, code: u32) -> bool {
        if self.stop_code().is_some() {
            return false;
        }
        self.state = RecvState::Stopped(code);
        self.discard();
        !self.is_done()
    }

    pub(super) fn stop_code(&self) -> Option<u32> {
        match self.state {
            RecvState::Stopped(code) => Some(code),
            _ => None,
        }
    }

    /// Whether the reader is to be woken.
    pub(super) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_new) && std::mem::take(&mut self.is_awaited)
    }

    /// Whether the client may have a use for a larger window.
    pub(super) fn is_growing(&self) -> bool {
        self.state == RecvState::Open && self.final_size.is_none()
    }

    pub(super) fn wants_more(&self) -> bool {
        self.is_growing() && self.window.is_due()
    }

    pub(super) fn readable(&self) -> u64 {
        self.assembler.readable()
    }

    pub(super) fn is_done(&self) -> bool {
        self.state == RecvState::Done
    }

    fn discard(&mut self) {
        (self.assembler, self.window.freed) = (Assembler::default(), self.window.used);
        if self.stop_code().is_some() && self.final_size.is_some() {
            self.state = RecvState::Done;
        }
    }
}

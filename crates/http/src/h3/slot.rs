//! What a response has yet to give to QUIC.

use super::Code;
use crate::priority::Priority;
use bytes::{Buf, Bytes};
use quinn_proto::{Connection, SendStream, StreamId, WriteError};
use std::collections::VecDeque;
use std::task::{Context, Waker};

/// The bits of a rank below its urgency.
pub(super) const ORDER_BITS: u32 = 28;

pub(super) struct Slot {
    pub(super) id: StreamId,
    pub(super) by_header: Priority,
    pub(super) by_update: Option<Priority>,
    pub(super) by_server: Priority,
    pub(super) place: u64,
    queue: VecDeque<Bytes>,
    /// The bytes in `queue`.
    pub(super) queued: usize,
    pub(super) stage: Stage,
    waker: Option<Waker>,
    /// The handler is to be woken when `queue` is empty.
    pub(super) wants_room: bool,
    /// The handler has returned, and the slot stays only until `queue` is empty.
    pub(super) is_released: bool,
}

/// How far a response has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Open,
    /// The stream ends with what is queued.
    Ending,
    Ended,
    Failed,
}

impl Slot {
    pub(super) fn new(id: StreamId, by_update: Option<Priority>) -> Self {
        Self {
            id,
            by_header: Priority::default(),
            by_update,
            by_server: Priority::default(),
            place: 0,
            queue: VecDeque::new(),
            queued: 0,
            stage: Stage::Open,
            waker: None,
            wants_room: false,
            is_released: false,
        }
    }

    pub(super) fn push(&mut self, bytes: Bytes) {
        if self.stage == Stage::Open && !bytes.is_empty() {
            self.queued += bytes.len();
            self.queue.push_back(bytes);
        }
    }

    /// Resets the stream.
    pub(super) fn fail(&mut self, connection: &mut Connection, code: Code) {
        let _ = connection.send_stream(self.id).reset(code.into());
        (self.stage, self.queue, self.queued) = (Stage::Failed, VecDeque::new(), 0);
        self.wake();
    }

    /// Has the handler woken when the stream is readable or has failed, or as `wants_room` says.
    pub(super) fn watch(&mut self, cx: &Context<'_>) {
        match &mut self.waker {
            Some(waker) => waker.clone_from(cx.waker()),
            None => self.waker = Some(cx.waker().clone()),
        }
    }

    pub(super) fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn is_spent(&self) -> bool {
        self.is_released && matches!(self.stage, Stage::Ended | Stage::Failed)
    }

    /// The lowest goes first. Within an urgency, incremental streams are equal, and come after
    /// the others, which go in order.
    pub(super) fn rank(&self) -> i32 {
        const LAST: u64 = (1 << ORDER_BITS) - 1;
        let priority = self
            .by_server
            .over(self.by_update.unwrap_or(self.by_header));
        let order = if priority.is_incremental() {
            LAST
        } else {
            self.id.index() % LAST
        };
        i32::from(priority.urgency()) << ORDER_BITS | order as i32
    }

    /// Returns the bytes sent, and whether only `share` or the handler holds back more.
    pub(super) fn send(
        &mut self,
        connection: &mut Connection,
        share: usize,
        chunk_len: usize,
    ) -> (usize, bool) {
        let (mut stream, before) = (connection.send_stream(self.id), self.queued);
        let _ = stream.set_priority(-self.rank());
        let result = self.write(&mut stream, share, chunk_len);
        let sent = before - self.queued;
        let wants_more = match result {
            Err(WriteError::Blocked) => false,
            Err(_) => {
                self.fail(connection, Code::RequestCancelled);
                true
            }
            Ok(()) if self.queued > 0 => true,
            Ok(()) if self.stage == Stage::Ending => {
                // It fails only if the client has stopped the stream, of which we hear anyway.
                let _ = stream.finish();
                self.stage = Stage::Ended;
                false
            }
            Ok(()) => self.wants_room,
        };
        if self.queued == 0 && std::mem::take(&mut self.wants_room) {
            self.wake();
            return (sent, true);
        }
        (sent, wants_more)
    }

    fn write(
        &mut self,
        stream: &mut SendStream<'_>,
        mut share: usize,
        chunk_len: usize,
    ) -> Result<(), WriteError> {
        while share > 0
            && let Some(front) = self.queue.front_mut()
        {
            let len = chunk_len.min(share);
            let written = if front.len() <= len {
                stream.write_chunks(std::slice::from_mut(front))?.bytes
            } else {
                let written = stream.write_chunks(&mut [front.slice(..len)])?.bytes;
                front.advance(written);
                written
            };
            (self.queued, share) = (self.queued - written, share - written);
            self.queue.pop_front_if(|front| front.is_empty());
        }
        Ok(())
    }
}

//! Gathers the frames for a client, which leave together when the server has no more to do.

use super::frame::{
    self, CONTINUATION, Code, DATA, END_HEADERS, END_STREAM, GOAWAY, HEADER_LEN, HEADERS,
    MAX_PAYLOAD_LEN, RST_STREAM, WINDOW_UPDATE,
};
use super::hpack::HpackEncoder;
use crate::{Fields, Response, Transport};
use bytes::{Buf, Bytes};
use std::cell::Cell;
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::Instant;

/// Data is scheduled until this much is gathered. A more urgent response waits behind no more.
const BATCH_LEN: usize = 120 << 10;
/// Likewise, once a write has had to wait for [`SLOW_WRITE`]. On such a link more writes cost little,
/// and a whole batch is a delay that shows.
const SLOW_BATCH_LEN: usize = 2 * MAX_PAYLOAD_LEN;
const SLOW_WRITE: Duration = Duration::from_millis(25);
/// Beyond this we stop hearing and answering a client that does not read.
const FULL_LEN: usize = 192 << 10;
/// With the next frame's header, such a payload fills one TLS record, and is whole cipher blocks. So
/// it is sealed from where it lies.
const DATA_LEN: usize = MAX_PAYLOAD_LEN - 16;
/// A longer payload is written from where it is.
const COPIED_LEN: usize = 4 << 10;
/// Enough for a batch.
const MAX_SLICES: usize = 2 * BATCH_LEN / COPIED_LEN + 1;

thread_local! {
    /// Lent to whichever connection has something to gather.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct FrameWriter {
    /// All but the long payloads.
    text: Vec<u8>,
    /// Each with its place in `text`.
    payloads: Vec<(usize, Bytes)>,
    payloads_len: usize,
    written: usize,
    /// The connection did not take all of the last write.
    pub(super) is_blocked: bool,
    blocked_since: Option<Instant>,
    /// The last write that had to wait did so for long.
    is_slow: bool,
    /// The bytes that it has taken since that last happened.
    pub(super) streak: usize,
    /// It is here because blocks must leave in the order in which they were encoded.
    pub(super) encoder: HpackEncoder,
}

impl FrameWriter {
    pub(super) fn len(&self) -> usize {
        self.text.len() + self.payloads_len
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= FULL_LEN
    }

    /// How much data may be scheduled now.
    pub(super) fn room(&self) -> usize {
        match self.is_blocked {
            true => 0,
            false if self.is_slow && self.streak < 2 * BATCH_LEN => {
                SLOW_BATCH_LEN.saturating_sub(self.len())
            }
            false => BATCH_LEN.saturating_sub(self.len()),
        }
    }

    /// Whether `len` more bytes would hardly delay a more urgent response in the same write.
    pub(super) fn takes_out_of_turn(&self, len: usize) -> bool {
        !self.is_blocked && len <= COPIED_LEN && self.len() + len <= MAX_PAYLOAD_LEN
    }

    pub(super) fn put(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.put_header(kind, flags, stream, payload.len());
        self.text.extend_from_slice(payload);
    }

    pub(super) fn put_reset(&mut self, stream: u32, code: Code) {
        self.put(RST_STREAM, 0, stream, &(code as u32).to_be_bytes());
    }

    pub(super) fn put_window_update(&mut self, stream: u32, increment: u32) {
        self.put(WINDOW_UPDATE, 0, stream, &increment.to_be_bytes());
    }

    pub(super) fn put_goaway(&mut self, last_stream: u32, code: Code) {
        let payload = [last_stream, code as u32].map(u32::to_be_bytes);
        self.put(GOAWAY, 0, 0, payload.as_flattened());
    }

    pub(super) fn put_head(&mut self, stream: u32, head: &Response, ends_stream: bool) {
        self.put_block(stream, ends_stream, |encoder, out| {
            encoder.encode_status(head.status, out);
            encoder.encode_fields(&head.fields, out);
            if let Some(len) = head.content_length() {
                encoder.encode_length(len, out);
            }
        });
    }

    pub(super) fn put_trailers(&mut self, stream: u32, trailers: &Fields) {
        self.put_block(stream, true, |encoder, out| {
            encoder.encode_fields(trailers, out)
        });
    }

    /// Takes `len` bytes off `data`, for one frame or more.
    pub(super) fn put_data(&mut self, stream: u32, data: &mut Bytes, mut len: usize, ends: bool) {
        loop {
            let part = len.min(DATA_LEN);
            len -= part;
            let flags = if ends && len == 0 { END_STREAM } else { 0 };
            self.put_header(DATA, flags, stream, part);
            if part <= COPIED_LEN {
                self.text.extend_from_slice(&data[..part]);
                data.advance(part);
            } else {
                self.payloads.push((self.text.len(), data.split_to(part)));
                self.payloads_len += part;
            }
            if len == 0 {
                return;
            }
        }
    }

    /// Ready once `io` has taken all that was gathered.
    pub(super) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut dyn Transport,
    ) -> Poll<io::Result<()>> {
        let result = self.poll_write_all(cx, io);
        if result.is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.blocked_since.take() {
            self.is_slow = since.elapsed() >= SLOW_WRITE;
        }
        result
    }

    fn poll_write_all(
        &mut self,
        cx: &mut Context<'_>,
        io: &mut dyn Transport,
    ) -> Poll<io::Result<()>> {
        let was_blocked = std::mem::replace(&mut self.is_blocked, true);
        let streak = std::mem::take(&mut self.streak).saturating_add(self.len());
        while self.written < self.len() {
            match ready!(self.poll_write(cx, io))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        if self.written > 0 {
            self.text.clear();
            self.text.shrink_to(FULL_LEN);
            SPARE.set(std::mem::take(&mut self.text));
            (self.payloads, self.payloads_len, self.written) = (Vec::new(), 0, 0);
        }
        ready!(Pin::new(io).poll_flush(cx))?;
        (self.is_blocked, self.streak) = (false, if was_blocked { 0 } else { streak });
        Poll::Ready(Ok(()))
    }

    fn poll_write(&self, cx: &mut Context<'_>, io: &mut dyn Transport) -> Poll<io::Result<usize>> {
        if self.payloads.is_empty() {
            return Pin::new(io).poll_write(cx, &self.text[self.written..]);
        }
        let (mut slices, mut count) = ([IoSlice::new(&[]); MAX_SLICES], 0);
        let (mut skip, mut from) = (self.written, 0);
        let payloads = self.payloads.iter().map(|(at, bytes)| (*at, &bytes[..]));
        for (at, payload) in payloads.chain([(self.text.len(), &[][..])]) {
            for part in [&self.text[from..at], payload] {
                if part.len() > skip && count < MAX_SLICES {
                    slices[count] = IoSlice::new(&part[skip..]);
                    count += 1;
                }
                skip = skip.saturating_sub(part.len());
            }
            from = at;
        }
        Pin::new(io).poll_write_vectored(cx, &slices[..count])
    }

    /// A HEADERS frame, and as many CONTINUATION frames as the block needs.
    fn put_block(
        &mut self,
        stream: u32,
        ends_stream: bool,
        encode: impl FnOnce(&mut HpackEncoder, &mut Vec<u8>),
    ) {
        self.put_header(HEADERS, 0, stream, 0);
        let start = self.text.len();
        self.encoder.begin_block(&mut self.text);
        encode(&mut self.encoder, &mut self.text);
        let len = (self.text.len() - start).min(MAX_PAYLOAD_LEN);
        let rest = self.text.split_off(start + len);
        let end_headers = |is_last| if is_last { END_HEADERS } else { 0 };
        let flags = end_headers(rest.is_empty()) | if ends_stream { END_STREAM } else { 0 };
        let header = frame::header(HEADERS, flags, stream, len);
        self.text[start - HEADER_LEN..start].copy_from_slice(&header);
        let mut parts = rest.chunks(MAX_PAYLOAD_LEN);
        while let Some(part) = parts.next() {
            self.put(CONTINUATION, end_headers(parts.len() == 0), stream, part);
        }
    }

    fn put_header(&mut self, kind: u8, flags: u8, stream: u32, len: usize) {
        if self.text.is_empty() {
            self.text = SPARE.take();
        }
        self.text.extend(frame::header(kind, flags, stream, len));
    }
}

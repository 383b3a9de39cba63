//! `compress`: encodes a response on its way to the client.
//!
//! The head waits for the first piece of the body if that is at hand or known to fit one call of the
//! encoder, so that a whole body gets a length, and a short one stays as it is. Such a body is
//! gathered for as long as it keeps coming. Nothing else waits: a flush empties the encoder.

mod encoder;
mod head;
mod long_call;
mod media_types;

pub use encoder::free_spare_encoders;
pub use media_types::MediaTypes;

use super::Output;
use crate::handlers::files::encoding::ContentCoding;
use bytes::{Buf, Bytes};
use encoder::{BodyLength, Encoder, Flush};
use head::Negotiation;
use long_call::LongCall;
use manyshake_http::{Cause, Error, Fields, Piece, Request, Response};
use manyshake_os::turn::yield_turn;
use std::io;
use std::task::{Context, Poll, ready};

/// After this much input, other connections get a turn. It takes a third of a millisecond at the
/// default levels.
const SLICE: usize = 32 << 10;
/// This much output is sent without waiting for more.
const ENOUGH_OUTPUT: usize = 32 << 10;

/// A route's `compress`.
pub struct CompressionSettings {
    /// With their levels, the preferred one first.
    pub codings: Vec<(ContentCoding, u8)>,
    /// What is worth compressing.
    pub types: MediaTypes,
    /// A body that is known to be shorter stays as it is.
    pub min_bytes: u64,
}

/// The compression of one response.
pub struct Compression<'a> {
    settings: &'a CompressionSettings,
    negotiation: Negotiation,
    /// That of a body which is to be encoded, until it is sent.
    head: Option<Response>,
    /// The start of a body that may yet be encoded in one call.
    gathered: Vec<u8>,
    /// If that body is longer than a slice.
    long_call: Option<LongCall>,
    /// From the first piece to the last.
    encoder: Option<Encoder>,
    input: Bytes,
    /// The trailers, once the last piece has come.
    end: Option<Fields>,
    /// What the head has promised, less what has come. The client can no longer check that.
    remaining: Option<u64>,
    is_wrong_length: bool,
    /// The encoder has had all of the body.
    is_finished: bool,
    /// The encoder holds input that its output does not show yet.
    is_behind: bool,
    output: Vec<u8>,
    encoded_this_turn: usize,
}

impl<'a> Compression<'a> {
    pub(super) fn new(settings: &'a CompressionSettings, request: &Request) -> Box<Self> {
        Box::new(Self {
            settings,
            negotiation: Negotiation::new(settings, request),
            head: None,
            gathered: Vec::new(),
            long_call: None,
            encoder: None,
            input: Bytes::new(),
            end: None,
            remaining: None,
            is_wrong_length: false,
            is_finished: false,
            is_behind: false,
            output: Vec::new(),
            encoded_this_turn: 0,
        })
    }

    pub(super) fn respond(&mut self, mut response: Response, output: &mut Output<'_>) {
        if self.negotiation.examine(self.settings, &mut response) {
            let long = response.length.filter(|&len| len > SLICE as u64);
            self.long_call = (self.negotiation.coding.zip(long))
                .and_then(|(coding, len)| LongCall::reserve(coding, len));
            (self.remaining, self.head) = (response.length, Some(response));
        } else {
            output.respond(response);
        }
    }

    /// Whether the final head has gone on unchanged, if it has come.
    pub(super) fn is_passing(&self) -> bool {
        self.head.is_none() && self.encoder.is_none() && !self.is_finished
    }

    pub(super) fn send(&mut self, mut piece: Piece, output: &mut Output<'_>) {
        let (gathered, awaited) = (self.gathered.len(), self.awaited_len());
        let is_kept = piece.end.is_none() && gathered + piece.data.len() < awaited;
        if is_kept || gathered > 0 {
            self.gathered
                .reserve_exact(awaited.saturating_sub(gathered));
            self.gathered.extend_from_slice(&piece.data);
            if is_kept {
                return;
            }
            piece.data = std::mem::take(&mut self.gathered).into();
        }
        self.accept(piece, output);
    }

    /// The length of a body that is worth one call and has yet to be given an encoder, or else 0.
    fn awaited_len(&self) -> usize {
        let lengths = self.settings.min_bytes..=self.longest_call() as u64;
        let is_waiting = self.head.is_some() && self.encoder.is_none();
        (self
            .remaining
            .filter(|len| is_waiting && lengths.contains(len)))
        .unwrap_or(0) as usize
    }

    fn longest_call(&self) -> usize {
        self.long_call.as_ref().map_or(SLICE, |it| it.len)
    }

    fn accept(&mut self, piece: Piece, output: &mut Output<'_>) {
        let len = piece.data.len() as u64;
        self.begin(piece.end.is_some().then_some(len), output);
        if self.is_finished {
            self.is_wrong_length |= len > 0;
            if let Some(trailers) = piece.end.filter(|_| !self.is_wrong_length) {
                self.emit(Some(head::without_digests(trailers)), output);
            }
            return;
        } else if self.encoder.is_none() {
            return output.send(piece);
        }
        if let Some(remaining) = &mut self.remaining {
            self.is_wrong_length |= len > *remaining || (piece.end.is_some() && len < *remaining);
            *remaining = remaining.saturating_sub(len);
        }
        (self.input, self.end) = (piece.data, piece.end);
    }

    /// Ready once there is room for another piece. If `is_flush`, or if the body has ended, the
    /// client can by then decode all that has been sent.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        is_flush: bool,
        output: &mut Output<'_>,
    ) -> Poll<Result<(), Error>> {
        // Many backends write a head and its body apart.
        match (self.gathered.is_empty(), is_flush) {
            (true, _) if self.awaited_len() == 0 => self.begin(None, output),
            (false, true) => {
                let start = Piece::more(std::mem::take(&mut self.gathered));
                self.accept(start, output);
            }
            _ => {}
        }
        loop {
            ready!(output.poll_flush(cx))?;
            if self.is_wrong_length {
                return Poll::Ready(Err(Error::Malformed("length")));
            } else if self.encoder.is_none() {
                return Poll::Ready(Ok(()));
            }
            let has_input = !self.input.is_empty();
            if has_input && self.encoded_this_turn >= SLICE {
                self.encoded_this_turn = 0;
                return yield_turn(cx);
            } else if has_input || self.end.is_some() || (is_flush && self.is_behind) {
                (self.encode_slice(is_flush, output))
                    .inspect_err(|_| output.client.note_cause(Cause::CompressionFailed))?;
            } else if is_flush && self.head.is_some() {
                self.emit(None, output);
            } else {
                return Poll::Ready(Ok(()));
            }
        }
    }

    /// Takes an encoder for the head that waits, or else sends that as it is. `whole` is the length
    /// of the body, if all of it is at hand.
    fn begin(&mut self, whole: Option<u64>, output: &mut Output<'_>) {
        let Some(mut head) = self.head.take_if(|_| self.encoder.is_none()) else {
            return;
        };
        let len = head.length.or(whole);
        let body = match (whole, len) {
            (Some(whole), _) if len == Some(whole) && whole <= self.longest_call() as u64 => {
                BodyLength::Whole(whole)
            }
            (_, len) => len.map_or(BodyLength::Unknown, BodyLength::Known),
        };
        self.long_call = None;
        if len.is_none_or(|len| len >= self.settings.min_bytes.max(1))
            && let Some((coding, level)) = self.negotiation.coding
            && let Some(encoder) = Encoder::take(coding, level, body)
        {
            head::mark_encoded(&mut head, coding);
            (self.head, self.encoder) = (Some(head), Some(encoder));
        } else {
            output.respond(head);
        }
    }

    fn encode_slice(&mut self, is_flush: bool, output: &mut Output<'_>) -> io::Result<()> {
        let Some(encoder) = &mut self.encoder else {
            return Ok(());
        };
        let len = match encoder.is_whole() {
            true => self.input.len(),
            false => self.input.len().min(SLICE),
        };
        // A script may work on once it has sent its length. Ours tells the client not to wait.
        let can_tell_length = |head: &Response| head.fields.get("trailer").is_none();
        let is_complete =
            || self.remaining == Some(0) && self.head.as_ref().is_some_and(can_tell_length);
        let flush = match len == self.input.len() {
            true if self.end.is_some() || (is_flush && is_complete()) => Flush::Finish,
            true if is_flush => Flush::Sync,
            _ => Flush::None,
        };
        encoder.encode(&self.input[..len], flush, &mut self.output)?;
        self.input.advance(len);
        if self.input.is_empty() {
            // A stream that goes quiet does not keep the buffer that it was read into.
            self.input = Bytes::new();
        }
        self.encoded_this_turn += len;
        self.is_behind = flush == Flush::None;
        self.is_finished = flush == Flush::Finish;
        if self.is_finished {
            self.encoder.take().into_iter().for_each(Encoder::recycle);
            let trailers = self.end.take().map(head::without_digests);
            self.emit(trailers, output);
        } else if flush == Flush::Sync || self.output.len() >= ENOUGH_OUTPUT {
            self.emit(None, output);
        }
        Ok(())
    }

    fn emit(&mut self, end: Option<Fields>, output: &mut Output<'_>) {
        let data = Bytes::from(std::mem::take(&mut self.output));
        if let Some(mut head) = self.head.take() {
            let is_whole = self.is_finished && end.as_ref().is_none_or(Fields::is_empty);
            head.length = is_whole.then_some(data.len() as u64);
            output.respond(head);
        }
        if !data.is_empty() || end.is_some() {
            output.send(Piece { data, end });
        }
    }
}

//! Makes requests of a client's frames (RFC 9113, sections 6.1, 6.2, 6.10 and 8.1). No I/O.
//!
//! Every error that leaves this module is one of the connection.

use super::body::RecvBody;
use super::frame::{
    ACK, CONTINUATION, Code, DATA, END_HEADERS, END_STREAM, Frame, FrameReader, HEADERS, SETTINGS,
    require,
};
use super::hpack::HpackDecoder;
use super::session::H2Session;
use crate::field_section::{FieldError, RequestBuilder, TrailersBuilder};
use crate::{Fields, InvalidRequest, Length, Request, Version};
use std::borrow::Cow;
use tokio::time::Instant;

/// A block may pass the limit by this much, and its fields by twice the sum, and still get a 431.
/// Then the connection ends, since no block can be skipped (section 4.3).
const TOLERANCE: usize = 64 << 10;
/// Fields beyond the limit count as a frame of a flood for this many of their bytes.
const BYTES_FOR_A_FRAME: usize = 4 << 10;
/// The length of a block says little of how many it holds.
const USUAL_FIELDS: usize = 12;

/// The head of a new stream.
pub(super) struct NewStream {
    pub(super) id: u32,
    pub(super) is_head: bool,
    pub(super) request: Result<Box<Request>, InvalidRequest>,
}

/// Takes the new streams of a connection.
pub(super) trait StreamSpawner {
    fn running(&self) -> usize;
    fn start(&mut self, new_stream: NewStream);
}

pub(super) struct FrameDispatcher {
    reader: FrameReader,
    blocks: FieldBlockReader,
    has_settings: bool,
}

/// The field blocks of a connection.
struct FieldBlockReader {
    decoder: HpackDecoder,
    limit: usize,
    /// One that CONTINUATION frames are to complete.
    unfinished: Option<Box<(BlockHeader, Vec<u8>)>>,
    began: Option<Instant>,
}

/// Where a block stands.
#[derive(Clone, Copy)]
struct BlockHeader {
    id: u32,
    ends_stream: bool,
}

impl FrameDispatcher {
    /// `limit` is on the size of a head, and of trailers.
    pub(super) fn new(limit: usize, now: Instant) -> Self {
        Self {
            reader: FrameReader::default(),
            blocks: FieldBlockReader {
                decoder: HpackDecoder::default(),
                limit,
                unfinished: None,
                began: Some(now),
            },
            has_settings: false,
        }
    }

    /// When the preface or the head that is now arriving began.
    pub(super) fn head_began(&self) -> Option<Instant> {
        self.blocks.began
    }

    /// We have not been reading, which is not to count against a head.
    pub(super) fn restart_head_time(&mut self) {
        self.blocks.began = self.blocks.began.map(|_| Instant::now());
    }

    /// Deals with the next bytes from the client.
    pub(super) fn take(
        &mut self,
        bytes: &[u8],
        session: &mut H2Session,
        spawner: &mut impl StreamSpawner,
    ) -> Result<(), Code> {
        let blocks = &mut self.blocks;
        self.reader.read(bytes, |frame| {
            if !self.has_settings {
                require(frame.kind == SETTINGS && !frame.has(ACK))?;
                (self.has_settings, blocks.began) = (true, None);
            }
            match frame.kind {
                _ if blocks.unfinished.is_some() => blocks.take(frame, session, spawner),
                HEADERS | CONTINUATION => blocks.take(frame, session, spawner),
                DATA => data(frame, session),
                _ => session.control(frame),
            }
        })?;
        if blocks.unfinished.is_some() || self.reader.is_in_headers() {
            blocks.began.get_or_insert_with(Instant::now);
        }
        Ok(())
    }
}

impl FieldBlockReader {
    /// Takes a HEADERS frame, or any frame that follows an unfinished block.
    fn take(
        &mut self,
        frame: Frame<'_>,
        session: &mut H2Session,
        spawner: &mut impl StreamSpawner,
    ) -> Result<(), Code> {
        let (id, ends_stream) = (frame.stream, frame.has(END_STREAM));
        let (header, block) = match self.unfinished.take().map(|it| *it) {
            Some((header, mut block)) => {
                require(frame.kind == CONTINUATION && id == header.id)?;
                session.flood_guard.spend(1)?;
                if block.len() + frame.payload.len() > self.limit + TOLERANCE {
                    return Err(Code::EnhanceYourCalm);
                }
                block.extend_from_slice(frame.payload);
                (header, Cow::Owned(block))
            }
            None => {
                require(frame.kind == HEADERS && id % 2 == 1)?;
                (BlockHeader { id, ends_stream }, frame.content()?.into())
            }
        };
        if !frame.has(END_HEADERS) {
            self.unfinished = Some(Box::new((header, block.into_owned())));
            return Ok(());
        }
        self.began = None;
        if header.id <= session.newest {
            let mut trailers = TrailersBuilder::new(self.limit);
            let mut is_request = false;
            self.decode(&block, session, |name, value| {
                is_request |= name.starts_with(b":");
                trailers.add(name, value);
            })?;
            // Section 5.1.1. Only trailers can have crossed a reset of ours.
            require(!is_request || session.position(header.id).is_some())?;
            return end_with(header, trailers, session);
        }
        session.newest = header.id;
        // A stream that is reset is over, but its handler may still be running.
        let has_room = session.has_room() && spawner.running() < 2 * session.max_streams as usize;
        if !(has_room && session.goaway.takes_streams()) {
            self.decode(&block, session, |_, _| {})?;
            return session.refuse(header.id, Code::RefusedStream);
        }
        let mut head = RequestBuilder::new(USUAL_FIELDS, self.limit);
        self.decode(&block, session, |name, value| head.add(name, value))?;
        match open(header, &mut head, session) {
            Some(new_stream) => spawner.start(new_stream),
            None => session.refuse(header.id, Code::ProtocolError)?,
        }
        Ok(())
    }

    fn decode(
        &mut self,
        block: &[u8],
        session: &mut H2Session,
        mut take: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Code> {
        let take = |name: &[u8], value: &[u8]| match name {
            [b':', ..] => take(name, value),
            _ => take(name, without_blanks(value)),
        };
        let size = (self.decoder).decode(block, 2 * (self.limit + TOLERANCE), take)?;
        if size > self.limit {
            session
                .flood_guard
                .spend(size.div_ceil(BYTES_FOR_A_FRAME))?;
        }
        Ok(())
    }
}

/// Section 8.2.1 forbids blanks around a value, but clients send them. So our rules and every
/// backend get the value that HTTP/1 would read.
fn without_blanks(mut value: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = value {
        value = rest;
    }
    value
}

/// `None` if the request is malformed.
fn open(
    header: BlockHeader,
    head: &mut RequestBuilder,
    session: &mut H2Session,
) -> Option<NewStream> {
    let is_head = head.is_head();
    let mut request = head.finish(Version::Http2)?;
    let mut length = None;
    if let Ok(request) = &mut request {
        match request.length {
            Length::Known(len) => length = Some(len),
            _ if header.ends_stream => request.length = Length::Absent,
            _ => {}
        }
    }
    let mut body = RecvBody::new(length);
    if header.ends_stream {
        body.end(Ok(Fields::default())).ok()?;
    }
    session.open(body, request.as_deref().ok());
    Some(NewStream {
        id: header.id,
        is_head,
        request,
    })
}

fn end_with(
    header: BlockHeader,
    trailers: TrailersBuilder,
    session: &mut H2Session,
) -> Result<(), Code> {
    if session.position(header.id).is_none() {
        // Section 5.1.1.
        require(header.id <= session.newest_reset)?;
        return Ok(session.flood_guard.spend(1)?);
    }
    match header.ends_stream {
        true => session.end_body(header.id, trailers.finish()),
        false => session.end_body(header.id, Err(FieldError::Malformed)),
    }
}

fn data(frame: Frame<'_>, session: &mut H2Session) -> Result<(), Code> {
    let (id, data, len) = (frame.stream, frame.content()?, frame.payload.len());
    session.check_has_begun(id)?;
    session.flow.window.take(len)?;
    if data.is_empty() && !frame.has(END_STREAM) {
        session.flood_guard.spend(1)?;
    }
    let may_have_crossed = id <= session.newest_reset;
    // What no body holds is granted again at once.
    let (mut dropped, mut result) = (len, Ok(()));
    match session.find(id) {
        Some(stream) => {
            stream.waker.wake();
            result = stream.body.add(data, len);
            if result.is_ok() {
                dropped -= data.len();
            }
            if stream.is_released {
                dropped += stream.body.discard();
            }
        }
        None if may_have_crossed => session.flood_guard.spend_on_late_data(len)?,
        None => result = Err(Code::StreamClosed),
    }
    result.or_else(|code| session.refuse(id, code))?;
    if frame.has(END_STREAM) {
        session.end_body(id, Ok(Fields::default()))?;
    }
    session.release_capacity(id, dropped);
    Ok(())
}

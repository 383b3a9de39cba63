//! Finds the data and the end of a body (RFC 9112, sections 6 and 7). No I/O.

use super::head::{has_bare_line_feed, refusal};
use super::header_buffer::{USUAL_FIELDS, head_end, with_header_buffer};
use super::{Framing, Strictness};
use crate::fields::is_per_hop;
use crate::{Error, Fields, Piece};
use bytes::{Buf, Bytes, BytesMut};
use httparse::{Status, parse_headers};

/// A chunk's size and its extensions.
const MAX_SIZE_LINE_LEN: usize = 1024;

pub(super) struct BodyDecoder {
    state: Expect,
    strictness: Strictness,
    /// On trailers too.
    pub(super) head_limit: usize,
    /// The chunk's size ended in a bare line feed. Only then may its data, or else a chunk that is
    /// one byte short would pass, with the CR as its last byte.
    is_chunk_bare: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    /// Bytes still to come of a body with a length.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers(HeadScanner),
}

impl BodyDecoder {
    pub(super) fn new(strictness: Strictness, head_limit: usize) -> Self {
        Self {
            state: Expect::Length(0),
            strictness,
            head_limit,
            is_chunk_bare: false,
        }
    }

    pub(super) fn start(&mut self, framing: Framing) {
        self.state = match framing {
            Framing::Length(len) => Expect::Length(len),
            Framing::Chunked => Expect::ChunkSize,
            Framing::UntilClose => Expect::UntilClose,
        };
    }

    /// Whether the whole body has been taken from the input.
    pub(super) fn is_done(&self) -> bool {
        self.state == Expect::Length(0)
    }

    /// The bytes still to come of a body with a length.
    pub(super) fn remaining_mut(&mut self) -> Option<&mut u64> {
        match &mut self.state {
            Expect::Length(left) => Some(left),
            _ => None,
        }
    }

    /// Takes all that it can from `input`, as one piece. `None` if it needs more.
    pub(super) fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Piece>, Error> {
        if self.is_done() {
            return Ok(Some(Piece::last(Bytes::new())));
        }
        let mut data = BytesMut::new();
        let end = loop {
            self.state = match self.state {
                Expect::Length(0) => break Some(Fields::default()),
                Expect::ChunkData(0) => Expect::ChunkEnd,
                _ if input.is_empty() => break None,
                Expect::Length(left) => Expect::Length(left - take(input, left, &mut data)),
                Expect::ChunkData(left) => Expect::ChunkData(left - take(input, left, &mut data)),
                Expect::UntilClose => {
                    take(input, u64::MAX, &mut data);
                    Expect::UntilClose
                }
                Expect::ChunkSize => {
                    let read = |line: &[u8]| chunk_size(line, self.strictness);
                    let Some((size, is_bare)) = line(input, MAX_SIZE_LINE_LEN, read)? else {
                        break None;
                    };
                    self.is_chunk_bare = is_bare;
                    match size {
                        0 => Expect::Trailers(HeadScanner::default()),
                        size => Expect::ChunkData(size),
                    }
                }
                Expect::ChunkEnd => {
                    let is_end =
                        |line: &[u8]| line == b"\r" || (line.is_empty() && self.is_chunk_bare);
                    match line(input, 2, |line| is_end(line).then_some(()))? {
                        Some(()) => Expect::ChunkSize,
                        None => break None,
                    }
                }
                Expect::Trailers(mut search) => {
                    let trailers = self.trailers(input, &mut search)?;
                    self.state = if trailers.is_some() {
                        Expect::Length(0)
                    } else {
                        Expect::Trailers(search)
                    };
                    break trailers;
                }
            };
        };
        Ok((end.is_some() || !data.is_empty()).then(|| Piece {
            data: data.freeze(),
            end,
        }))
    }

    /// The connection has closed, and `decode` needs more.
    pub(super) fn close(&mut self) -> Result<Piece, Error> {
        if self.state != Expect::UntilClose {
            return Err(Error::Closed);
        }
        self.state = Expect::Length(0);
        Ok(Piece::last(""))
    }

    fn trailers(
        &self,
        input: &mut BytesMut,
        search: &mut HeadScanner,
    ) -> Result<Option<Fields>, Error> {
        let Some(text) = search.candidate(input, self.head_limit)? else {
            return Ok(None);
        };
        let usual = &mut [httparse::EMPTY_HEADER; USUAL_FIELDS];
        let parsed = with_header_buffer(text, usual, |room| {
            let Status::Complete((len, headers)) = parse_headers(text, room).map_err(refusal)?
            else {
                return Ok(None);
            };
            let mut fields = Fields::default();
            let end_to_end = headers.iter().filter(|it| !is_per_hop(it.name.as_bytes()));
            end_to_end.for_each(|header| fields.push(header.name, header.value));
            Ok(Some((len, fields)))
        });
        let Some((len, fields)) = parsed? else {
            return search.fall_short(text, self.head_limit);
        };
        if self.strictness == Strictness::Strict && has_bare_line_feed(&text[..len]) {
            return Err(Error::Malformed("line end"));
        }
        input.advance(len);
        Ok(Some(fields))
    }
}

/// Moves up to `limit` bytes, and returns how many.
fn take(input: &mut BytesMut, limit: u64, data: &mut BytesMut) -> u64 {
    let len = usize::try_from(limit)
        .unwrap_or(usize::MAX)
        .min(input.len());
    if data.is_empty() {
        *data = if len == input.len() {
            std::mem::take(input)
        } else {
            input.split_to(len)
        };
    } else {
        data.extend_from_slice(&input[..len]);
        input.advance(len);
    }
    len as u64
}

/// Takes a line of at most `limit` bytes, and returns what `read` makes of all but its line feed.
fn line<T>(
    input: &mut BytesMut,
    limit: usize,
    read: impl Fn(&[u8]) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(limit)]) else {
        let has_room = input.len() < limit;
        return has_room.then_some(None).ok_or(Error::Malformed("chunk"));
    };
    let value = read(&input[..end]);
    input.advance(end + 1);
    value.map(Some).ok_or(Error::Malformed("chunk"))
}

/// Section 7.1: the size, and whether the line lacks its CR. Extensions are dropped, but may hold
/// no control character.
fn chunk_size(line: &[u8], strictness: Strictness) -> Option<(u64, bool)> {
    let (is_lenient, is_bare) = (strictness == Strictness::Lenient, !line.ends_with(b"\r"));
    let line = line.strip_suffix(b"\r").or(is_lenient.then_some(line))?;
    let (digits, rest) = line.split_at(
        line.iter()
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count(),
    );
    let is_text = rest
        .iter()
        .all(|&byte| byte == b'\t' || !byte.is_ascii_control());
    let size = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
    let is_sound = match rest.trim_ascii_start() {
        [] => rest.is_empty() || is_lenient,
        [first, ..] => *first == b';',
    };
    (is_text && is_sound && size < 1 << 63).then_some((size, is_bare))
}

/// Keeps a head that trickles in from being parsed again for every byte.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct HeadScanner {
    /// The head does not end within this many bytes.
    seen: usize,
}

impl HeadScanner {
    /// The text to parse, if the head may now be whole.
    pub(crate) fn candidate<'a>(
        &mut self,
        input: &'a [u8],
        limit: usize,
    ) -> Result<Option<&'a [u8]>, Error> {
        let text = &input[..input.len().min(limit)];
        if self.seen < 2 || head_end(&text[self.seen - 2..]).is_some() {
            return Ok(Some(text).filter(|text| !text.is_empty()));
        }
        self.fall_short(text, limit)
    }

    /// Notes that the head does not end within `text`.
    pub(crate) fn fall_short<T>(&mut self, text: &[u8], limit: usize) -> Result<Option<T>, Error> {
        self.seen = text.len();
        (text.len() < limit).then_some(None).ok_or(Error::TooLarge)
    }
}

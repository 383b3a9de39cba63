//! Writes and reads records (FastCGI 1.0, section 3.3). No I/O.

use crate::Error;
use bytes::{Buf, BytesMut};

const VERSION: u8 = 1;
const HEADER_LEN: usize = 8;
pub(super) const MAX_CONTENT_LEN: usize = u16::MAX as usize;
/// The rest of a record of stderr is dropped.
const MAX_STDERR_LEN: usize = 2 << 10;

const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
pub(super) const PARAMS: u8 = 4;
pub(super) const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;

/// In place of the type of a record that belongs to an earlier request.
const STALE: u8 = 0;

const RESPONDER: u8 = 1;
const REQUEST_COMPLETE: u8 = 0;

/// Tells the records of a request from those of the ones before it on its connection. After
/// `fastcgi_finish_request()`, php-fpm still sends what a script writes, and by then the connection
/// may carry another client's request.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestId(u16);

impl RequestId {
    /// None is used twice, so a connection [has a last one](Self::is_last).
    pub(super) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(super) fn is_last(self) -> bool {
        self.0 == u16::MAX
    }

    /// Section 5.1.
    pub(super) fn put_begin_request(self, keep_alive: bool, out: &mut Vec<u8>) {
        let body = [0, RESPONDER, keep_alive.into(), 0, 0, 0, 0, 0];
        self.put(BEGIN_REQUEST, &body, out);
    }

    /// `content` must fit. If it is empty, that ends the stream.
    pub(super) fn put(self, kind: u8, content: &[u8], out: &mut Vec<u8>) {
        let (id, len) = (self.0.to_be_bytes(), (content.len() as u16).to_be_bytes());
        out.extend_from_slice(&[VERSION, kind, id[0], id[1], len[0], len[1], 0, 0]);
        out.extend_from_slice(content);
    }
}

/// Reads the records of one response.
#[derive(Default)]
pub(super) struct RecordDecoder {
    id: RequestId,
    /// Whether a record with that ID has come.
    has_heard: bool,
    /// The type of the current record, and what has yet to come of it.
    kind: u8,
    content: usize,
    padding: usize,
    stderr: Vec<u8>,
}

impl RecordDecoder {
    pub(super) fn new(id: RequestId) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    pub(super) fn has_heard(&self) -> bool {
        self.has_heard
    }

    /// Whether all of the last record has been read.
    pub(super) fn is_done(&self) -> bool {
        self.kind == END_REQUEST && self.content + self.padding == 0
    }

    /// Moves the script's output from `input` to `stdout`, and gives `log` each record of stderr.
    pub(super) fn decode(
        &mut self,
        input: &mut BytesMut,
        stdout: &mut BytesMut,
        log: &dyn Fn(&[u8]),
    ) -> Result<(), Error> {
        while !input.is_empty() && !self.is_done() {
            if self.content > 0 {
                let len = self.content.min(input.len());
                self.content -= len;
                match self.kind {
                    STDOUT if stdout.is_empty() => *stdout = input.split_to(len),
                    STDOUT => {
                        // For the records that follow too.
                        stdout.reserve(input.len());
                        stdout.extend_from_slice(&input[..len]);
                        input.advance(len);
                    }
                    STDERR => self.read_stderr(&input.split_to(len), log),
                    _ => input.advance(len),
                }
            } else if self.padding > 0 {
                let len = self.padding.min(input.len());
                self.padding -= len;
                input.advance(len);
            } else if self.read_header(input)? {
                input.advance(HEADER_LEN);
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Returns false if more must come first.
    fn read_header(&mut self, input: &[u8]) -> Result<bool, Error> {
        let Some((header, body)) = input.split_first_chunk::<HEADER_LEN>() else {
            return Ok(false);
        };
        let [
            VERSION,
            kind @ (END_REQUEST | STDOUT | STDERR),
            id_high,
            id_low,
            high,
            low,
            padding,
            _,
        ] = *header
        else {
            return Err(Error::Malformed("FastCGI record"));
        };
        let content = u16::from_be_bytes([high, low]).into();
        let id = u16::from_be_bytes([id_high, id_low]);
        self.has_heard |= id == self.id.0;
        let kind = match kind {
            _ if !(1..=self.id.0).contains(&id) => return Err(Error::Malformed("FastCGI record")),
            STDOUT | END_REQUEST if id < self.id.0 => STALE,
            kind => kind,
        };
        // Section 5.5: four bytes of exit status, and then whether the request was taken at all.
        match (kind, content, body.get(4)) {
            (STDOUT | STDERR | STALE, ..) | (_, 8, Some(&REQUEST_COMPLETE)) => {}
            (_, 8, None) => return Ok(false),
            _ => return Err(Error::Malformed("end of a FastCGI request")),
        }
        (self.kind, self.content, self.padding) = (kind, content, padding.into());
        Ok(true)
    }

    fn read_stderr(&mut self, text: &[u8], log: &dyn Fn(&[u8])) {
        let room = MAX_STDERR_LEN - self.stderr.len();
        self.stderr.extend(text.iter().take(room));
        if self.content == 0 {
            log(&std::mem::take(&mut self.stderr));
        }
    }
}

//! A FastCGI connection to a backend.

use super::record::{MAX_CONTENT_LEN, RecordDecoder, RequestId, STDIN};
use super::{head, params};
use crate::h1::HeadScanner;
use crate::length::RemainingLength;
use crate::read_buffer::{AdaptiveReader, READ_LEN};
use crate::{Channel, Error, Length, Method, Origin, Piece, Request, Response, Transport};
use bytes::{Buf, BytesMut};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use tokio::io::AsyncReadExt;
use tokio::task::coop::unconstrained;

type Log = Box<dyn Fn(&[u8])>;

/// Carries one exchange at a time.
pub struct Connection<T> {
    io: T,
    head_limit: usize,
    log: Log,
    reader: AdaptiveReader,
    unread: BytesMut,
    is_at_eof: bool,
    id: RequestId,
    upload: Upload,
    download: Download,
    is_head: bool,
    keep_alive: bool,
}

#[derive(Default)]
struct Upload {
    queued: Vec<u8>,
    written: usize,
    has_begun: bool,
    has_ended: bool,
    remaining: RemainingLength,
    /// The body did not have the length that its head gave.
    is_wrong: bool,
}

#[derive(Default)]
struct Download {
    records: RecordDecoder,
    stdout: BytesMut,
    search: HeadScanner,
    /// A script may write more than it has announced, or a body where none is allowed.
    remaining: Option<u64>,
}

impl<T: Transport> Connection<T> {
    /// `head_limit` bounds the head of a response. `log` gets what scripts write to stderr.
    pub fn new(io: T, head_limit: usize, log: impl Fn(&[u8]) + 'static) -> Self {
        Self {
            io,
            head_limit,
            log: Box::new(log),
            reader: AdaptiveReader::default(),
            unread: BytesMut::new(),
            is_at_eof: false,
            id: RequestId::default(),
            upload: Upload::default(),
            download: Download::default(),
            is_head: false,
            keep_alive: false,
        }
    }

    /// Queues the head of `request`, whose length must be known. Its body follows by
    /// [`Channel::send`], even if it is empty.
    pub fn start(&mut self, request: &Request) -> Result<(), Error> {
        (self.upload, self.download) = Default::default();
        self.id = self.id.next();
        self.download.records = RecordDecoder::new(self.id);
        self.upload.remaining.0 = Some(match request.length {
            Length::Absent => 0,
            Length::Known(len) => len,
            Length::Unknown => return Err(Error::Malformed("length")),
        });
        self.is_head = request.method == Method::HEAD;
        self.keep_alive = params::put_head(self.id, request, &mut self.upload.queued)?;
        Ok(())
    }

    /// What it reads and writes.
    pub fn transport(&self) -> &T {
        &self.io
    }

    /// Whether the exchange is over in both directions and allows another, and the backend has, as
    /// far as the runtime has seen, neither closed nor sent anything since.
    pub fn is_reusable(&mut self) -> bool {
        let has_sent_all = self.upload.has_ended && self.upload.queued.is_empty();
        let is_over = has_sent_all && self.download.records.is_done() && self.unread.is_empty();
        self.keep_alive && !self.id.is_last() && is_over && !self.is_at_eof && {
            // A task that has spent its budget is told to wait, whatever has come.
            let read = pin!(unconstrained(poll_fn(|cx| self.poll_read(cx, 1))));
            (read.poll(&mut Context::from_waker(Waker::noop()))).is_pending()
        }
    }

    /// Whether the transport has taken no byte of the request.
    pub fn is_unsent(&self) -> bool {
        !self.upload.has_begun
    }

    /// Whether any of the response has come.
    pub fn has_heard(&self) -> bool {
        self.download.records.has_heard()
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<Result<(), Error>> {
        let count = ready!(self.reader.fill(&mut self.unread, limit, |room| {
            pin!(self.io.read_buf(room)).poll(cx)
        }))?;
        self.is_at_eof = count == 0;
        Poll::Ready(Ok(()))
    }

    /// Reads and decodes more of a response that must go on.
    fn poll_more(&mut self, cx: &mut Context<'_>, limit: usize) -> Poll<Result<(), Error>> {
        ready!(self.poll_read(cx, limit))?;
        if self.is_at_eof {
            return Poll::Ready(Err(Error::Closed));
        }
        let download = &mut self.download;
        (download.records).decode(&mut self.unread, &mut download.stdout, &*self.log)?;
        // What is left is less than a record's header, and must not keep a whole buffer.
        self.unread = BytesMut::from(&self.unread[..]);
        Poll::Ready(Ok(()))
    }
}

impl Download {
    fn take_head(&mut self, limit: usize, is_head: bool) -> Result<Option<Response>, Error> {
        let Some(text) = self.search.candidate(&self.stdout, limit)? else {
            return Ok(None);
        };
        let Some((mut response, len)) = head::parse(text)? else {
            return self.search.fall_short(text, limit);
        };
        self.stdout.advance(len);
        self.remaining = Some(0);
        if response.has_body(is_head) {
            // Most responses come whole, and then need no chunks.
            let whole = self.records.is_done().then_some(self.stdout.len() as u64);
            response.length = response.length.or(whole);
            self.remaining = response.length;
        }
        Ok(Some(response))
    }
}

impl<T: Transport> Origin for Connection<T> {
    fn poll_response(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Poll<Result<Response, Error>> {
        loop {
            if let Some(response) = self.download.take_head(self.head_limit, self.is_head)? {
                return Poll::Ready(Ok(response));
            } else if self.download.records.is_done() {
                return Poll::Ready(Err(Error::Malformed("head")));
            }
            ready!(self.poll_more(cx, max_len.min(READ_LEN)))?;
        }
    }
}

impl<T: Transport> Channel for Connection<T> {
    fn poll_receive(&mut self, cx: &mut Context<'_>, max_len: usize) -> Poll<Result<Piece, Error>> {
        loop {
            let download = &mut self.download;
            let mut data = std::mem::take(&mut download.stdout);
            if let Some(left) = &mut download.remaining {
                data.truncate((*left).try_into().unwrap_or(usize::MAX));
                *left -= data.len() as u64;
            }
            if download.records.is_done() {
                return Poll::Ready(match download.remaining {
                    None | Some(0) => Ok(Piece::last(data)),
                    Some(_) => Err(Error::Malformed("length")),
                });
            } else if !data.is_empty() {
                return Poll::Ready(Ok(Piece::more(data)));
            }
            ready!(self.poll_more(cx, max_len))?;
        }
    }

    fn send(&mut self, Piece { data, end }: Piece) {
        let upload = &mut self.upload;
        upload.is_wrong |= !upload.remaining.take(data.len(), end.is_some());
        upload.has_ended = end.is_some();
        for content in data.chunks(MAX_CONTENT_LEN) {
            self.id.put(STDIN, content, &mut upload.queued);
        }
        if upload.has_ended {
            self.id.put(STDIN, &[], &mut upload.queued);
        }
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let upload = &mut self.upload;
        if upload.is_wrong {
            return Poll::Ready(Err(Error::Malformed("length")));
        }
        while let rest @ [_, ..] = &upload.queued[upload.written..] {
            match ready!(Pin::new(&mut self.io).poll_write(cx, rest))? {
                0 => return Poll::Ready(Err(Error::Io(ErrorKind::WriteZero.into()))),
                count => (upload.written, upload.has_begun) = (upload.written + count, true),
            }
        }
        (upload.queued, upload.written) = Default::default();
        Pin::new(&mut self.io).poll_flush(cx).map_err(Error::Io)
    }

    fn read_size_hint(&self) -> usize {
        manyshake_budget::read_size(MAX_CONTENT_LEN)
    }
}

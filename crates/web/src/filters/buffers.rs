//! `buffer = true`: the spools between a slow client and its backend.

use crate::spool::{Spool, SpoolSettings};
use manyshake_http::{Client, Error, Piece, Response};
use manyshake_metrics::log_limits::FILE_FAILURES;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

pub struct BodyBuffers {
    settings: Arc<SpoolSettings>,
    /// All of the request's body, if it has one.
    pub request: Option<Spool>,
    /// What the client has yet to take.
    response: Spool,
    /// The client has taken all so far, so the next piece need not be copied.
    is_drained: bool,
    /// The backend waits for the client, since the disk has no room or it has asked to.
    is_streaming: bool,
}

impl BodyBuffers {
    pub fn new(settings: Arc<SpoolSettings>) -> Box<Self> {
        Box::new(Self {
            settings,
            request: None,
            response: Spool::default(),
            is_drained: true,
            is_streaming: false,
        })
    }

    /// The next piece of the request's body, if that was spooled.
    pub(super) fn poll_request(
        &mut self,
        cx: &mut Context<'_>,
        max_len: usize,
    ) -> Option<Poll<Result<Piece, Error>>> {
        Some(self.request.as_mut()?.poll_read(cx, max_len).map(|piece| {
            let piece = piece.inspect_err(|error| report(&self.settings, "read a request", error));
            piece?.ok_or(Error::Closed)
        }))
    }

    pub(super) fn note_head(&mut self, response: &Response) {
        let wish = response.fields.get("x-accel-buffering");
        self.is_streaming |= wish.is_some_and(|it| it.eq_ignore_ascii_case(b"no"));
    }

    pub(super) fn send(&mut self, client: &mut dyn Client, piece: Piece) {
        match std::mem::take(&mut self.is_drained) {
            true => client.send(piece),
            false => self.response.push(piece),
        }
    }

    /// Ready once there is room for another piece.
    pub(super) fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
    ) -> Poll<Result<(), Error>> {
        let drained = self.poll_drain(cx, client);
        if drained.is_ready() || self.is_streaming {
            return drained;
        }
        // A response can do without the disk and a request cannot, so half is kept for those.
        let share = self.settings.max_disk_bytes / 2;
        if let Err(error) = ready!(self.response.poll_room(cx, &self.settings, share)) {
            report(
                &self.settings,
                "keep a response, whose backend waits for its client,",
                &error,
            );
            self.is_streaming = true;
            return self.poll_drain(cx, client);
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once the client has taken all.
    pub(super) fn poll_drain(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut dyn Client,
    ) -> Poll<Result<(), Error>> {
        self.is_drained = false;
        loop {
            ready!(client.poll_flush(cx))?;
            let piece = ready!(self.response.poll_read(cx, client.read_size_hint()));
            match piece.inspect_err(|error| report(&self.settings, "read a response", error))? {
                Some(piece) => client.send(piece),
                None => break,
            }
        }
        self.is_drained = true;
        Poll::Ready(Ok(()))
    }
}

pub fn report(settings: &SpoolSettings, action: &str, error: &io::Error) {
    if FILE_FAILURES.allows() {
        let folder = settings.folder.display();
        tracing::warn!("cannot {action} in the `buffer_folder` {folder}: {error}");
    }
}

//! Moves bytes between a TLS client and its backend.
//!
//! Each direction reads into the worker's buffer, opens or seals in place, and writes it out with
//! one call. It keeps only what the socket would not take, and reads no more until that has gone,
//! so a slow reader slows the sender and an idle connection holds no buffer.

mod side;

use crate::metrics::Event;
use crate::worker::{BUFFER_LEN, Worker};
use manyshake_os::stream::Stream;
use manyshake_tls::Session;
use manyshake_tls::record::{Alert, MAX_RECORD_LEN, MIN_SEAL_BUFFER, Opened, ReceiveError};
use side::{Ending, Side};
use std::future::poll_fn;
use std::io::{IoSlice, IoSliceMut};
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use tokio::task::yield_now;
use tokio::time::sleep;

/// The most records whose contents go to the backend in one call.
const SLICES: usize = 64;
/// The most records without data in one turn. One read can hold thousands of key updates, each
/// of which costs far more than its bytes.
const DATALESS_IN_A_TURN: usize = 64;

/// Sends `reply`, if there is one, and closes.
pub async fn refuse(worker: &Worker, client: Stream, reply: &[u8]) {
    if !reply.is_empty() {
        let mut client = Side::new(client, Vec::new());
        client.end_output(reply);
        client.close(worker, Ending::Lingering).await;
    }
}

pub struct Relay {
    client: Side,
    backend: Side,
    session: Session,
    /// From the client, and not yet opened: the start of a record, or more if `is_behind`.
    partial: Vec<u8>,
    is_behind: bool,
    /// How much to read from the backend at once. It shrinks for a client that falls behind.
    batch_len: usize,
    /// One side has failed, so the other must not take what it got for the whole.
    is_broken: bool,
    last_moved: Instant,
}

/// Why a turn ended.
enum Turn {
    /// There is more to do, after the other connections.
    More,
    Over,
    TimeIsUp,
}

impl Relay {
    /// `header` goes to the backend first. `unread` came from the client behind its handshake.
    pub fn new(
        worker: &Worker,
        client: Stream,
        backend: Stream,
        session: Session,
        header: Vec<u8>,
        mut unread: Vec<u8>,
    ) -> Box<Self> {
        let mut relay = Box::new(Self {
            client: Side::new(client, Vec::new()),
            backend: Side::new(backend, header),
            session,
            partial: Vec::new(),
            is_behind: false,
            batch_len: BUFFER_LEN,
            is_broken: false,
            last_moved: Instant::now(),
        });
        relay.forward(worker, &mut unread);
        relay
    }

    pub async fn run(mut self: Box<Self>, worker: &Worker) {
        let idle_limit = worker.server.timeouts.idle.0;
        let mut timer = pin!(sleep(idle_limit));
        let mut undelivered = 0;
        loop {
            let turn = poll_fn(|cx| match self.poll_turn(cx, worker) {
                // A peer can keep us busy without moving any data.
                Poll::Pending | Poll::Ready(Turn::More) if timer.as_mut().poll(cx).is_ready() => {
                    Poll::Ready(Turn::TimeIsUp)
                }
                turn => turn,
            });
            match turn.await {
                Turn::More => yield_now().await,
                Turn::Over => break,
                Turn::TimeIsUp => {
                    // A peer that slowly takes what the kernel holds for it is not idle.
                    let before = undelivered;
                    undelivered = self.client.undelivered() + self.backend.undelivered();
                    if undelivered != 0 && undelivered != before {
                        self.last_moved = Instant::now();
                    }
                    if self.last_moved.elapsed() < idle_limit {
                        timer.as_mut().reset((self.last_moved + idle_limit).into());
                    } else if undelivered == 0 && self.partial.is_empty() {
                        self.end_download(None);
                        break;
                    } else {
                        return;
                    }
                }
            }
        }
        let ending = if self.is_broken {
            Ending::Reset
        } else {
            Ending::Prompt
        };
        let Self {
            client, backend, ..
        } = *self;
        let close = async {
            tokio::join!(
                client.close(worker, Ending::Lingering),
                backend.close(worker, ending)
            );
        };
        Box::pin(close).await;
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<Turn> {
        let has_more = [self.poll_upload(cx, worker), self.poll_download(cx, worker)];
        let is_uploading = self.client.is_sending() && self.backend.is_receiving();
        let is_downloading = self.backend.is_sending() && self.client.is_receiving();
        if self.is_broken || !(is_uploading || is_downloading) {
            Poll::Ready(Turn::Over)
        } else if has_more.iter().any(Poll::is_ready) {
            Poll::Ready(Turn::More)
        } else {
            Poll::Pending
        }
    }

    /// Client to backend. Ready if it stopped only to give others a turn.
    fn poll_upload(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<()> {
        for has_read in [false, true] {
            ready!(self.backend.poll_flush(cx, &mut self.last_moved));
            if self.is_broken || !self.client.is_sending() {
                return Poll::Pending;
            }
            if !self.backend.is_receiving() {
                // The client may read the backend's answer only once it has written all it has.
                return self.client.poll_discard(cx, worker);
            }
            if !self.is_behind {
                ready!(self.client.stream.poll_readable(cx));
            }
            if has_read {
                break;
            }
            if self.is_behind {
                let mut records = std::mem::take(&mut self.partial);
                self.forward(worker, &mut records);
                continue;
            }
            let buffer = &mut worker.buffer()[..];
            let (start, room) = buffer.split_at_mut(self.partial.len());
            match ready!(
                self.client
                    .stream
                    .poll_read(cx, &mut [IoSliceMut::new(room)])
            ) {
                Ok(count @ 1..) => {
                    start.copy_from_slice(&self.partial);
                    self.forward(worker, &mut buffer[..self.partial.len() + count]);
                }
                end => {
                    worker.metrics.count(Event::CutOff);
                    self.client.end_input();
                    match end {
                        Ok(_) if self.partial.is_empty() => self.backend.end_output(&[]),
                        _ => self.abort(Some(Alert::DecodeError)),
                    }
                }
            }
        }
        Poll::Ready(())
    }

    /// Opens the records in `input`, and sends their data to the backend.
    fn forward(&mut self, worker: &Worker, mut input: &mut [u8]) {
        let (mut slices, mut count) = ([IoSlice::new(&[]); SLICES], 0);
        let mut dataless = 0;
        let stop = loop {
            match self.session.open(&mut input) {
                Ok(Opened::Data([])) if dataless < DATALESS_IN_A_TURN => dataless += 1,
                Ok(Opened::Data(data @ [_, ..])) => {
                    if count == SLICES {
                        self.backend.send(&slices);
                        count = 0;
                    }
                    slices[count] = IoSlice::new(data);
                    count += 1;
                }
                stop => break stop,
            }
        };
        if count > 0 {
            self.backend.send(&slices[..count]);
            self.last_moved = Instant::now();
        }
        self.partial = Vec::new();
        self.is_behind = matches!(stop, Ok(Opened::Data(_)));
        match stop {
            Ok(Opened::Closed) => {
                self.client.end_input();
                self.backend.end_output(&[]);
            }
            Ok(_) => self.partial = input.to_vec(),
            Err(error) => {
                tracing::debug!("connection ended: {error}");
                match error {
                    ReceiveError::Bad(alert) => {
                        worker.metrics.count(Event::BadRecord);
                        self.abort(Some(alert));
                    }
                    ReceiveError::PeerAlert(_) => self.abort(None),
                }
            }
        }
    }

    /// Backend to client. Ready if it stopped only to give others a turn.
    fn poll_download(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<()> {
        for has_read in [false, true] {
            ready!(self.client.poll_flush(cx, &mut self.last_moved));
            if self.is_broken || !self.backend.is_sending() {
                return Poll::Pending;
            }
            if !self.client.is_receiving() {
                return self.backend.poll_discard(cx, worker);
            }
            if !self.session.owes_reply() {
                ready!(self.backend.stream.poll_readable(cx));
            }
            if has_read {
                break;
            }
            self.download(cx, &mut worker.buffer()[..self.batch_len]);
        }
        Poll::Ready(())
    }

    fn download(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) {
        let (now, mut read) = (Instant::now(), Poll::Pending);
        let sealed = self.session.seal(buffer, now, |contents| {
            read = self.backend.stream.poll_read(cx, contents);
            if let Poll::Ready(Ok(count)) = read {
                count
            } else {
                0
            }
        });
        let Ok(records) = sealed else {
            tracing::warn!(
                "a TLS 1.2 connection was ended, since its key has encrypted all that it safely can"
            );
            return self.abort(Some(Alert::InternalError));
        };
        if !records.is_empty() {
            let is_keeping_up = self.client.send(&[IoSlice::new(records)]);
            let batch_len = if is_keeping_up {
                self.batch_len * 2
            } else {
                self.batch_len / 2
            };
            self.batch_len = batch_len.clamp(MAX_RECORD_LEN, BUFFER_LEN);
        }
        match read {
            Poll::Pending => {}
            Poll::Ready(Ok(1..)) => self.last_moved = now,
            Poll::Ready(Ok(0)) => {
                self.backend.end_input();
                self.end_download(None);
            }
            Poll::Ready(Err(_)) => self.abort(Some(Alert::InternalError)),
        }
    }

    fn end_download(&mut self, alert: Option<Alert>) {
        self.client
            .end_output(self.session.close(alert, &mut [0; MIN_SEAL_BUFFER]));
    }

    /// Ends both directions. The client gets `alert` after the data that is on its way.
    fn abort(&mut self, alert: Option<Alert>) {
        self.is_broken = true;
        match alert {
            Some(_) => self.end_download(alert),
            None => self.client.end_output(&[]),
        }
    }
}

//! Moves bytes between a TLS client and its backend.
//!
//! Each direction reads into the worker's buffer, opens or seals in place, and writes it out with
//! one call. It keeps only what the socket would not take, and reads no more until that has gone,
//! so a slow reader slows the sender and an idle connection holds no buffer.

use crate::access::Passage;
use crate::side::{Ending, Side, Turn};
use crate::tls_side::{Received, TlsSide};
use crate::worker::{BUFFER_LEN, Worker};
use manyshake_os::stream::Stream;
use manyshake_tls::record::{Alert, MAX_RECORD_LEN};
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;
use tokio::task::yield_now;
use tokio::time::sleep;

/// The most records whose contents go to the backend in one call.
const SLICES: usize = 64;

pub struct Relay<'a> {
    passage: Passage<'a>,
    client: TlsSide,
    backend: Side,
    /// How much to read from the backend at once. It shrinks for a client that falls behind.
    batch_len: usize,
    /// One side has failed, so the other must not take what it got for the whole.
    is_broken: bool,
    last_moved: Instant,
}

impl<'a> Relay<'a> {
    /// `header` goes to the backend first.
    pub fn new(
        client: TlsSide,
        backend: Stream,
        header: Vec<u8>,
        passage: Passage<'a>,
    ) -> Box<Self> {
        Box::new(Self {
            passage,
            client,
            backend: Side::new(backend, header),
            batch_len: BUFFER_LEN,
            is_broken: false,
            last_moved: Instant::now(),
        })
    }

    pub async fn run(mut self: Box<Self>, worker: &Worker) {
        let idle_limit = worker.server().timeouts.idle.0;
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
                    undelivered = self.client.side.undelivered() + self.backend.undelivered();
                    if undelivered != 0 && undelivered != before {
                        self.last_moved = Instant::now();
                    }
                    if self.last_moved.elapsed() < idle_limit {
                        timer.as_mut().reset((self.last_moved + idle_limit).into());
                    } else if undelivered == 0 && self.is_at_rest() {
                        self.client.end_output(None);
                        break;
                    } else {
                        return;
                    }
                }
            }
        }
        Box::pin(self.close(worker)).await;
    }

    /// Whether nothing suggests that either side was in the middle of something. Once one has
    /// closed, the other may well take its own close for the end of an answer.
    fn is_at_rest(&self) -> bool {
        self.client.side.is_sending() && self.backend.is_sending() && !self.client.has_unopened()
    }

    /// Not an `async fn`, which would keep the keys and their room for as long as it waits.
    fn close(self: Box<Self>, worker: &Worker) -> impl Future<Output = ((), ())> {
        let ending = if self.is_broken {
            Ending::Reset
        } else {
            Ending::Prompt
        };
        let client = self.client.side.close(worker, Ending::Lingering);
        let backend = self.backend.close(worker, ending);
        async { tokio::join!(client, backend) }
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<Turn> {
        let has_more = [self.poll_upload(cx, worker), self.poll_download(cx, worker)];
        let is_uploading = self.client.side.is_sending() && self.backend.is_receiving();
        let is_downloading = self.backend.is_sending() && self.client.side.is_receiving();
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
            ready!(
                self.backend
                    .poll_flush(cx, || self.last_moved = Instant::now())
            );
            if self.is_broken || !self.client.side.is_sending() {
                return Poll::Pending;
            }
            if !self.backend.is_receiving() {
                // The client may read the backend's answer only once it has written all it has.
                return self.client.side.poll_discard(cx, worker);
            }
            ready!(self.client.poll_readable(cx));
            if has_read {
                break;
            }
            let deliver = |slices: &[IoSlice<'_>]| {
                self.passage
                    .count_received(slices.iter().map(|slice| slice.len()).sum());
                self.backend.send(slices);
                self.last_moved = Instant::now();
            };
            match ready!(self.client.poll_receive::<SLICES>(
                cx,
                worker,
                &mut worker.buffer(),
                deliver
            )) {
                Received::Open => {}
                Received::Closed => self.backend.end_output(&[]),
                Received::Broken => self.is_broken = true,
            }
        }
        Poll::Ready(())
    }

    /// Backend to client. Ready if it stopped only to give others a turn.
    fn poll_download(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<()> {
        for has_read in [false, true] {
            ready!(
                self.client
                    .side
                    .poll_flush(cx, || self.last_moved = Instant::now())
            );
            if self.is_broken || !self.backend.is_sending() {
                return Poll::Pending;
            }
            if !self.client.side.is_receiving() {
                return self.backend.poll_discard(cx, worker);
            }
            if !self.client.session.owes_reply() {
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
        let sealed = self.client.session.seal(buffer, now, |contents| {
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
            return self.abort();
        };
        if !records.is_empty() {
            let is_keeping_up = self.client.side.send(&[IoSlice::new(records)]);
            let batch_len = if is_keeping_up {
                self.batch_len * 2
            } else {
                self.batch_len / 2
            };
            self.batch_len = batch_len.clamp(MAX_RECORD_LEN, BUFFER_LEN);
        }
        match read {
            Poll::Pending => {}
            Poll::Ready(Ok(count @ 1..)) => {
                self.passage.count_sent(count);
                self.last_moved = now;
            }
            Poll::Ready(Ok(0)) => {
                self.backend.end_input();
                self.client.end_output(None);
            }
            Poll::Ready(Err(_)) => self.abort(),
        }
    }

    /// Ends both directions. The client gets an alert after the data that is on its way.
    fn abort(&mut self) {
        self.is_broken = true;
        self.client.end_output(Some(Alert::InternalError));
    }
}

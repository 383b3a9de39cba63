//! Moves bytes between a TLS client and its backend.
//!
//! Each direction reads into the worker's buffer, opens or seals in place, and writes it out with
//! one call. It keeps only what the socket would not take, and reads no more until that has gone,
//! so a slow reader slows the sender and an idle connection holds no buffer.

mod admission;

pub use admission::Admission;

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
use std::time::{Duration, Instant};
use tokio::task::yield_now;
use tokio::time::sleep;

/// The most records whose contents go to the backend in one call.
const SLICES: usize = 64;
/// After a client's bare FIN the backend is reset. Until it pauses for this long, it can read what
/// has come and answer.
const CUT_OFF_PATIENCE: Duration = Duration::from_secs(2);

pub struct Relay<'a> {
    passage: Passage<'a>,
    admission: Admission<'a>,
    client: TlsSide,
    backend: Side,
    /// How much to read from the backend at once. It shrinks for a client that falls behind.
    batch_len: usize,
    /// One side has failed, so the other must not take what it got for the whole.
    is_broken: bool,
    /// The client has closed without `close_notify`, so the backend gets no FIN.
    is_cut_off: bool,
    has_client_spoken_last: bool,
    last_moved: Instant,
}

impl<'a> Relay<'a> {
    /// `header` goes to the backend first.
    pub fn new(
        client: TlsSide,
        backend: Stream,
        header: Vec<u8>,
        passage: Passage<'a>,
        admission: Admission<'a>,
    ) -> Box<Self> {
        Box::new(Self {
            passage,
            admission,
            client,
            backend: Side::new(backend, header),
            batch_len: BUFFER_LEN,
            is_broken: false,
            is_cut_off: false,
            has_client_spoken_last: false,
            last_moved: Instant::now(),
        })
    }

    pub async fn run(mut self: Box<Self>, worker: &Worker) {
        let idle_limit = worker.server().timeouts.idle.0;
        let mut timer = pin!(sleep(idle_limit));
        let mut undelivered = 0;
        loop {
            let turn = poll_fn(|cx| {
                let was_cut_off = self.is_cut_off;
                let turn = self.poll_turn(cx, worker);
                if self.is_cut_off && !was_cut_off {
                    let patience = CUT_OFF_PATIENCE.min(idle_limit);
                    timer.as_mut().reset((self.last_moved + patience).into());
                }
                match turn {
                    // A peer can keep us busy without moving any data.
                    Poll::Pending | Poll::Ready(Turn::More)
                        if timer.as_mut().poll(cx).is_ready() =>
                    {
                        Poll::Ready(Turn::TimeIsUp)
                    }
                    turn => turn,
                }
            });
            match turn.await {
                Turn::More => yield_now().await,
                Turn::Over => break,
                Turn::TimeIsUp => match self.next_check(&mut undelivered, idle_limit) {
                    Some(time) => timer.as_mut().reset(time.into()),
                    None if undelivered == 0 => {
                        self.abort(Alert::InternalError);
                        break;
                    }
                    None => return,
                },
            }
        }
        Box::pin(self.close(worker)).await;
    }

    /// `None` if nothing has moved for too long. `undelivered` is kept from one check to the next.
    fn next_check(&mut self, undelivered: &mut usize, idle_limit: Duration) -> Option<Instant> {
        let (now, before) = (Instant::now(), *undelivered);
        *undelivered = self.client.side.undelivered() + self.backend.undelivered();
        // A peer that slowly takes what the kernel holds for it is not idle.
        if *undelivered != before && (*undelivered != 0 || self.is_cut_off) {
            self.last_moved = now;
        }
        let idle_at = self.last_moved + idle_limit;
        if idle_at <= now {
            self.passage.status = 408;
            return None;
        }
        let next = match self.is_cut_off {
            true if *undelivered == 0 => self.last_moved + CUT_OFF_PATIENCE,
            true => now + CUT_OFF_PATIENCE,
            false => idle_at,
        };
        (next > now).then_some(next.min(idle_at))
    }

    /// Not an `async fn`, which would keep the keys and their room for as long as it waits.
    fn close(mut self: Box<Self>, worker: &Worker) -> impl Future<Output = ((), ())> {
        let is_cut = self.is_broken || self.is_cut_off;
        self.passage.is_complete =
            !(is_cut || self.client.side.has_failed() || self.backend.has_failed());
        let ending = if is_cut {
            Ending::Reset
        } else {
            Ending::Prompt
        };
        let client = self.client.side.close(worker, Ending::Lingering);
        let backend = self.backend.close(worker, ending);
        async { tokio::join!(client, backend) }
    }

    fn poll_turn(&mut self, cx: &mut Context<'_>, worker: &Worker) -> Poll<Turn> {
        if self.admission.is_withdrawn(cx, worker) {
            self.passage.status = 403;
            self.abort(Alert::AccessDenied);
            return Poll::Ready(Turn::Over);
        }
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
                (self.last_moved, self.has_client_spoken_last) = (Instant::now(), true);
            };
            match ready!(self.client.poll_receive::<SLICES>(
                cx,
                worker,
                &mut worker.buffer(),
                deliver
            )) {
                Received::Open => {}
                Received::Closed => self.backend.end_output(&[]),
                Received::CutOff => self.cut_off(),
                Received::Broken => self.is_broken = true,
            }
        }
        Poll::Ready(())
    }

    /// The client has sent a bare FIN.
    fn cut_off(&mut self) {
        // A Unix socket has no reset, so nothing is gained by holding the FIN back.
        if self.backend.stream.local_address().is_err() {
            return self.backend.end_output(&[]);
        }
        (self.is_cut_off, self.last_moved) = (true, Instant::now());
        // Otherwise the backend has its time, to read the last bytes if not to answer them.
        if !self.has_client_spoken_last {
            self.client.probe();
        }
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
            return self.abort(Alert::InternalError);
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
                (self.last_moved, self.has_client_spoken_last) = (now, false);
            }
            Poll::Ready(Ok(0)) => {
                self.backend.end_input();
                self.client.end_output(None);
            }
            Poll::Ready(Err(_)) => {
                self.passage.status = 502;
                self.abort(Alert::InternalError);
            }
        }
    }

    /// Ends both directions. The client gets `alert` after the data that is on its way.
    fn abort(&mut self, alert: Alert) {
        self.is_broken = true;
        self.client.end_output(Some(alert));
    }
}

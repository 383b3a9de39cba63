//! Moves bytes between a client and its backend.
//!
//! Each direction reads into the worker's buffer, opens or seals any TLS in place, and writes it out
//! with one call. It keeps only what the socket would not take, and reads no more until that has gone,
//! so a slow reader slows the sender and an idle connection holds no buffer.

mod client;
mod log_entry;

pub use client::RelayClient;
pub use log_entry::RelayLogEntry;

use crate::context::{BUFFER_LEN, Context, ReloadWatch, Stage};
use crate::socket::{BufferedSocket, CloseMode, Turn};
use crate::tls_socket::ReadState;
use manyshake_budget::read_size;
use manyshake_http::Cause;
use manyshake_os::stream::Stream;
use manyshake_os::turn::yield_now;
use manyshake_tls::record::{Alert, MAX_RECORD_LEN};
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::pin;
use std::task::{self, Poll, ready};
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// After a client's bare FIN the backend is reset. Until it pauses for this long, it can read what
/// has come and answer.
const CUT_OFF_GRACE: Duration = Duration::from_secs(2);

/// A client joined to its backend.
pub struct Relay<'a, C, F> {
    log_entry: RelayLogEntry<'a>,
    reloads: ReloadWatch<'a>,
    is_refused: F,
    client: C,
    backend: BufferedSocket,
    /// How much to read from the backend at once. It shrinks for a client that falls behind.
    batch_len: usize,
    /// One side has failed, so the other must not take what it got for the whole.
    is_broken: bool,
    /// The client has closed without `close_notify`, so the backend gets no FIN.
    is_cut_off: bool,
    has_client_spoken_last: bool,
    last_moved: Instant,
}

impl<'a, C: RelayClient, F: Fn() -> bool> Relay<'a, C, F> {
    /// `header` goes to the backend first. After each reload, `is_refused` is asked whether the
    /// client is to be cut off.
    pub fn new(
        client: C,
        backend: Stream,
        header: Vec<u8>,
        log_entry: RelayLogEntry<'a>,
        reloads: ReloadWatch<'a>,
        is_refused: F,
    ) -> Box<Self> {
        Box::new(Self {
            log_entry,
            reloads,
            is_refused,
            client,
            backend: BufferedSocket::new(backend, header),
            batch_len: BUFFER_LEN / 4,
            is_broken: false,
            is_cut_off: false,
            has_client_spoken_last: false,
            last_moved: Instant::now(),
        })
    }

    /// Until both have closed, or nothing has moved for `idle_limit`.
    pub async fn run(mut self: Box<Self>, context: &Context, idle_limit: Duration) {
        self.log_entry.is_open = true;
        if self.log_entry.is_empty() {
            context.set_stage(Stage::SilentRelay);
        }
        let mut timer = pin!(sleep(idle_limit));
        let mut undelivered = 0;
        loop {
            let turn = poll_fn(|cx| {
                let was_cut_off = self.is_cut_off;
                let turn = self.poll_turn(cx, context);
                if self.is_cut_off && !was_cut_off {
                    let grace = CUT_OFF_GRACE.min(idle_limit);
                    timer.as_mut().reset((self.last_moved + grace).into());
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
        Box::pin(self.close(context)).await;
    }

    /// `None` if nothing has moved for too long. `undelivered` is kept from one check to the next.
    fn next_check(&mut self, undelivered: &mut usize, idle_limit: Duration) -> Option<Instant> {
        let (now, before) = (Instant::now(), *undelivered);
        *undelivered = self.client.socket().undelivered() + self.backend.undelivered();
        // A peer that slowly takes what the kernel holds for it is not idle.
        if *undelivered != before && (*undelivered != 0 || self.is_cut_off) {
            self.last_moved = now;
        }
        let idle_at = self.last_moved + idle_limit;
        if idle_at <= now {
            self.log_entry.fail(408, Cause::IdleTimeout);
            return None;
        }
        let next = match self.is_cut_off {
            true if *undelivered == 0 => self.last_moved + CUT_OFF_GRACE,
            true => now + CUT_OFF_GRACE,
            false => idle_at,
        };
        (next > now).then_some(next.min(idle_at))
    }

    /// Not an `async fn`, which would keep the keys and their room for as long as it waits.
    #[allow(clippy::boxed_local)]
    fn close(mut self: Box<Self>, context: &Context) -> impl Future<Output = ((), ())> {
        let is_cut = self.is_broken || self.is_cut_off;
        self.log_entry.is_open = false;
        self.log_entry.is_complete =
            !(is_cut || self.client.socket().has_failed() || self.backend.has_failed());
        let mode = if is_cut {
            CloseMode::Reset
        } else {
            CloseMode::Prompt
        };
        let for_client = match self.is_broken {
            true => C::WHEN_BROKEN,
            false => CloseMode::Lingering,
        };
        let client = self.client.into_socket().close(context, for_client);
        let backend = self.backend.close(context, mode);
        async { tokio::join!(client, backend) }
    }

    fn poll_turn(&mut self, cx: &mut task::Context<'_>, context: &Context) -> Poll<Turn> {
        self.reloads.register(cx);
        if self.reloads.has_reloaded() && (self.is_refused)() {
            self.log_entry.fail(403, Cause::RefusedByReload);
            self.abort(Alert::AccessDenied);
            return Poll::Ready(Turn::Over);
        }
        if context.is_shed() && self.log_entry.is_empty() {
            self.log_entry.fail(408, Cause::Evicted);
            self.abort(Alert::InternalError);
            return Poll::Ready(Turn::Over);
        }
        let has_more = [
            self.poll_upload(cx, context),
            self.poll_download(cx, context),
        ];
        let (client, limit) = (self.client.socket(), context.settings().send_time);
        if client.has_backlog() && client.poll_stalled(cx, limit).is_ready() {
            self.log_entry.fail(408, Cause::IdleTimeout);
            self.is_broken = true;
        }
        let is_uploading = self.client.socket().is_sending() && self.backend.is_receiving();
        let is_downloading = self.backend.is_sending() && self.client.socket().is_receiving();
        if self.is_broken || !(is_uploading || is_downloading) {
            Poll::Ready(Turn::Over)
        } else if has_more.iter().any(Poll::is_ready) {
            Poll::Ready(Turn::More)
        } else {
            Poll::Pending
        }
    }

    /// Client to backend. Ready if it stopped only to give others a turn.
    fn poll_upload(&mut self, cx: &mut task::Context<'_>, context: &Context) -> Poll<()> {
        for has_read in [false, true] {
            ready!(
                self.backend
                    .poll_flush(cx, || self.last_moved = Instant::now())
            );
            if self.is_broken || !self.client.socket().is_sending() {
                return Poll::Pending;
            }
            if !self.backend.is_receiving() {
                // The client may read the backend's answer only once it has written all it has.
                return self.client.socket().poll_discard(cx, context);
            }
            ready!(self.client.poll_ready(cx));
            if has_read {
                break;
            }
            let deliver = |slices: &[IoSlice<'_>]| {
                self.log_entry
                    .count_received(slices.iter().map(|slice| slice.len()).sum());
                self.backend.send(slices);
                (self.last_moved, self.has_client_spoken_last) = (Instant::now(), true);
            };
            match ready!(self.client.poll_data(
                cx,
                context,
                &mut context.buffer()[..piece_len(BUFFER_LEN)],
                deliver
            )) {
                ReadState::Open => {}
                ReadState::Closed => self.backend.end_output(&[]),
                ReadState::CutOff => self.cut_off(),
                ReadState::Broken => self.is_broken = true,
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
            self.client.probe_presence();
        }
    }

    /// Backend to client. Ready if it stopped only to give others a turn.
    fn poll_download(&mut self, cx: &mut task::Context<'_>, context: &Context) -> Poll<()> {
        for has_read in [false, true] {
            ready!(
                self.client
                    .socket()
                    .poll_flush(cx, || self.last_moved = Instant::now())
            );
            if self.is_broken || !self.backend.is_sending() {
                return Poll::Pending;
            }
            if !self.client.socket().is_receiving() {
                return self.backend.poll_discard(cx, context);
            }
            if !self.client.owes_reply() {
                ready!(self.backend.stream.poll_readable(cx));
            }
            if has_read {
                break;
            }
            self.download(cx, &mut context.buffer()[..piece_len(self.batch_len)]);
        }
        Poll::Ready(())
    }

    fn download(&mut self, cx: &mut task::Context<'_>, buffer: &mut [u8]) {
        let (now, mut read) = (Instant::now(), Poll::Pending);
        let sealed = self.client.encode(buffer, now, |contents| {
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
            let is_keeping_up = self.client.socket().send(&[IoSlice::new(records)]);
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
                self.log_entry.count_sent(count);
                (self.last_moved, self.has_client_spoken_last) = (now, false);
            }
            Poll::Ready(Ok(0)) => {
                self.backend.end_input();
                self.client.finish(None);
            }
            Poll::Ready(Err(_)) => {
                self.log_entry.fail(502, Cause::BackendClosed);
                self.abort(Alert::InternalError);
            }
        }
    }

    /// Ends both directions. The client gets `alert` after the data that is on its way.
    fn abort(&mut self, alert: Alert) {
        self.is_broken = true;
        self.client.finish(Some(alert));
    }
}

/// Less than `wanted` while memory is short, but still more than a record.
fn piece_len(wanted: usize) -> usize {
    read_size(wanted).max(2 * MAX_RECORD_LEN).min(wanted)
}

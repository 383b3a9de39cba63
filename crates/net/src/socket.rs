//! A socket to a client or a backend: what waits to be written to it, and how to close it without
//! losing any of that.

use crate::context::Context;
use manyshake_budget::{Pressure, pressure};
use manyshake_os::stream::Stream;
use manyshake_os::turn::yield_now;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::pin::{Pin, pin};
use std::task::{self, Poll, ready};
use std::time::{Duration, Instant};
use tokio::time::{Sleep, sleep};

/// A client may read our last bytes only once it has sent all of its own, and some systems drop
/// unread data when a reset arrives. So it is heard out until it pauses for `LINGER`, for
/// `LONGEST_LINGER` at most.
const LINGER: Duration = Duration::from_secs(1);
const LONGEST_LINGER: Duration = Duration::from_secs(30);
/// No event says that the peer has acknowledged everything, so it is checked this often, and less
/// often while it takes nothing.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_CHECK_INTERVAL: Duration = Duration::from_secs(4);
/// What TCP may hold unsent on a connection that has sent much while memory was short.
const UNSENT_BYTES: usize = 32 << 10;

/// A peer that takes nothing is looked at this many times before its time is up.
const STALL_CHECKS: u32 = 8;

/// If it is dropped without [`Self::close`], the peer gets a reset.
pub struct BufferedSocket {
    /// The socket itself.
    pub stream: Stream,
    backlog: Vec<u8>,
    /// How much of `backlog` has been written.
    written: usize,
    /// The backlog waits on purpose, to share a packet with what is sent next.
    is_holding: bool,
    is_sending: bool,
    output: Output,
    is_orderly: bool,
    is_limited: bool,
    stall: Option<Box<Stall>>,
}

/// Watches a backlog that does not go.
struct Stall {
    timer: Pin<Box<Sleep>>,
    /// At the last check.
    undelivered: usize,
    /// Since that last changed.
    checks: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Open,
    /// A FIN is to follow the backlog.
    Ending,
    Ended,
    /// The peer takes nothing any more.
    Failed,
}

/// What happens once the peer has all that we wrote.
#[derive(Clone, Copy, PartialEq)]
pub enum CloseMode {
    /// A FIN, and a moment for the peer to close too.
    Lingering,
    /// A FIN.
    Prompt,
    /// A reset.
    Reset,
}

/// Why a connection's turn ended.
pub(crate) enum Turn {
    /// There is more to do, after the other connections.
    More,
    Over,
    TimeIsUp,
}

impl BufferedSocket {
    /// `backlog` is what the peer gets first.
    pub fn new(stream: Stream, backlog: Vec<u8>) -> Self {
        Self {
            stream,
            backlog,
            written: 0,
            is_holding: false,
            is_sending: true,
            output: Output::Open,
            is_orderly: false,
            is_limited: false,
            stall: None,
        }
    }

    /// Whether the peer may send more.
    pub fn is_sending(&self) -> bool {
        self.is_sending
    }

    /// Whether the peer can be sent more.
    pub fn is_receiving(&self) -> bool {
        self.output == Output::Open
    }

    /// Whether something that it was sent may never arrive.
    pub fn has_failed(&self) -> bool {
        self.output == Output::Failed
    }

    /// Whether bytes wait here for the socket to take them.
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty() && !self.is_holding
    }

    /// Keeps the first `bytes` that the peer is to get, and the ACK that it is owed, until more is
    /// sent or flushed, or until [`Self::release`].
    pub fn hold(&mut self, bytes: Vec<u8>) {
        (self.backlog, self.is_holding) = (bytes, true);
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Sends what is held, if anything still is.
    pub fn release(&mut self) {
        match (self.is_holding, self.backlog.is_empty()) {
            (true, true) => self.stream.acknowledge_promptly(),
            (true, false) => drop(self.send(&[])),
            (false, _) => {}
        }
        self.is_holding = false;
    }

    /// Bytes that wait for the peer, here and in the kernel.
    pub fn undelivered(&self) -> usize {
        match self.output {
            Output::Failed => 0,
            _ => self.backlog.len() - self.written + self.stream.unacknowledged(),
        }
    }

    pub(crate) fn end_input(&mut self) {
        self.is_sending = false;
    }

    /// Writes `slices`, and keeps what the socket does not take. Returns whether it took all.
    pub fn send(&mut self, slices: &[IoSlice<'_>]) -> bool {
        self.send_with(slices, |stream| stream.try_write_soon(slices))
    }

    /// Sends `last`, and a FIN at the next flush.
    pub fn end_output(&mut self, last: &[u8]) {
        if !last.is_empty() {
            self.send_with(&[IoSlice::new(last)], |stream| stream.try_write_last(last));
        }
        if self.output == Output::Open {
            self.output = Output::Ending;
        }
    }

    fn send_with(
        &mut self,
        slices: &[IoSlice<'_>],
        write: impl FnOnce(&Stream) -> io::Result<usize>,
    ) -> bool {
        if self.output != Output::Open {
            return false;
        }
        if std::mem::take(&mut self.is_holding) && !self.backlog.is_empty() {
            let held = std::mem::take(&mut self.backlog);
            return self.send(&[&[IoSlice::new(&held)], slices].concat());
        }
        let len = self.prepare_for(slices);
        let Ok(mut taken) = (if self.backlog.is_empty() {
            write(&self.stream)
        } else {
            Ok(0)
        }) else {
            self.fail();
            return false;
        };
        let left = len - taken;
        if left == 0 {
            return self.backlog.is_empty();
        }
        self.backlog.reserve_exact(left);
        for slice in slices {
            self.backlog
                .extend_from_slice(slice.get(taken..).unwrap_or_default());
            taken = taken.saturating_sub(slice.len());
        }
        false
    }

    /// Returns their length.
    fn prepare_for(&mut self, slices: &[IoSlice<'_>]) -> usize {
        let len = slices.iter().map(|slice| slice.len()).sum::<usize>();
        if len >= UNSENT_BYTES / 4 && !self.is_limited && pressure() != Pressure::Normal {
            self.stream.limit_unsent(UNSENT_BYTES as u32);
            self.is_limited = true;
        }
        len
    }

    /// Writes some of `slices`, and leaves the rest with the caller, so there is never a backlog.
    /// It fails once the peer has taken nothing for `limit`.
    pub(crate) fn poll_write_through(
        &mut self,
        cx: &mut task::Context<'_>,
        slices: &[IoSlice<'_>],
        limit: Duration,
    ) -> Poll<io::Result<usize>> {
        if self.output != Output::Open {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        self.prepare_for(slices);
        let Poll::Ready(written) = self.stream.poll_write_soon(cx, slices) else {
            let stalled = self.poll_stalled(cx, limit);
            return stalled.map(|()| Err(ErrorKind::TimedOut.into()));
        };
        self.stall = None;
        Poll::Ready(written.inspect_err(|_| self.fail()))
    }

    /// Whether a write waits for the peer.
    pub(crate) fn is_stalled(&self) -> bool {
        self.stall.is_some()
    }

    /// Ready once nothing waits here any more. Calls `moved` if the peer took something.
    pub fn poll_flush(&mut self, cx: &mut task::Context<'_>, mut moved: impl FnMut()) -> Poll<()> {
        self.release();
        while !self.backlog.is_empty() {
            match ready!(self.stream.poll_write(cx, &self.backlog[self.written..])) {
                Ok(count) => {
                    self.written += count;
                    moved();
                }
                Err(_) => self.fail(),
            }
            if self.written == self.backlog.len() {
                (self.backlog, self.written, self.stall) = (Vec::new(), 0, None);
            }
        }
        match self.output {
            Output::Open if self.stream.poll_hung_up(cx).is_ready() => self.fail(),
            Output::Ending => {
                self.stream.shut_down();
                self.output = Output::Ended;
            }
            _ => {}
        }
        Poll::Ready(())
    }

    /// For use when a flush has to wait. Ready, and failed, once the peer has taken nothing for `limit`.
    /// The wait alone does not tell, since TCP wakes a writer only when a third of its buffer is free.
    pub(crate) fn poll_stalled(&mut self, cx: &mut task::Context<'_>, limit: Duration) -> Poll<()> {
        let interval = limit / STALL_CHECKS;
        loop {
            let stall = self.stall.get_or_insert_with(|| {
                let timer = Box::pin(sleep(interval));
                Box::new(Stall {
                    timer,
                    undelivered: 0,
                    checks: 0,
                })
            });
            ready!(stall.timer.as_mut().poll(cx));
            let undelivered = self.backlog.len() - self.written + self.stream.unacknowledged();
            let has_moved = std::mem::replace(&mut stall.undelivered, undelivered) != undelivered;
            stall.checks = if has_moved { 0 } else { stall.checks + 1 };
            if stall.checks == STALL_CHECKS {
                self.stream.reset_on_drop();
                self.fail();
                return Poll::Ready(());
            }
            stall
                .timer
                .as_mut()
                .reset((Instant::now() + interval).into());
        }
    }

    /// Reads once, and drops what came. Ready if there may be more.
    pub fn poll_discard(&mut self, cx: &mut task::Context<'_>, context: &Context) -> Poll<()> {
        ready!(self.stream.poll_readable(cx));
        match ready!(
            self.stream
                .poll_read(cx, &mut [IoSliceMut::new(&mut context.buffer())])
        ) {
            Ok(1..) => return Poll::Ready(()),
            Ok(0) => {}
            Err(_) => self.fail(),
        }
        self.is_sending = false;
        Poll::Pending
    }

    /// Delivers what waits, and closes. A socket that is closed while its peer still sends is
    /// reset, and then the kernel drops what it has not delivered; so until that is done, what
    /// arrives is read and dropped.
    pub async fn close(mut self, context: &Context, mode: CloseMode) {
        if mode != CloseMode::Reset {
            // The usual case, in which the close itself sends the FIN.
            if self.is_finished() {
                self.is_orderly = true;
                return;
            }
            self.end_output(&[]);
        }
        let started = Instant::now();
        let (mut last_moved, mut last_heard, mut undelivered) = (started, started, usize::MAX);
        let mut check = pin!(sleep(Duration::ZERO));
        loop {
            let turn = poll_fn(|cx| {
                let _ = self.poll_flush(cx, || last_moved = Instant::now());
                let has_more = self.is_sending && self.poll_discard(cx, context).is_ready();
                if has_more {
                    last_heard = Instant::now();
                }
                let is_done = mode != CloseMode::Reset && self.is_finished();
                if self.has_failed() || is_done {
                    Poll::Ready(Turn::Over)
                } else if check.as_mut().poll(cx).is_ready() {
                    Poll::Ready(Turn::TimeIsUp)
                } else if has_more {
                    Poll::Ready(Turn::More)
                } else {
                    Poll::Pending
                }
            });
            match turn.await {
                Turn::Over => break,
                Turn::More => yield_now().await,
                Turn::TimeIsUp => {
                    let (now, before) = (Instant::now(), undelivered);
                    undelivered = self.undelivered();
                    let is_heard_out =
                        now - last_heard >= LINGER || now - started >= LONGEST_LINGER;
                    if undelivered == 0 && (mode != CloseMode::Lingering || is_heard_out) {
                        break;
                    } else if undelivered != before || undelivered == 0 {
                        last_moved = now;
                    } else if now - last_moved >= context.settings().send_time {
                        return;
                    }
                    let interval =
                        ((now - last_moved) / 4).clamp(CHECK_INTERVAL, LONGEST_CHECK_INTERVAL);
                    check.as_mut().reset((now + interval).into());
                }
            }
        }
        self.is_orderly = mode != CloseMode::Reset;
    }

    fn is_finished(&self) -> bool {
        self.backlog.is_empty() && !self.is_sending && !self.stream.is_too_full_to_close()
    }

    fn fail(&mut self) {
        (self.output, self.backlog, self.written) = (Output::Failed, Vec::new(), 0);
        self.stall = None;
    }
}

impl Drop for BufferedSocket {
    fn drop(&mut self) {
        if !self.is_orderly {
            self.stream.reset_on_drop();
        }
    }
}

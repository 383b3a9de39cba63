//! Serves the streams of one HTTP/2 connection, all in the connection's own task.

use super::client;
use super::frame::Code;
use super::input::{FrameDispatcher, NewStream, StreamSpawner};
use super::lifecycle::{Activity, H2Timers};
use super::session::{H2Session, USUAL_STREAMS};
use crate::goaway::GoAway;
use crate::stream_tasks::StreamTasks;
use crate::{Ending, Handler, Limits, Transport};
use manyshake_os::turn::yield_turn;
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use tokio::io::ReadBuf;
use tokio::time::{Instant, sleep_until};

/// The most that is read at once.
const READ_LEN: usize = 132 << 10;
/// Handlers are asked for their next pieces before a write, until there is this much to write or
/// they have been asked this often. Holding on to more would keep a backend's buffer from reuse.
const WORTH_A_WRITE: usize = 32 << 10;
const MAX_ROUNDS: usize = 16;

thread_local! {
    static BUFFER: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_LEN].into());
}

/// Serves `io` until it is to be closed.
pub async fn serve(io: &mut dyn Transport, handler: &impl Handler, limits: &Limits) -> Ending {
    let now = Instant::now();
    let session = &RefCell::new(H2Session::new(limits.streams, now));
    session.borrow_mut().send_preface(limits.head_bytes);
    let mut server = H2Server {
        io,
        session,
        input: FrameDispatcher::new(limits.head_bytes, now),
        handlers: Handlers {
            start: |new_stream| client::run(new_stream, session, handler, limits),
            new_streams: Vec::new(),
            tasks: StreamTasks::default(),
        },
        lifecycle: H2Timers {
            limits,
            timer: pin!(sleep_until(now + limits.head_time)),
            last_busy: now,
        },
    };
    let end = poll_fn(|cx| match server.turn(cx, handler.is_closing()) {
        Ok(true) => yield_turn(cx),
        Ok(false) => Poll::Pending,
        Err(end) => Poll::Ready(end),
    })
    .await;

    session.borrow_mut().streams.clear();
    server.handlers.tasks = StreamTasks::default();
    if let CloseReason::GoAway(code) = end {
        session.borrow_mut().go_away(code);
    }
    let deadline = Instant::now() + limits.head_time;
    poll_fn(|cx| match server.send(cx) {
        Ok(false) => server.lifecycle.poll_until(cx, deadline),
        _ => Poll::Ready(()),
    })
    .await;
    // Each stream has an end of its own, so no close can make a short response look whole.
    Ending::Clean
}

struct H2Server<'a, S, F> {
    io: &'a mut dyn Transport,
    session: &'a RefCell<H2Session>,
    input: FrameDispatcher,
    handlers: Handlers<S, F>,
    lifecycle: H2Timers<'a>,
}

enum CloseReason {
    /// The client has closed the connection, or it has failed.
    Closed,
    GoAway(Code),
}

impl<S: Fn(NewStream) -> F, F: Future<Output = ()>> H2Server<'_, S, F> {
    /// Reads, runs the handlers and writes. Returns whether there is more to do at once.
    fn turn(&mut self, cx: &mut Context<'_>, is_closing: bool) -> Result<bool, CloseReason> {
        if is_closing && self.session.borrow().goaway == GoAway::NotSent {
            self.session.borrow_mut().announce_goaway();
        }
        if self.session.borrow().wire.is_blocked {
            self.send(cx)?;
        }
        // The second read usually finds nothing, without a system call, and has the task woken.
        let may_read_more = self.read(cx)? && self.read(cx)?;

        let (had_handlers, sent) = (
            self.handlers.running() > 0,
            self.session.borrow().output.sent,
        );
        let may_send_more = self.run_handlers(cx);
        let has_sent_all = self.send(cx)?;

        let session = &mut *self.session.borrow_mut();
        let activity = Activity {
            was_busy: had_handlers || session.output.sent > sent,
            has_handlers: self.handlers.running() > 0,
            head_began: self.input.head_began().filter(|_| !session.wire.is_full()),
        };
        if self.lifecycle.poll(cx, activity, session).is_ready() {
            return Err(CloseReason::GoAway(Code::NoError));
        }
        Ok(may_send_more && has_sent_all || may_read_more && !session.wire.is_full())
    }

    /// Reads once, unless the client has too much to read itself. Returns whether there may be more.
    fn read(&mut self, cx: &mut Context<'_>) -> Result<bool, CloseReason> {
        let session = &mut *self.session.borrow_mut();
        if session.wire.is_full() {
            return Ok(true);
        }
        BUFFER.with_borrow_mut(|buffer| {
            let buffer = &mut ReadBuf::new(buffer);
            match Pin::new(&mut *self.io).poll_read(cx, buffer) {
                Poll::Pending => Ok(false),
                Poll::Ready(Ok(())) if !buffer.filled().is_empty() => {
                    let taken = (self.input).take(buffer.filled(), session, &mut self.handlers);
                    taken.map(|()| true).map_err(CloseReason::GoAway)
                }
                Poll::Ready(_) => Err(CloseReason::Closed),
            }
        })
    }

    /// Returns whether more data may wait.
    fn run_handlers(&mut self, cx: &mut Context<'_>) -> bool {
        for _ in 0..MAX_ROUNDS {
            self.handlers.poll(cx);
            let session = &mut *self.session.borrow_mut();
            let has_more = session.send_round();
            if !has_more || session.wire.is_blocked || session.wire.len() >= WORTH_A_WRITE {
                return has_more;
            }
        }
        true
    }

    /// Returns whether the connection has taken all.
    fn send(&mut self, cx: &mut Context<'_>) -> Result<bool, CloseReason> {
        let session = &mut *self.session.borrow_mut();
        let was_full = session.wire.is_full();
        let sent = session.wire.poll_send(cx, self.io);
        if was_full && !session.wire.is_full() {
            session.streams.iter_mut().for_each(|it| it.waker.wake());
            self.input.restart_head_time();
        }
        match sent {
            Poll::Ready(Err(_)) => Err(CloseReason::Closed),
            _ => Ok(sent.is_ready()),
        }
    }
}

struct Handlers<S, F> {
    start: S,
    /// They start once the whole read has been dealt with, which may cancel them.
    new_streams: Vec<NewStream>,
    tasks: StreamTasks<F>,
}

impl<S: Fn(NewStream) -> F, F: Future<Output = ()>> Handlers<S, F> {
    fn poll(&mut self, cx: &mut Context<'_>) {
        for new_stream in std::mem::take(&mut self.new_streams) {
            self.tasks.start(|| (self.start)(new_stream));
        }
        self.tasks.poll(cx);
        self.tasks.trim();
    }
}

impl<S, F: Future<Output = ()>> StreamSpawner for Handlers<S, F> {
    fn running(&self) -> usize {
        self.new_streams.len() + self.tasks.len()
    }

    fn start(&mut self, new_stream: NewStream) {
        if self.new_streams.is_empty() {
            self.new_streams.reserve_exact(USUAL_STREAMS);
        }
        self.new_streams.push(new_stream);
    }
}

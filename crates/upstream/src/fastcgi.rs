//! FastCGI connections, and when they may be kept.
//!
//! A php-fpm child serves nobody else while its connection is open, and further connections wait
//! unseen in its listener's queue. So a new connection counts as waiting until it is answered, and
//! every worker gives up its kept ones while one waits. None is kept beyond
//! [`LIFETIME`], for the sake of those that this cannot see: other groups, programs and checks.

mod waiting;

pub(crate) use waiting::{Waiting, WaitingList};

use crate::connection::may_batch;
use crate::pool::Pool;
use crate::stream::BackendStream;
use manyshake_http::{Error, Request, fastcgi};
use manyshake_metrics::log_limits::FASTCGI_STDERR;
use socket2::SockAddr;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};
use tokio::task::spawn_local;
use tokio::time::sleep;

const LIFETIME: Duration = Duration::from_secs(1);
/// Between looks at the idle connections.
const TICK: Duration = Duration::from_millis(10);
/// Under load some new connection nearly always waits, if only for its script, and to close others
/// for it would make more. So a busy worker closes only those that have been idle for a tick, until
/// one has waited for this long.
const LONG_WAIT: Duration = Duration::from_millis(50);
/// Responses within [`LONG_WAIT`] that make a worker busy. With fewer, connecting costs little.
const BUSY_RESPONSES: u32 = 32;

pub(crate) struct FastCgiConnection {
    pub(crate) cgi: fastcgi::Connection<BackendStream>,
    /// Until its first response.
    pub(crate) waiting: Option<Waiting>,
    /// Shared with its [`BackendStream`].
    resets: Rc<Cell<bool>>,
    is_unix: bool,
    expires: Instant,
    /// That of its last request.
    script_id: u64,
    /// That request could have had a kept one, so it is likely that the next can.
    is_wanted: bool,
}

impl FastCgiConnection {
    pub(crate) fn new(
        (stream, resets): (BackendStream, Rc<Cell<bool>>),
        address: &SockAddr,
        head_limit: usize,
    ) -> Box<Self> {
        let is_unix = address.is_unix();
        let address = address.clone();
        let log = move |text: &[u8]| log_stderr(&address, text);
        Box::new(Self {
            cgi: fastcgi::Connection::new(stream, head_limit, log),
            waiting: None,
            resets,
            is_unix,
            expires: Instant::now() + LIFETIME,
            script_id: 0,
            is_wanted: false,
        })
    }

    pub(crate) fn start(&mut self, request: &Request) -> Result<(), Error> {
        self.resets.set(false);
        self.script_id = request.fastcgi.as_ref().map_or(0, |it| it.script_id);
        // Only one that was wanted is kept.
        let is_new = !std::mem::replace(&mut self.is_wanted, may_reuse(request));
        (self.cgi.transport().batching_flag()).set(may_batch(request, is_new));
        self.cgi.start(request)
    }
}

/// One worker's idle connections to one address.
#[derive(Default)]
pub(crate) struct FastCgiPool {
    /// The longest idle first. Each with whether a tick has found it here.
    idle: RefCell<VecDeque<(Box<FastCgiConnection>, bool)>>,
    is_ticking: Cell<bool>,
    load: Cell<Load>,
}

/// Counts responses, over one [`LONG_WAIT`] after another.
#[derive(Clone, Copy, Default)]
struct Load {
    until: Option<Instant>,
    responses: u32,
    was_busy: bool,
}

impl Load {
    fn with_response(mut self, now: Instant) -> Self {
        if self.until.is_none_or(|until| now >= until) {
            let follows = self.until.is_some_and(|until| now < until + LONG_WAIT);
            self = Self {
                until: Some(now + LONG_WAIT),
                responses: 0,
                was_busy: follows && self.responses >= BUSY_RESPONSES,
            };
        }
        self.responses += 1;
        self
    }

    fn is_busy(self) -> bool {
        self.was_busy || self.responses >= BUSY_RESPONSES
    }
}

impl FastCgiPool {
    /// If there is none for `request`, this frees a child for its new connection.
    ///
    /// A script may work on after its response, by `fastcgi_finish_request()`, and its connection
    /// then looks idle. PHP reads the end of the request only afterwards, which a Unix socket
    /// shows. TCP does not, so there a script can at least hold up no other.
    pub(crate) fn take(&self, request: &Request) -> Option<Box<FastCgiConnection>> {
        let idle = &mut *self.idle.borrow_mut();
        while let Some(params) = request.fastcgi.as_ref().filter(|_| may_reuse(request))
            && let Some(position) =
                (idle.iter()).position(|(it, _)| it.is_unix || it.script_id == params.script_id)
        {
            let (mut connection, _) = idle.remove(position)?;
            let is_at_work = connection.is_unix && connection.cgi.transport().has_unread();
            if !is_at_work && connection.cgi.is_reusable() {
                return Some(connection);
            }
        }
        idle.pop_front();
        None
    }

    /// Takes a connection that has just given a whole response, or else closes it.
    pub(crate) fn put(pool: &Rc<Pool>, mut connection: Box<FastCgiConnection>, may_keep: bool) {
        // So that its port does not stay in TIME_WAIT.
        connection.resets.set(!connection.is_unix);
        let (own, now) = (&pool.fastcgi, Instant::now());
        own.load.update(|load| load.with_response(now));
        if may_keep && connection.is_wanted && is_kept(&mut connection, pool, LONG_WAIT, now) {
            own.idle.borrow_mut().push_back((connection, false));
            if !own.is_ticking.replace(true) {
                spawn_local(tick_while_any_is_idle(pool.clone()));
            }
        }
    }

    pub(crate) fn clear(&self) {
        self.idle.take();
    }
}

async fn tick_while_any_is_idle(pool: Rc<Pool>) {
    let own = &pool.fastcgi;
    while own.is_ticking.get() {
        sleep(TICK).await;
        let idle = &mut *own.idle.borrow_mut();
        let now = Instant::now();
        idle.retain_mut(|(connection, was_found)| {
            let longest_wait = match std::mem::replace(was_found, true) {
                true => TICK,
                false => LONG_WAIT,
            };
            is_kept(connection, &pool, longest_wait, now)
        });
        own.is_ticking.set(!idle.is_empty());
    }
}

/// After `pm.max_requests`, a child closes its connection without a word. So only a request that
/// can be repeated may have a kept one.
fn may_reuse(request: &Request) -> bool {
    request.is_repeatable() && request.fastcgi.as_ref().is_some_and(|it| it.keep_alive)
}

/// Not if another waits, or on a busy worker, has done so for `longest_wait`.
fn is_kept(
    connection: &mut FastCgiConnection,
    pool: &Pool,
    longest_wait: Duration,
    now: Instant,
) -> bool {
    let wait = pool.endpoint.waiting.longest(now);
    now < connection.expires
        && (wait.is_zero() || (pool.fastcgi.load.get().is_busy() && wait < longest_wait))
        && !pool.endpoint.is_withdrawn()
        && connection.cgi.is_reusable()
}

fn log_stderr(address: &SockAddr, text: &[u8]) {
    if FASTCGI_STDERR.allows() {
        let name = crate::endpoint::label(address);
        let text = String::from_utf8_lossy(text.trim_ascii());
        tracing::warn!("the backend fastcgi://{name} wrote to stderr: {text:?}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_busy_only_while_responses_come_fast() {
        let (mut load, mut now) = (Load::default(), Instant::now());
        let mut after = |count, millis| {
            for _ in 0..count {
                now += Duration::from_millis(millis);
                load = load.with_response(now);
            }
            load.is_busy()
        };
        let states = [after(20, 0), after(100, 5), after(101, 1), after(1, 200)];
        assert_eq!(states, [false, false, true, false]);
    }
}

//! FastCGI connections, and when they may be kept.
//!
//! A php-fpm child serves nobody else while its connection is open, and further connections wait
//! unseen in its listener's queue. So a new connection counts as waiting until it is answered, and
//! every worker gives up its kept ones while one has waited for long. None is kept beyond
//! [`LIFETIME`], for the sake of those that this cannot see: other groups, programs and checks.

mod waiting;

pub(crate) use waiting::{Waiting, WaitingList};

use crate::endpoint::BackendEndpoint;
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
/// A connection that is idle for this long, while another waits for as long, is closed.
const TICK: Duration = Duration::from_millis(10);
/// Busy connections too are closed once another has waited for this long. A backend that is only
/// under load answers sooner, and so keeps its connections.
const LONG_WAIT: Duration = Duration::from_millis(50);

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
        })
    }

    pub(crate) fn start(&mut self, request: &Request) -> Result<(), Error> {
        self.resets.set(false);
        self.script_id = request.fastcgi.as_ref().map_or(0, |it| it.script_id);
        self.cgi.start(request)
    }
}

/// One worker's idle connections to one address.
#[derive(Default)]
pub(crate) struct FastCgiPool {
    /// The longest idle first. Each with whether a tick has found it here.
    idle: RefCell<VecDeque<(Box<FastCgiConnection>, bool)>>,
    is_ticking: Cell<bool>,
}

impl FastCgiPool {
    /// If there is none for `request`, this frees a child for its new connection.
    ///
    /// A script may work on after its response, by `fastcgi_finish_request()`, and its connection
    /// then looks idle. PHP reads the end of the request only afterwards, which a Unix socket
    /// shows. TCP does not, so there a script can at least hold up no other.
    pub(crate) fn take(&self, request: &Request) -> Option<Box<FastCgiConnection>> {
        let idle = &mut *self.idle.borrow_mut();
        // After `pm.max_requests`, a child closes its connection without a word.
        let is_repeatable = request.method.is_idempotent() && !request.has_body();
        let params = request.fastcgi.as_ref();
        while let Some(params) = params.filter(|it| it.keep_alive && is_repeatable)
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
        if may_keep && is_kept(&mut connection, &pool.endpoint, Some(LONG_WAIT)) {
            let own = &pool.fastcgi;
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
        idle.retain_mut(|(connection, was_found)| {
            let longest_wait = std::mem::replace(was_found, true).then_some(TICK);
            is_kept(connection, &pool.endpoint, longest_wait)
        });
        own.is_ticking.set(!idle.is_empty());
    }
}

/// Not if another has waited for over `longest_wait`.
fn is_kept(
    connection: &mut FastCgiConnection,
    endpoint: &BackendEndpoint,
    longest_wait: Option<Duration>,
) -> bool {
    let now = Instant::now();
    now < connection.expires
        && longest_wait.is_none_or(|limit| endpoint.waiting.longest(now) < limit)
        && !endpoint.is_withdrawn()
        && connection.cgi.is_reusable()
}

fn log_stderr(address: &SockAddr, text: &[u8]) {
    if FASTCGI_STDERR.allows() {
        let name = crate::endpoint::label(address);
        let text = String::from_utf8_lossy(text.trim_ascii());
        tracing::warn!("the backend fastcgi://{name} wrote to stderr: {text:?}");
    }
}

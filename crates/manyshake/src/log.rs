//! The log on standard error, and limits on the lines that peers can cause.

use manyshake_os::process::stderr_has_room;
use std::io::{IsTerminal, Stderr};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::writer::OptionalWriter;
use tracing_subscriber::prelude::*;

pub static BACKEND_FAILURES: Limit = Limit::new(20, Duration::from_secs(10));
pub static FILE_FAILURES: Limit = Limit::new(20, Duration::from_secs(10));
static BAD_CLIENTS: Limit = Limit::new(100, Duration::from_secs(10));
pub static OVERLOADS: Limit = Limit::new(1, Duration::from_secs(10));
static PANICS: Limit = Limit::new(5, Duration::from_secs(10));
pub static ACCEPT_PAUSES: Limit = Limit::new(1, Duration::from_secs(60));

static IS_SERVING: AtomicBool = AtomicBool::new(false);
static PANIC_COUNT: AtomicU64 = AtomicU64::new(0);
/// The most detailed level that is logged.
static LEVEL: RwLock<Level> = RwLock::new(Level::INFO);

pub fn start(level: Level) {
    set_level(level);
    // Only our own lines: a library's may quote what a peer sent.
    let ours = filter_fn(|line| {
        let level = *LEVEL.read().unwrap_or_else(PoisonError::into_inner);
        line.target().starts_with("manyshake") && *line.level() <= level
    });
    let log = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_target(false);
    // A closed standard error must not take the server down.
    let log = log.with_writer(destination).log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.without_time().finish().with(ours).init();
    } else {
        log.finish().with(ours).init();
    }
}

/// From now on, a line is dropped if whoever reads standard error has stopped.
pub fn stop_waiting() {
    IS_SERVING.store(true, Relaxed);
}

fn destination() -> OptionalWriter<Stderr> {
    can_write().then(std::io::stderr).into()
}

fn can_write() -> bool {
    !IS_SERVING.load(Relaxed) || stderr_has_room(Duration::from_millis(10))
}

/// A panic ends only the connection that it happened in, so a peer could have it logged without end.
pub fn limit_panics() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANIC_COUNT.fetch_add(1, Relaxed);
        if PANICS.allows() && can_write() {
            report(panic);
        }
    }));
}

/// Whether to log, at the debug level, why one more connection has failed.
pub fn tells_of_bad_clients() -> bool {
    tracing::enabled!(Level::DEBUG) && BAD_CLIENTS.allows()
}

pub fn panics() -> u64 {
    PANIC_COUNT.load(Relaxed)
}

pub fn set_level(level: Level) {
    *LEVEL.write().unwrap_or_else(PoisonError::into_inner) = level;
    // Each place that logs asks the filter once, and keeps its answer.
    tracing::callsite::rebuild_interest_cache();
}

/// Lets so many lines through in each interval, for all workers together.
pub struct Limit {
    lines: u32,
    interval: Duration,
    /// When the current interval began, and its lines so far.
    current: Mutex<Option<(Instant, u32)>>,
}

impl Limit {
    const fn new(lines: u32, interval: Duration) -> Self {
        Self {
            lines,
            interval,
            current: Mutex::new(None),
        }
    }

    pub fn allows(&self) -> bool {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|(began, _)| began.elapsed() >= self.interval);
        let (_, lines) = current.get_or_insert((Instant::now(), 0));
        *lines = lines.saturating_add(1);
        *lines <= self.lines
    }
}

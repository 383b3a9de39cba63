//! The log on standard error, and limits on the lines that peers can cause.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};
use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

pub static BACKEND_FAILURES: Limit = Limit::new(20, Duration::from_secs(10));
pub static FILE_FAILURES: Limit = Limit::new(20, Duration::from_secs(10));
pub static ACCEPT_PAUSES: Limit = Limit::new(1, Duration::from_secs(60));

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
    let log = log.with_writer(std::io::stderr).log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.without_time().finish().with(ours).init();
    } else {
        log.finish().with(ours).init();
    }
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

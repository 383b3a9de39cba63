//! The log on standard error, and limits on the lines that peers can cause.

use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use tracing::Level;

pub static BACKEND_FAILURES: Limit = Limit::new(Duration::from_secs(1));
pub static ACCEPT_PAUSES: Limit = Limit::new(Duration::from_secs(60));

pub fn start(level: Level) {
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false);
    // A closed standard error must not take the server down.
    let log = log.with_writer(std::io::stderr).log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.without_time().init();
    } else {
        log.init();
    }
}

/// Lets one line through in each interval, for all workers together.
pub struct Limit {
    interval: Duration,
    last: Mutex<Option<Instant>>,
}

impl Limit {
    const fn new(interval: Duration) -> Self {
        Self {
            interval,
            last: Mutex::new(None),
        }
    }

    pub fn allows(&self) -> bool {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let is_allowed = last.is_none_or(|last| last.elapsed() >= self.interval);
        if is_allowed {
            *last = Some(Instant::now());
        }
        is_allowed
    }
}

//! Limits on the log lines that peers can cause.

use manyshake_tls::HandshakeCause;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// For a backend that fails.
pub static BACKEND_FAILURES: LogLimit = LogLimit::new(20, Duration::from_secs(10));
/// For one that goes down or comes back, which a flood of failures must not hide.
pub static BACKEND_CHANGES: LogLimit = LogLimit::new(100, Duration::from_secs(10));
/// For a file that cannot be read.
pub static FILE_FAILURES: LogLimit = LogLimit::new(20, Duration::from_secs(10));
/// For a script that fails.
pub static SCRIPT_FAILURES: LogLimit = LogLimit::new(20, Duration::from_secs(10));
/// For what scripts print.
pub static SCRIPT_LINES: LogLimit = LogLimit::new(1000, Duration::from_secs(10));
/// For what FastCGI scripts write to stderr.
pub static FASTCGI_STDERR: LogLimit = LogLimit::new(50, Duration::from_secs(10));
/// For clients that are turned away.
pub static OVERLOADS: LogLimit = LogLimit::new(1, Duration::from_secs(10));
/// For handshakes that fail. Each cause has its own, so that scanners hide no other.
pub static HANDSHAKE_FAILURES: [LogLimit; HandshakeCause::ALL.len()] =
    [const { LogLimit::new(10, Duration::from_secs(60)) }; HandshakeCause::ALL.len()];
/// For running out of descriptors.
pub static ACCEPT_PAUSES: LogLimit = LogLimit::new(1, Duration::from_secs(60));
static BAD_CLIENTS: LogLimit = LogLimit::new(100, Duration::from_secs(10));
static PANICS: LogLimit = LogLimit::new(5, Duration::from_secs(10));
static PANIC_COUNT: AtomicU64 = AtomicU64::new(0);

/// Whether to log, at the debug level, why one more connection has failed.
pub fn tells_of_bad_clients() -> bool {
    tracing::enabled!(tracing::Level::DEBUG) && BAD_CLIENTS.allows()
}

/// Returns whether to log it.
pub fn count_panic() -> bool {
    PANIC_COUNT.fetch_add(1, Relaxed);
    PANICS.allows()
}

pub(crate) fn panics() -> u64 {
    PANIC_COUNT.load(Relaxed)
}

/// Lets so many lines through in each interval, for all workers together.
pub struct LogLimit {
    lines: u32,
    interval: Duration,
    /// When the current interval began, and its lines so far.
    current: Mutex<Option<(Instant, u32)>>,
}

impl LogLimit {
    const fn new(lines: u32, interval: Duration) -> Self {
        Self {
            lines,
            interval,
            current: Mutex::new(None),
        }
    }

    /// Counts a line, and returns whether to write it.
    pub fn allows(&self) -> bool {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.take_if(|(began, _)| began.elapsed() >= self.interval);
        let (_, lines) = current.get_or_insert((Instant::now(), 0));
        *lines = lines.saturating_add(1);
        *lines <= self.lines
    }
}

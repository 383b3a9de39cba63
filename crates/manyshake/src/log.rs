//! The log on standard error, and the opening of the access log.

use anyhow::{Context, Result};
use manyshake_accesslog::{Sink, SinkStats};
use manyshake_http::CurrentRequest;
use manyshake_net::AccessLog;
use manyshake_os::process::stderr_has_room;
use manyshake_web::SecretFiles;
use std::fmt;
use std::io::{IsTerminal, Stderr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::time::Duration;
use tracing::Level;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::fmt::writer::OptionalWriter;
use tracing_subscriber::prelude::*;

/// How long an access log that takes nothing can hold up the exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub static ACCESS_LINES: LazyLock<Arc<SinkStats>> = LazyLock::new(Arc::default);
static IS_SERVING: AtomicBool = AtomicBool::new(false);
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
        .with_target(false)
        .fmt_fields(WithRequestId);
    // A closed standard error must not take the server down.
    let log = log.with_writer(destination).log_internal_errors(false);
    if std::io::stderr().is_terminal() {
        log.without_time().finish().with(ours).init();
    } else {
        log.finish().with(ours).init();
    }
}

/// Ends each line that is logged in the course of a request with that request's ID.
struct WithRequestId;

impl<'w> FormatFields<'w> for WithRequestId {
    fn format_fields<R: RecordFields>(&self, mut line: Writer<'w>, fields: R) -> fmt::Result {
        DefaultFields::new().format_fields(line.by_ref(), fields)?;
        CurrentRequest::id().map_or(Ok(()), |id| write!(line, " request_id={id}"))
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
        if manyshake_metrics::log_limits::count_panic() && can_write() {
            report(panic);
        }
    }));
}

pub fn set_level(level: Level) {
    *LEVEL.write().unwrap_or_else(PoisonError::into_inner) = level;
    // Each place that logs asks the filter once, and keeps its answer.
    tracing::callsite::rebuild_interest_cache();
}

/// A file that this creates is given to `owner`. A log that is open already is opened again.
pub fn open_access_log(log: &AccessLog, owner: Option<u32>) -> Result<()> {
    if log.sink.get().is_some() {
        log.reopen();
        return Ok(());
    }
    let sink = Sink::open(
        log.destination.clone(),
        owner,
        ACCESS_LINES.clone(),
        SecretFiles::add_open,
    )
    .with_context(|| format!("cannot open the access log {}", log.destination))?;
    log.sink.get_or_init(|| sink);
    Ok(())
}

/// Waits a little for the lines that the workers have left behind.
pub fn finish_access_log() {
    // It says nothing if that fails: standard error may be the same blocked pipe.
    ACCESS_LINES.wait_until_written(EXIT_TIMEOUT);
}

//! The access log, and one worker's lines on their way to it.

use manyshake_accesslog::{
    Connection, Destination, Entry, Format, Labels, Lines, Sink, Slot, Timing,
};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, UNIX_EPOCH};
use tokio::task::spawn_local;
use tokio::time::sleep;

/// Lines are handed on once they have this many bytes, and at this interval. Each time wakes a
/// thread, which costs as much as dozens of lines.
const FULL_LEN: usize = 112 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const MOST_SPARE_ENTRIES: usize = 1024;

/// The access log of one configuration.
pub struct AccessLog {
    /// Where it goes.
    pub destination: Destination,
    /// What a line holds.
    pub format: Arc<Format>,
    /// Empty until it is opened. It outlives a reload that keeps the destination.
    pub sink: Arc<OnceLock<Sink>>,
    /// The first name of each site.
    pub site_names: Vec<Option<Box<str>>>,
}

impl AccessLog {
    /// Opens it again, in case it has been moved. That never waits or fails.
    pub fn reopen(&self) {
        self.sink.get().inspect(|sink| sink.reopen());
    }
}

/// A request keeps the writer that it began with, so a reload never mixes two formats in a new file.
pub struct LogWriter {
    log: Arc<AccessLog>,
    shows_phases: bool,
    shows_trace: bool,
    /// One moment on both clocks, so that no line has to read the time of day.
    anchor: Cell<(Instant, Duration)>,
    lines: RefCell<Lines>,
    /// Cleared, and boxed so that they take little room in a request's future.
    #[allow(clippy::vec_box)]
    spare: RefCell<Vec<Box<Entry>>>,
}

impl LogWriter {
    pub(crate) fn start(log: &Arc<AccessLog>) -> Rc<Self> {
        let writer = Rc::new(Self {
            log: log.clone(),
            shows_phases: log.format.shows_phases(),
            shows_trace: log.format.shows(Slot::TRACE_ID),
            anchor: Cell::new(both_clocks()),
            lines: RefCell::new(Lines::new(log.format.clone())),
            spare: RefCell::default(),
        });
        spawn_local(flush_regularly(Rc::downgrade(&writer)));
        writer
    }

    /// Hands the lines to the thread that writes them.
    pub fn flush(&self) {
        let lines = &mut *self.lines.borrow_mut();
        if let (Some(sink), [_, ..]) = (self.log.sink.get(), lines.as_bytes()) {
            sink.send(lines.as_bytes());
        }
        lines.clear();
        self.anchor.set(both_clocks());
    }

    /// Whether the format shows the times of a request's parts.
    pub fn shows_phases(&self) -> bool {
        self.shows_phases
    }

    /// Whether it shows the ID of a trace.
    pub fn shows_trace(&self) -> bool {
        self.shows_trace
    }

    /// The first name of the site at `position`.
    pub fn site_name(&self, position: usize) -> Option<&str> {
        self.log.site_names.get(position)?.as_deref()
    }

    /// What a line holds.
    pub fn format(&self) -> &Format {
        &self.log.format
    }

    /// An empty one, to fill in for [`Self::write`].
    pub fn entry(&self) -> Box<Entry> {
        self.spare.borrow_mut().pop().unwrap_or_else(|| {
            let mut entry = Box::<Entry>::default();
            entry.clear(self.format());
            entry
        })
    }

    /// Adds the line for something that has just `ended`, and took `time`.
    pub fn write(
        &self,
        connection: &Connection,
        labels: &Labels<'_>,
        mut entry: Box<Entry>,
        (ended, time): (Instant, Duration),
    ) {
        let (anchor, time_of_day) = self.anchor.get();
        entry.began = (time_of_day + ended.saturating_duration_since(anchor)).saturating_sub(time);
        entry.set_time(Timing::Total, time);
        self.lines.borrow_mut().push(connection, labels, &entry);
        if self.lines.borrow().as_bytes().len() >= FULL_LEN {
            self.flush();
        }
        let spare = &mut *self.spare.borrow_mut();
        if spare.len() < MOST_SPARE_ENTRIES {
            entry.clear(self.format());
            spare.push(entry);
        }
    }
}

impl Drop for LogWriter {
    fn drop(&mut self) {
        self.flush();
    }
}

fn both_clocks() -> (Instant, Duration) {
    (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default())
}

async fn flush_regularly(writer: Weak<LogWriter>) {
    while writer.upgrade().inspect(|writer| writer.flush()).is_some() {
        sleep(FLUSH_INTERVAL).await;
    }
}

//! The access log, and one worker's lines on their way to it.

use manyshake_accesslog::{Connection, Destination, Entry, Format, Lines, Sink, Timing};
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::task::spawn_local;
use tokio::time::sleep;

/// Lines are handed on once they have this many bytes, and at this interval.
const FULL_LEN: usize = 32 << 10;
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
    }

    /// Whether the format shows the times of a request's parts.
    pub fn shows_phases(&self) -> bool {
        self.shows_phases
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

    /// Adds the line for something that ends now, and took `time`.
    pub fn write(&self, connection: &Connection, mut entry: Box<Entry>, time: Duration) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        entry.began = now.unwrap_or_default().saturating_sub(time);
        entry.set_time(Timing::Total, time);
        self.lines.borrow_mut().push(connection, &entry);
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

async fn flush_regularly(writer: Weak<LogWriter>) {
    while writer.upgrade().inspect(|writer| writer.flush()).is_some() {
        sleep(FLUSH_INTERVAL).await;
    }
}

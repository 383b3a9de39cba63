//! One worker's lines, on their way to one log.

use super::Log;
use manyshake_accesslog::{Connection, Entry, Format, Lines, Timing};
use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::task::spawn_local;
use tokio::time::sleep;

/// Lines are handed on once they have this many bytes, and at this interval.
const FULL_LEN: usize = 32 << 10;
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const MOST_SPARE_ENTRIES: usize = 1024;

/// A request keeps the pen that it began with, so a reload never mixes two formats in a new file.
pub struct Pen {
    pub(super) log: Arc<Log>,
    pub(super) shows_phases: bool,
    lines: RefCell<Lines>,
    /// Cleared, and boxed so that they take little room in a request's future.
    #[allow(clippy::vec_box)]
    spare: RefCell<Vec<Box<Entry>>>,
}

impl Pen {
    pub fn start(log: &Arc<Log>) -> Rc<Self> {
        let pen = Rc::new(Self {
            log: log.clone(),
            shows_phases: log.format.shows_phases(),
            lines: RefCell::new(Lines::new(log.format.clone())),
            spare: RefCell::default(),
        });
        spawn_local(flush_regularly(Rc::downgrade(&pen)));
        pen
    }

    pub fn flush(&self) {
        let lines = &mut *self.lines.borrow_mut();
        if let (Some(sink), [_, ..]) = (self.log.sink.get(), lines.as_bytes()) {
            sink.send(lines.as_bytes());
        }
        lines.clear();
    }

    pub(super) fn format(&self) -> &Format {
        &self.log.format
    }

    pub(super) fn entry(&self) -> Box<Entry> {
        self.spare.borrow_mut().pop().unwrap_or_else(|| {
            let mut entry = Box::<Entry>::default();
            entry.clear(self.format());
            entry
        })
    }

    /// Adds the line for something that ends now, and took `time`.
    pub(super) fn write(&self, connection: &Connection, mut entry: Box<Entry>, time: Duration) {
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

impl Drop for Pen {
    fn drop(&mut self) {
        self.flush();
    }
}

async fn flush_regularly(pen: Weak<Pen>) {
    while pen.upgrade().inspect(|pen| pen.flush()).is_some() {
        sleep(FLUSH_INTERVAL).await;
    }
}

//! The thread that writes to one destination, and the bounded queue before it.

use crate::Destination;
use crate::output::LogOutput;
use std::fs::Metadata;
use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// What may wait for the thread. Lines that find no room are dropped.
const MOST_QUEUED_BYTES: usize = 16 << 20;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// What has become of the lines of all sinks that share it.
#[derive(Debug, Default)]
pub struct SinkStats {
    dropped: AtomicU64,
    queued_buffers: AtomicUsize,
}

impl SinkStats {
    /// Lines that found no room in a queue, or could not be written.
    pub fn dropped_lines(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// Waits until every queue is empty, or for `patience`. Returns whether they are.
    pub fn wait_until_written(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.queued_buffers.load(Relaxed) > 0 {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        true
    }

    fn count_dropped(&self, lines: &[u8]) {
        let count = lines.iter().filter(|&&byte| byte == b'\n').count();
        self.dropped.fetch_add(count as u64, Relaxed);
    }
}

/// An open destination. Once dropped, its thread writes what is queued and ends.
pub struct Sink {
    queue: mpsc::Sender<WriterCommand>,
    queued_bytes: Arc<AtomicUsize>,
    stats: Arc<SinkStats>,
}

enum WriterCommand {
    Write(Box<[u8]>),
    Reopen,
}

impl Sink {
    /// `owner` is the user that root opens it for, who is given a new file, and whose links are not
    /// followed. `on_open` is told of each file before a line is written to it.
    pub fn open(
        destination: Destination,
        owner: Option<u32>,
        stats: Arc<SinkStats>,
        on_open: fn(&Metadata),
    ) -> io::Result<Self> {
        let (queue, orders) = mpsc::channel();
        let sink = Self {
            queue,
            queued_bytes: Arc::default(),
            stats,
        };
        let writer = Writer {
            output: LogOutput::open(&destination, owner, on_open)?,
            on_open,
            destination,
            queued_bytes: sink.queued_bytes.clone(),
            stats: sink.stats.clone(),
            last_warning: None,
        };
        let thread = std::thread::Builder::new().name("access-log".into());
        thread.spawn(|| writer.run(orders))?;
        Ok(sink)
    }

    /// Queues a copy of `lines`, or drops them. It never waits.
    pub fn send(&self, lines: &[u8]) {
        let with_room = |queued| (queued < MOST_QUEUED_BYTES).then_some(queued + lines.len());
        if self
            .queued_bytes
            .fetch_update(Relaxed, Relaxed, with_room)
            .is_err()
        {
            return self.stats.count_dropped(lines);
        }
        self.stats.queued_buffers.fetch_add(1, Relaxed);
        // The thread lives as long as its sender.
        let _ = self.queue.send(WriterCommand::Write(lines.into()));
    }

    /// Has the file opened anew by its name, after what is queued now has been written.
    pub fn reopen(&self) {
        let _ = self.queue.send(WriterCommand::Reopen);
    }
}

struct Writer {
    destination: Destination,
    output: LogOutput,
    on_open: fn(&Metadata),
    queued_bytes: Arc<AtomicUsize>,
    stats: Arc<SinkStats>,
    last_warning: Option<Instant>,
}

impl Writer {
    fn run(mut self, orders: mpsc::Receiver<WriterCommand>) {
        for order in orders {
            match order {
                WriterCommand::Write(lines) => self.write(&lines),
                WriterCommand::Reopen => self.reopen(),
            }
        }
    }

    fn write(&mut self, lines: &[u8]) {
        let mut rest = lines;
        if let Err(error) = self.output.write(&mut rest) {
            self.stats.count_dropped(rest);
            self.warn(&error);
        }
        if self.queued_bytes.fetch_sub(lines.len(), Relaxed) >= MOST_QUEUED_BYTES {
            self.warn(&"it takes them too slowly");
        }
        self.stats.queued_buffers.fetch_sub(1, Relaxed);
    }

    fn reopen(&mut self) {
        // It may have been opened with rights that the process has given up since.
        if self.output.is_at(&self.destination) {
            return;
        }
        match LogOutput::open(&self.destination, None, self.on_open) {
            Ok(output) => self.output = output,
            Err(error) => tracing::error!(
                "cannot reopen the access log {}: {error}; lines go to the old file",
                self.destination
            ),
        }
    }

    fn warn(&mut self, why: &dyn std::fmt::Display) {
        let is_old = |last: Instant| last.elapsed() >= WARNING_INTERVAL;
        if self.last_warning.is_none_or(is_old) {
            self.last_warning = Some(Instant::now());
            let destination = &self.destination;
            tracing::warn!("lines of the access log are being dropped: {destination}: {why}");
        }
    }
}

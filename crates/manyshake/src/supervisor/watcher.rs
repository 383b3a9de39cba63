//! Notices when the files of a configuration have changed and come to rest. A certificate and its
//! key are seldom written at one instant, and a chain that is half written may look whole.

use crate::load::Loaded;
use manyshake_credentials::WatchedFiles;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

/// The shortest and the longest pause between two looks at the files.
const PAUSE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
/// Within those bounds, looking takes no more than one part in this many of a core.
const LOOKING_SHARE: u32 = 100;
/// Files that keep changing are loaded after this many looks all the same.
const MOST_RESTLESS_LOOKS: u32 = 3;
/// A file that could not be loaded is tried again this often, since the cause may have passed.
const RETRY: Duration = Duration::from_secs(30);

pub struct FileWatcher {
    /// What was last loaded, or failed to load.
    tried: Arc<WatchedFiles>,
    seen: Arc<WatchedFiles>,
    restless_looks: u32,
    pause: Duration,
    retry_at: Option<Instant>,
    /// By the calendar, since it is a date in one of the files.
    outdated_at: Option<SystemTime>,
}

impl FileWatcher {
    pub fn of(loaded: &Loaded) -> Self {
        let failed_at = (!loaded.faults.is_empty()).then(Instant::now);
        Self {
            outdated_at: loaded.outdated_at(),
            ..Self::new(loaded.files.clone(), failed_at)
        }
    }

    /// Ends when the files are to be loaded. A load that takes effect brings a new watcher.
    pub async fn changed(&mut self) {
        loop {
            sleep(self.pause).await;
            let (files, started) = (self.seen.clone(), Instant::now());
            let Ok(files) = spawn_blocking(move || files.look_again()).await else {
                continue;
            };
            self.pause = (started.elapsed() * LOOKING_SHARE).clamp(PAUSE[0], PAUSE[1]);
            if self.is_due(files, started) {
                return;
            }
        }
    }

    fn new(files: Arc<WatchedFiles>, failed_at: Option<Instant>) -> Self {
        Self {
            tried: files.clone(),
            seen: files,
            restless_looks: 0,
            pause: PAUSE[0],
            retry_at: failed_at.map(|time| time + RETRY),
            outdated_at: None,
        }
    }

    fn is_due(&mut self, files: WatchedFiles, now: Instant) -> bool {
        if files != *self.seen {
            self.seen = Arc::new(files);
            self.restless_looks += 1;
            if self.restless_looks < MOST_RESTLESS_LOOKS {
                return false;
            }
        }
        self.restless_looks = 0;
        let has_changed = std::mem::replace(&mut self.tried, self.seen.clone()) != self.seen;
        let outdated_at = self.outdated_at.take_if(|time| *time <= SystemTime::now());
        let is_due =
            has_changed || outdated_at.is_some() || self.retry_at.is_some_and(|time| time <= now);
        if is_due {
            self.retry_at = Some(now + RETRY);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks once a second for 70 s, and returns when loads are due. None of them takes effect.
    fn loads(has_fault: bool, changes: &[u64]) -> Vec<u64> {
        let files = |second| {
            let mut files = WatchedFiles::default();
            let version = changes.partition_point(|&change| change <= second);
            files.add(format!("no such file {version}").as_ref());
            files
        };
        let start = Instant::now();
        let mut watcher = FileWatcher::new(files(0).into(), has_fault.then_some(start));
        let is_due =
            |&second: &u64| watcher.is_due(files(second), start + Duration::from_secs(second));
        (1..=70).filter(is_due).collect()
    }

    #[test]
    fn a_file_that_failed_is_tried_every_30_seconds_and_a_good_one_never() {
        assert_eq!(loads(false, &[]), [0; 0]);
        assert_eq!(loads(true, &[]), [30, 60]);
        assert_eq!(loads(false, &[5]), [6, 36, 66]);
        assert_eq!(loads(true, &[20]), [21, 51]);
    }

    #[test]
    fn files_are_loaded_at_rest_or_after_three_restless_looks() {
        assert_eq!(loads(false, &[60, 61]), [62]);
        assert_eq!(loads(false, &[60, 61, 62, 63]), [62, 64]);
    }
}

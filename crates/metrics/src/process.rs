//! What is known of the process as a whole. The main thread writes and reads it.

use super::Page;
use super::inventory::{Certificates, Inventory};
use std::cell::{Cell, OnceCell, RefCell};
use std::time::{SystemTime, UNIX_EPOCH};

/// Its reloads, upgrades and health.
#[derive(Default)]
pub struct ProcessState {
    /// By whether a changed file brought it about, then by whether it succeeded.
    loads: [[Cell<u64>; 2]; 2],
    /// The last of each [`Attempt`].
    failures: RefCell<[Option<Failure>; 3]>,
    failed_upgrades: Cell<u64>,
    is_draining: Cell<bool>,
    /// In seconds since the Unix epoch.
    started: OnceCell<u64>,
    /// When the configuration in force was loaded.
    pub(super) loaded: Cell<Option<SystemTime>>,
    pub(super) inventory: RefCell<Option<Listed>>,
}

/// A change to the running server.
#[derive(Clone, Copy)]
pub(super) enum Attempt {
    /// On request.
    Reload,
    /// Of files that have changed.
    Refresh,
    Upgrade,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub cause: String,
    pub time: SystemTime,
    /// No attempt has succeeded since.
    is_current: bool,
}

/// An inventory, and its certificates once they have been asked for.
type Listed = (Box<dyn Inventory>, OnceCell<Certificates>);

impl ProcessState {
    /// `inventory` is now in force.
    pub fn show(&self, inventory: Box<dyn Inventory>) {
        self.started
            .get_or_init(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        self.loaded.set(Some(SystemTime::now()));
        self.inventory.replace(Some((inventory, OnceCell::new())));
    }

    /// `is_refresh` if a changed file brought it about. `failure` is the cause, if it has failed.
    pub fn count_load(&self, is_refresh: bool, failure: Option<String>) {
        let is_good = failure.is_none();
        self.loads[usize::from(is_refresh)][usize::from(is_good)].update(|count| count + 1);
        // A reload has read the changed files too.
        if is_good {
            self.note(Attempt::Refresh, None);
        }
        self.note(
            if is_refresh {
                Attempt::Refresh
            } else {
                Attempt::Reload
            },
            failure,
        );
    }

    /// A new process did not start.
    pub fn count_failed_upgrade(&self, cause: String) {
        self.failed_upgrades.update(|count| count + 1);
        self.note(Attempt::Upgrade, Some(cause));
    }

    fn note(&self, attempt: Attempt, cause: Option<String>) {
        let last = &mut self.failures.borrow_mut()[attempt as usize];
        match (cause, last) {
            (Some(cause), last) => {
                let (time, is_current) = (SystemTime::now(), true);
                *last = Some(Failure {
                    cause,
                    time,
                    is_current,
                });
            }
            (None, Some(last)) => last.is_current = false,
            (None, None) => {}
        }
    }

    /// Why the last such attempt failed, if it did.
    pub(super) fn failure(&self, attempt: Attempt) -> Option<Failure> {
        self.failures.borrow()[attempt as usize]
            .clone()
            .filter(|it| it.is_current)
    }

    pub(super) fn started(&self) -> u64 {
        self.started.get().copied().unwrap_or(0)
    }

    /// Has `/healthz` fail from now on.
    pub fn fail_health(&self) {
        self.is_draining.set(true);
    }

    /// What `/healthz` says.
    pub fn is_healthy(&self) -> bool {
        !self.is_draining.get()
    }
}

impl Page<'_> {
    pub(super) fn process(&mut self, process: &ProcessState) {
        self.family("build_info", "1, with the version as its label.");
        self.sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        self.family("start_time_seconds", "When the process began to serve.");
        self.sample(&[], process.started());
        self.family(
            "reloads_total",
            "Loads of the configuration after the first.",
        );
        for (cause, loads) in ["signal", "file"].into_iter().zip(&process.loads) {
            for (result, count) in ["failure", "success"].into_iter().zip(loads) {
                self.sample(&[("cause", cause), ("result", result)], count.get());
            }
        }
        self.family(
            "configuration_stale",
            "1 while a bad file keeps old settings or keys in force.",
        );
        let is_stale = process
            .failure(Attempt::Reload)
            .or(process.failure(Attempt::Refresh));
        self.sample(&[], u64::from(is_stale.is_some()));
        for (attempt, result, time) in [
            (
                Attempt::Reload,
                "last_reload_successful",
                "last_reload_failure_timestamp_seconds",
            ),
            (
                Attempt::Upgrade,
                "last_upgrade_successful",
                "last_upgrade_failure_timestamp_seconds",
            ),
        ] {
            self.family(result, "0 if the last attempt has failed.");
            self.sample(&[], u64::from(process.failure(attempt).is_none()));
            self.family(time, "When an attempt last failed, or 0.");
            let last = process.failures.borrow()[attempt as usize]
                .as_ref()
                .map(|it| it.time);
            let since_epoch = last.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            self.sample(&[], since_epoch.unwrap_or_default().as_secs());
        }
        self.family(
            "upgrade_failures_total",
            "New processes that did not start.",
        );
        self.sample(&[], process.failed_upgrades.get());
        self.family(
            "panics_total",
            "Faults of our own, each of which ended one connection.",
        );
        self.sample(&[], crate::log_limits::panics());
        self.family("draining", "1 once the server has been told to shut down.");
        self.sample(&[], u64::from(process.is_draining.get()));
    }
}

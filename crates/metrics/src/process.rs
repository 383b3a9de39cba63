//! What is known of the process as a whole. The main thread writes and reads it.

use super::Page;
use super::inventory::{Certificates, Inventory};
use std::cell::{Cell, OnceCell, RefCell};
use std::time::UNIX_EPOCH;

/// Its reloads, upgrades and health.
#[derive(Default)]
pub struct ProcessState {
    /// By whether a changed file brought it about, then by whether it succeeded.
    loads: [[Cell<u64>; 2]; 2],
    /// Whether the last load on request has failed, and whether the last of changed files has.
    is_behind: [Cell<bool>; 2],
    failed_upgrades: Cell<u64>,
    is_draining: Cell<bool>,
    /// In seconds since the Unix epoch.
    started: OnceCell<u64>,
    pub(super) inventory: RefCell<Option<Listed>>,
}

/// An inventory, and its certificates once they have been asked for.
type Listed = (Box<dyn Inventory>, OnceCell<Certificates>);

impl ProcessState {
    /// `inventory` is now in force.
    pub fn show(&self, inventory: Box<dyn Inventory>) {
        self.started
            .get_or_init(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        self.inventory.replace(Some((inventory, OnceCell::new())));
    }

    /// `is_refresh` if a changed file brought it about.
    pub fn count_load(&self, is_refresh: bool, is_good: bool) {
        self.loads[usize::from(is_refresh)][usize::from(is_good)].update(|count| count + 1);
        self.is_behind[usize::from(is_refresh)].set(!is_good);
        // A reload has read the changed files too.
        if is_good {
            self.is_behind[1].set(false);
        }
    }

    /// A new process did not start.
    pub fn count_failed_upgrade(&self) {
        self.failed_upgrades.update(|count| count + 1);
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
        self.sample(&[], process.started.get().copied().unwrap_or(0));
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
        self.sample(&[], u64::from(process.is_behind.iter().any(Cell::get)));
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

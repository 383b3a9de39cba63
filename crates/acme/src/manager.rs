//! The thread that keeps certificates fresh. It outlives reloads, and may block on the disk.

use crate::renewal::RenewalRun;
use crate::schedule::now;
use crate::shared::{ManagerState, Reload};
use crate::{AcmeSettings, ChallengeResponses, StoreError};
use std::collections::HashSet;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};
use tokio::sync::watch;
use tokio::time::timeout;

/// In seconds. Timers follow neither a change of the clock nor another process's work.
const LONGEST_SLEEP: u64 = 60;

type SettingsWatch = watch::Receiver<Option<Arc<AcmeSettings>>>;

/// Does nothing until it is given settings.
#[derive(Default)]
pub struct CertificateManager {
    settings: watch::Sender<Option<Arc<AcmeSettings>>>,
    shared: Arc<ManagerState>,
}

impl CertificateManager {
    /// Puts `settings` in force. An order under way goes on, unless they are `None`: then it is
    /// left in the store for whoever comes next.
    ///
    /// A start or a reload gives a `fingerprint` of all that an order's success depends on, and
    /// has the names that failed tried again.
    pub fn follow(
        &self,
        settings: Option<Arc<AcmeSettings>>,
        fingerprint: Option<u64>,
    ) -> io::Result<()> {
        let mut reload = self.shared.reload();
        if let Some(fingerprint) = fingerprint {
            *reload = Reload {
                fingerprint,
                is_new: true,
            };
        }
        let needs_thread = settings.is_some() && self.settings.is_closed();
        self.settings.send_replace(settings);
        if !needs_thread {
            return Ok(());
        }
        let (wanted, shared) = (self.settings.subscribe(), self.shared.clone());
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        let work = move || {
            let run = || runtime.block_on(run(wanted.clone(), &shared));
            // Certificates must not expire because of one bug.
            while catch_unwind(AssertUnwindSafe(run)).is_err() {
                shared.failures.fetch_add(1, Relaxed);
                std::thread::sleep(Duration::from_secs(LONGEST_SLEEP));
            }
        };
        let thread = std::thread::Builder::new().name("acme".into());
        thread.spawn(work).map(drop)
    }

    /// What to tell an authority that comes to validate.
    pub fn answers(&self) -> &ChallengeResponses {
        &self.shared.answers
    }

    /// How many orders the authority has taken.
    pub fn orders(&self) -> u64 {
        self.shared.orders.load(Relaxed)
    }

    /// How many attempts to get a certificate have failed, with faults of the store.
    pub fn failures(&self) -> u64 {
        self.shared.failures.load(Relaxed)
    }

    /// The names whose last attempt has failed, each with its cause and time. A fault of the store
    /// has the empty name.
    pub fn failing(&self) -> Vec<(String, (String, SystemTime))> {
        let Some(settings) = self.settings.borrow().clone() else {
            return Vec::new();
        };
        let wanted: HashSet<_> = settings.names.iter().collect();
        let mut failing = self.shared.failing();
        failing.retain(|name, _| name.is_empty() || wanted.contains(name));
        failing.clone().into_iter().collect()
    }
}

async fn run(mut wanted: SettingsWatch, shared: &ManagerState) {
    loop {
        let (settings, reload) = {
            let mut shared = shared.reload();
            let reload = *shared;
            shared.is_new = false;
            (wanted.borrow_and_update().clone(), reload)
        };
        let mut due = u64::MAX;
        if let Some(settings) = settings {
            let mut stop = wanted.clone();
            tokio::select! {
                next = renew_all(&settings, reload, &wanted, shared) => due = next,
                _ = stop.wait_for(Option::is_none) => {}
            }
        }
        let sleep = Duration::from_secs(due.saturating_sub(now()).min(LONGEST_SLEEP));
        if let Ok(Err(_)) = timeout(sleep, wanted.changed()).await {
            return;
        }
    }
}

/// Returns when to look again.
async fn renew_all(
    settings: &AcmeSettings,
    reload: Reload,
    wanted: &SettingsWatch,
    shared: &ManagerState,
) -> u64 {
    let report = |error: StoreError| {
        shared.count_failure("", error.to_string());
        tracing::error!("acme: {error}");
        u64::MAX
    };
    // Each run meets a fault of the store anew.
    shared.failing().remove("");
    let locked = settings.store.lock();
    if !matches!(locked, Ok(Some(_))) {
        shared.reload().is_new |= reload.is_new;
    }
    let mut renewal = match locked {
        Ok(Some(store)) => RenewalRun::new(settings, shared, store, reload),
        Ok(None) => {
            tracing::debug!("acme: another process has the store");
            return now() + 1;
        }
        Err(error) => return report(error),
    };
    let mut due = u64::MAX;
    for name in &settings.names {
        // A reload may have removed it while others had their turns.
        let has_it =
            |new: &Arc<AcmeSettings>| new.store == settings.store && new.names.contains(name);
        if wanted.has_changed().is_ok_and(|has| !has) || wanted.borrow().iter().any(has_it) {
            due = due.min(renewal.renew_if_due(name).await.unwrap_or_else(report));
        }
    }
    due
}

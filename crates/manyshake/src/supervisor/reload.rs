//! Loads the configuration again, when the operator asks or when one of its files has changed.

use super::{FileWatcher, Running, Supervisor};
use crate::allocator::ALLOCATOR;
use crate::listeners::Listeners;
use crate::load::{self, LoadReason, Loaded};
use crate::{log, redact};
use anyhow::Result;
use manyshake_config::Config;
use std::collections::HashSet;
use std::sync::{Arc, mpsc};
use tokio::task::spawn_blocking;

/// A configuration that is ready to be put in force.
struct Candidate {
    config: Arc<Config>,
    loaded: Loaded,
    listeners: Listeners,
}

impl Supervisor {
    /// Returns the warnings about the new configuration, or why that is not in force.
    pub(super) async fn reload(
        &mut self,
        running: &mut Running,
        watcher: &mut FileWatcher,
    ) -> Result<Result<Vec<String>, String>> {
        self.launcher.report_reloading();
        let (flags, old) = (self.flags.clone(), self.config.clone());
        let (kept, warnings) = mpsc::channel();
        let candidate = self.prepare(running, move |previous| {
            let mut config = Config::load(flags)?;
            for name in config.keep_fixed_settings(&old) {
                let warning = format!("`{name}` keeps its old value until a restart or an upgrade");
                tracing::warn!("{warning}");
                let _ = kept.send(warning);
            }
            let loaded = load::load(&config, LoadReason::Reload(previous))?;
            if let Some(access) = &loaded.server.log {
                log::open_access_log(access, None)?;
            }
            Ok((Arc::new(config), loaded))
        });
        let candidate = candidate.await;
        let outcome = self.adopt(candidate, running, watcher, false).await?;
        self.launcher.report_ready(&running.pool.quic);
        let warnings = warnings
            .try_iter()
            .chain(self.loaded.warnings.iter().cloned());
        Ok(outcome.map(|()| warnings.collect()))
    }

    /// Like a reload, but what the configuration file says now is left for the operator to apply.
    pub(super) async fn refresh(
        &mut self,
        running: &mut Running,
        watcher: &mut FileWatcher,
    ) -> Result<()> {
        let config = self.config.clone();
        let candidate = self.prepare(running, move |previous| {
            let loaded = load::load(&config, LoadReason::Refresh(previous))?;
            Ok((config, loaded))
        });
        let candidate = candidate.await;
        self.adopt(candidate, running, watcher, true)
            .await
            .map(drop)
    }

    /// On another thread, so that the admin port and the health checks go on.
    async fn prepare(
        &self,
        running: &mut Running,
        load: impl FnOnce(&Loaded) -> Result<(Arc<Config>, Loaded)> + Send + 'static,
    ) -> Result<Candidate> {
        let previous = self.loaded.clone();
        let (result, bytes) = spawn_blocking(move || ALLOCATOR.exempt(|| load(&previous))).await?;
        running.reloaded_memory.add(bytes);
        let (config, loaded) = result?;
        match (self.listeners).updated(&config, &loaded.server) {
            Ok(listeners) => Ok(Candidate {
                config,
                loaded,
                listeners,
            }),
            Err(error) => {
                running.reloaded_memory.free((config, loaded));
                Err(error)
            }
        }
    }

    async fn adopt(
        &mut self,
        candidate: Result<Candidate>,
        running: &mut Running,
        watcher: &mut FileWatcher,
        is_refresh: bool,
    ) -> Result<Result<(), String>> {
        let state = running.admin.state.clone();
        let new = match candidate {
            Ok(new) => new,
            Err(error) => {
                let why = redact::message(format!("{error:#}"));
                tracing::error!("the reload failed, so the old configuration stays: {why}");
                state.count_load(is_refresh, Some(why.clone()));
                return Ok(Err(why));
            }
        };
        log::set_level(new.config.log.level.0);
        self.report_news(&new);
        let old_config = std::mem::replace(&mut self.config, new.config);
        self.listeners = new.listeners;
        // Held until the workers have let go of it, so that none of them has to free it.
        let old = std::mem::replace(&mut self.loaded, Arc::new(new.loaded));
        self.put_in_force(running).await?;
        running.reloaded_memory.free((old, old_config));
        let is_whole = self.loaded.faults.is_empty();
        match is_refresh {
            true if is_whole => tracing::info!("changed files are loaded"),
            true => {}
            false => tracing::info!("the configuration is reloaded"),
        }
        let faults = self.loaded.faults.iter().cloned().map(redact::message);
        let faults = (!is_whole).then(|| Vec::from_iter(faults).join("; "));
        state.count_load(is_refresh, faults);
        *watcher = FileWatcher::of(&self.loaded);
        Ok(Ok(()))
    }

    /// Logs what has not been said of the old configuration.
    fn report_news(&self, new: &Candidate) {
        let old: HashSet<_> = self.loaded.warnings.iter().collect();
        for warning in new.loaded.warnings.iter().filter(|w| !old.contains(w)) {
            tracing::warn!("{warning}");
        }
        let faults = new.loaded.faults.iter();
        for fault in faults.filter(|fault| !self.loaded.faults.contains(fault)) {
            let why = redact::message(fault.clone());
            tracing::error!("a changed file is not used, and its old contents stay: {why}");
        }
        let old = self.listeners.describe();
        for line in new.listeners.describe().iter().filter(|l| !old.contains(l)) {
            tracing::info!("{line}");
        }
    }
}

//! The main thread: it keeps the workers in step with the configuration, and ends them.

pub mod handover;
mod pool;
mod reload;
mod signals;
mod watcher;

pub use signals::Signals;

use crate::allocator::ReloadedMemory;
use crate::control::{Answer, ControlSocket};
use crate::inventory::LoadedInventory;
use crate::listeners::Listeners;
use crate::load::{self, Loaded};
use crate::trim::MemoryTrimmer;
use anyhow::Result;
use handover::Launcher;
use manyshake_config::Config;
use manyshake_config::ServeFlags;
use manyshake_metrics::admin::AdminPort;
use manyshake_net::Phase;
use pool::WorkerPool;
use std::sync::Arc;
use std::task::{Context, Waker};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, yield_now};
use tokio::time::sleep;
use watcher::FileWatcher;

/// A running server.
pub struct Supervisor {
    pub flags: ServeFlags,
    pub launcher: Launcher,
    pub config: Arc<Config>,
    pub loaded: Arc<Loaded>,
    pub listeners: Listeners,
}

/// What runs on its behalf.
struct Running {
    pool: WorkerPool,
    admin: AdminPort,
    health_checks: JoinSet<()>,
    reloaded_memory: ReloadedMemory,
}

impl Supervisor {
    /// Calls `on_ready` once clients are served. Ends when every worker has, or when one fails,
    /// since its share of the connections would otherwise wait for ever.
    pub async fn run(mut self, mut signals: Signals, on_ready: impl FnOnce()) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (pool, mut ends) = WorkerPool::start(&self.config, &self.loaded.server)?;
        let mut running = Running {
            admin: AdminPort::new(pool.metrics.clone()),
            health_checks: JoinSet::new(),
            reloaded_memory: ReloadedMemory::default(),
            pool,
        };
        self.put_in_force(&mut running).await?;
        running.pool.limits.exempt_heap();
        tokio::spawn(MemoryTrimmer::default().run());
        let control = ControlSocket::open(self.flags.config.as_deref());
        on_ready();
        crate::log::stop_waiting();
        self.launcher.report_ready(&running.pool.quic);

        let quic = running.pool.quic.clone();
        let mut life = Box::pin(self.serve(&mut signals, control, &mut running, &mut terminate));
        tokio::select! {
            biased;
            result = &mut life => result?,
            _ = interrupt.recv() => {}
            result = ends.all() => {
                // Idle workers may end before a hand-over has seen them update, and it has more to do.
                if life.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
                    && result.is_ok()
                {
                    tokio::select! {
                        () = quic.predecessor_finished() => {}
                        _ = life => {}
                        _ = interrupt.recv() => {}
                    }
                }
                return result;
            }
        }
        drop(life);
        self.update(Phase::Stopping, &running).await;
        ends.all().await
    }

    /// Serves, and then winds down. Ends when open connections are to be cut off.
    async fn serve(
        &mut self,
        signals: &mut Signals,
        mut control: ControlSocket,
        running: &mut Running,
        terminate: &mut Signal,
    ) -> Result<()> {
        let successor = tokio::select! {
            result = self.handle_signals(signals, &mut control, running) => Some(result?),
            _ = terminate.recv() => None,
        };
        match successor {
            Some(id) => control.hand_over(id).await,
            None => drop(control),
        }
        let log = self.loaded.server.log.clone();
        let reopen = || log.iter().for_each(|log| log.reopen());
        let mut is_terminated = true;
        if let Some(id) = successor {
            // The runtime learns of signals only when it looks at its sockets.
            yield_now().await;
            self.hand_over(running).await?;
            // Nothing may be awaited here: the process ends as soon as its workers have.
            let passed = signals.pass_on(terminate, id);
            tracing::info!("process {id} has taken over; this one finishes its connections");
            is_terminated = passed.contains(&SignalKind::terminate());
            if passed.contains(&SignalKind::user_defined1()) {
                reopen();
            }
        }
        let wind_down = async {
            // Nobody waits for a replaced process to end, so its connections have no deadline.
            if !is_terminated {
                terminate.recv().await;
            }
            tokio::select! {
                () = self.drain(running, successor.is_some()) => {}
                _ = terminate.recv() => {}
            }
        };
        let keep_reopening = async {
            while signals.reopen.recv().await.is_some() {
                reopen();
            }
        };
        tokio::select! {
            () = wind_down => Ok(()),
            () = keep_reopening => Ok(()),
        }
    }

    /// Does what is asked, one thing at a time, until a new process takes over. Returns its ID.
    async fn handle_signals(
        &mut self,
        signals: &mut Signals,
        control: &mut ControlSocket,
        running: &mut Running,
    ) -> Result<u32> {
        let mut watcher = FileWatcher::of(&self.loaded);
        loop {
            tokio::select! {
                _ = signals.reload.recv() => {
                    let _logged = self.reload(running, &mut watcher).await?;
                }
                Some(request) = control.next() => {
                    let answer = match self.reload(running, &mut watcher).await? {
                        Ok(warnings) => Answer::Reloaded { warnings },
                        Err(error) => Answer::Failed { error },
                    };
                    request.answer(answer).await;
                }
                () = watcher.changed() => self.refresh(running, &mut watcher).await?,
                _ = signals.reopen.recv() => {
                    self.loaded.server.log.iter().for_each(|log| log.reopen());
                }
                _ = signals.upgrade.recv() => {
                    if let Some(id) = self.upgrade(running).await {
                        return Ok(id);
                    }
                }
            }
        }
    }

    async fn upgrade(&self, running: &Running) -> Option<u32> {
        let upgrade = self.launcher.upgrade(&self.listeners, &running.pool.quic);
        let report = |error: &_| {
            running
                .admin
                .state
                .count_failed_upgrade(format!("{error:#}"));
            tracing::error!("the upgrade failed, so this process carries on: {error:#}");
        };
        upgrade.await.inspect_err(report).ok()
    }

    async fn hand_over(&mut self, running: &mut Running) -> Result<()> {
        self.listeners = Listeners::default();
        running.admin.listen(None).await?;
        running.health_checks = JoinSet::new();
        load::follow(None);
        self.update(Phase::HandedOver, running).await;
        running.pool.quic.note_handed_over();
        Ok(())
    }

    async fn drain(&mut self, running: &Running, is_handed_over: bool) {
        let timeouts = self.config.timeouts;
        if !is_handed_over {
            self.launcher.report_stopping();
            running.admin.state.fail_health();
            tracing::info!("shutting down");
            sleep(timeouts.drain_delay.0).await;
            self.listeners = Listeners::default();
            self.update(Phase::Draining, running).await;
        }
        sleep(timeouts.shutdown.0).await;
        let open = running.pool.open_connections();
        tracing::warn!("`timeouts.shutdown` has passed, so {open} connections are cut off");
    }

    async fn put_in_force(&self, running: &mut Running) -> Result<()> {
        self.update(Phase::Serving, running).await;
        running.admin.state.show(Box::new(LoadedInventory(
            self.loaded.clone(),
            running.pool.limits.clone(),
        )));
        running.admin.listen(self.listeners.admin()).await?;
        let server = &self.loaded.server;
        running.health_checks = manyshake_upstream::monitor(
            &server.upstreams,
            server.resolve_interval,
            server.generation > 0,
        );
        load::follow(Some(&self.loaded));
        Ok(())
    }

    async fn update(&self, phase: Phase, running: &Running) {
        let pool = &running.pool;
        pool.update(&self.loaded.server, &self.listeners, phase)
            .await;
    }
}

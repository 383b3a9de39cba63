//! The main thread: it keeps the workers in step with the configuration, and ends them.

mod background;
mod crew;
pub mod handover;
mod reload;
mod requests;
mod watcher;

pub use requests::Requests;

use crate::admin;
use crate::cli::ServeFlags;
use crate::config::Config;
use crate::listeners::Listeners;
use crate::server::Loaded;
use crate::worker::Phase;
use anyhow::Result;
use background::Background;
use crew::Crew;
use handover::Starter;
use std::sync::Arc;
use std::task::{Context, Waker};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::yield_now;
use tokio::time::sleep;
use watcher::Watcher;

/// A running server.
pub struct Supervisor {
    pub flags: ServeFlags,
    pub starter: Starter,
    pub config: Arc<Config>,
    pub loaded: Arc<Loaded>,
    pub listeners: Listeners,
}

/// What runs on its behalf.
struct Running {
    crew: Crew,
    admin: admin::Port,
    background: Background,
}

impl Supervisor {
    /// Calls `on_ready` once clients are served. Ends when every worker has, or when one fails,
    /// since its share of the connections would otherwise wait for ever.
    pub async fn run(mut self, mut requests: Requests, on_ready: impl FnOnce()) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (crew, mut ends) = Crew::start(&self.config, &self.loaded.server)?;
        let mut running = Running {
            admin: admin::Port::new(crew.metrics.clone()),
            background: Background::default(),
            crew,
        };
        self.put_in_force(&mut running).await?;
        on_ready();
        crate::log::stop_waiting();
        self.starter.report_ready(&running.crew.quic);

        let quic = running.crew.quic.clone();
        let mut life = Box::pin(self.live(&mut requests, &mut running, &mut terminate));
        tokio::select! {
            biased;
            result = &mut life => result?,
            _ = interrupt.recv() => {}
            result = ends.all() => {
                // Idle workers may end before a hand-over has seen them obey, and it has more to do.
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
        self.order(Phase::Stopping, &running).await;
        ends.all().await
    }

    /// Serves, and then winds down. Ends when open connections are to be cut off.
    async fn live(
        &mut self,
        requests: &mut Requests,
        running: &mut Running,
        terminate: &mut Signal,
    ) -> Result<()> {
        let successor = tokio::select! {
            result = self.heed(requests, running) => Some(result?),
            _ = terminate.recv() => None,
        };
        let log = self.loaded.server.log.clone();
        let reopen = || log.iter().for_each(|log| log.reopen());
        let mut is_terminated = true;
        if let Some(id) = successor {
            // The runtime learns of signals only when it looks at its sockets.
            yield_now().await;
            self.hand_over(running).await?;
            // Nothing may be awaited here: the process ends as soon as its workers have.
            let passed = requests.pass_on(terminate, id);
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
            while requests.reopen.recv().await.is_some() {
                reopen();
            }
        };
        tokio::select! {
            () = wind_down => Ok(()),
            () = keep_reopening => Ok(()),
        }
    }

    /// Does what is asked, one thing at a time, until a new process takes over. Returns its ID.
    async fn heed(&mut self, requests: &mut Requests, running: &mut Running) -> Result<u32> {
        let mut watcher = Watcher::of(&self.loaded);
        loop {
            tokio::select! {
                _ = requests.reload.recv() => {
                    if self.reload(running).await? {
                        watcher = Watcher::of(&self.loaded);
                    }
                }
                () = watcher.changed() => {
                    if self.refresh(running).await? {
                        watcher = Watcher::of(&self.loaded);
                    }
                }
                _ = requests.reopen.recv() => {
                    self.loaded.server.log.iter().for_each(|log| log.reopen());
                }
                _ = requests.upgrade.recv() => {
                    if let Some(id) = self.upgrade(running).await {
                        return Ok(id);
                    }
                }
            }
        }
    }

    async fn upgrade(&self, running: &Running) -> Option<u32> {
        let upgrade = self.starter.upgrade(&self.listeners, &running.crew.quic);
        let report = |error: &_| {
            running.admin.state.count_failed_upgrade();
            tracing::error!("the upgrade failed, so this process carries on: {error:#}");
        };
        upgrade.await.inspect_err(report).ok()
    }

    async fn hand_over(&mut self, running: &mut Running) -> Result<()> {
        self.listeners = Listeners::default();
        running.admin.listen(None).await?;
        running.background.hand_over();
        self.order(Phase::HandedOver, running).await;
        running.crew.quic.note_handed_over();
        Ok(())
    }

    async fn drain(&mut self, running: &Running, is_handed_over: bool) {
        let timeouts = self.config.timeouts;
        if !is_handed_over {
            self.starter.report_stopping();
            running.admin.state.fail_health();
            tracing::info!("shutting down");
            sleep(timeouts.drain_delay.0).await;
            self.listeners = Listeners::default();
            self.order(Phase::Draining, running).await;
        }
        sleep(timeouts.shutdown.0).await;
        let open = running.crew.open_connections();
        tracing::warn!("`timeouts.shutdown` has passed, so {open} connections are cut off");
    }

    async fn put_in_force(&self, running: &mut Running) -> Result<()> {
        self.order(Phase::Serving, running).await;
        running.admin.state.show(&self.loaded);
        running.admin.listen(self.listeners.admin()).await?;
        running.background.start(&self.loaded);
        Ok(())
    }

    async fn order(&self, phase: Phase, running: &Running) {
        let crew = &running.crew;
        crew.order(&self.loaded.server, &self.listeners, phase)
            .await;
    }
}

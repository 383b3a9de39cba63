//! The main thread: it keeps the workers in step with the configuration, and ends them.

mod background;
mod crew;
pub mod handover;
mod reload;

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
use reload::Watcher;
use std::io;
use std::sync::Arc;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;

/// The signals that ask for a change. One that comes while another is dealt with waits its turn,
/// and several of one kind count as one.
pub struct Requests {
    reload: Signal,
    reopen: Signal,
    upgrade: Signal,
}

impl Requests {
    /// From now on these signals do not end the process.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            reload: signal(SignalKind::hangup())?,
            reopen: signal(SignalKind::user_defined1())?,
            upgrade: signal(SignalKind::user_defined2())?,
        })
    }
}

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

        let life = async {
            let successor = tokio::select! {
                result = self.heed(&mut requests, &mut running) => Some(result?),
                _ = terminate.recv() => None,
            };
            let server = self.loaded.server.clone();
            let reopen = async {
                while requests.reopen.recv().await.is_some() {
                    server.log.iter().for_each(|log| log.reopen());
                }
            };
            tokio::select! {
                biased;
                result = self.wind_down(successor, &mut running, &mut terminate) => result,
                () = reopen => Ok(()),
            }
        };
        let stop = async {
            tokio::select! {
                result = life => result,
                _ = interrupt.recv() => Ok(()),
            }
        };
        tokio::select! {
            biased;
            result = stop => result?,
            result = ends.all() => return result,
        }
        self.order(Phase::Stopping, &running).await;
        ends.all().await
    }

    /// Does what is asked, one thing at a time, until a new process takes over. Returns its ID.
    async fn heed(&mut self, requests: &mut Requests, running: &mut Running) -> Result<u32> {
        let mut watcher = Watcher::new(&self.loaded);
        loop {
            tokio::select! {
                _ = requests.reload.recv() => {
                    if self.reload(running).await? {
                        watcher = Watcher::new(&self.loaded);
                    }
                }
                () = watcher.changed() => {
                    if self.refresh(running).await? {
                        watcher = Watcher::new(&self.loaded);
                    }
                }
                _ = requests.reopen.recv() => {
                    self.loaded.server.log.iter().for_each(|log| log.reopen());
                }
                _ = requests.upgrade.recv() => match self.starter.upgrade(&self.listeners, &running.crew.quic).await {
                    Ok(id) => return Ok(id),
                    Err(error) => {
                        running.admin.state.count_failed_upgrade();
                        tracing::error!("the upgrade failed, so this process carries on: {error:#}");
                    }
                },
            }
        }
    }

    /// Ends when open connections are to be cut off.
    async fn wind_down(
        &mut self,
        successor: Option<u32>,
        running: &mut Running,
        terminate: &mut Signal,
    ) -> Result<()> {
        let timeouts = self.config.timeouts;
        if let Some(id) = successor {
            self.listeners = Listeners::default();
            running.admin.listen(None).await?;
            running.background.hand_over();
            self.order(Phase::HandedOver, running).await;
            tracing::info!("process {id} has taken over; this one finishes its connections");
            // Nobody waits for this process to end, so its connections have no deadline.
            terminate.recv().await;
        }
        let drain = async {
            if successor.is_none() {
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
        };
        tokio::select! {
            () = drain => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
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

//! Keeps an eye on the backends from the main thread: health checks, probes, and names that move.

use crate::backend::{Backend, resolve};
use crate::check::check;
use crate::endpoint::{BackendEndpoint, warn};
use crate::recovery::recover;
use crate::registry::Upstreams;
use crate::settings::{ConnectOptions, HealthCheck};
use anyhow::bail;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

/// Between look-ups of a name that has never resolved.
const UNRESOLVED_INTERVAL: Duration = Duration::from_secs(2);

/// Starts the tasks on the current runtime. They end when the result is dropped. Names are looked
/// up every `interval`, and after a reload at once, or frequent ones would put that off for ever.
pub fn monitor(upstreams: &Upstreams, interval: Duration, is_reload: bool) -> JoinSet<()> {
    let (mut tasks, mut named, mut all) = (JoinSet::new(), Vec::new(), Vec::new());
    for upstream in upstreams.iter() {
        for backend in &upstream.backends {
            all.push((backend.clone(), upstream.connect));
            named.extend(backend.service.url.has_name().then(|| backend.clone()));
            if !backend.is_resolved() {
                tasks.spawn_local(await_name(backend.clone(), interval));
            }
            if let Some(check) = upstream.settings.health_check.clone() {
                tasks.spawn_local(check_each_address(backend.clone(), check, upstream.connect));
            }
        }
    }
    tasks.spawn_local(follow_names(named, interval, is_reload));
    tasks.spawn_local(recover(all));
    tasks
}

async fn follow_names(backends: Vec<Arc<Backend>>, interval: Duration, mut is_due: bool) {
    loop {
        if !std::mem::take(&mut is_due) {
            sleep(interval).await;
        }
        for backend in backends.iter().filter(|backend| backend.is_resolved()) {
            if let Err(error) = look_up(backend).await {
                let url = &backend.service.url;
                warn(format_args!(
                    "cannot resolve the backend {url}, so it keeps its addresses: {error}"
                ));
            }
        }
    }
}

/// A task of its own, since a look-up that fails may be slow.
async fn await_name(backend: Arc<Backend>, interval: Duration) {
    while look_up(&backend).await.is_err() {
        sleep(interval.min(UNRESOLVED_INTERVAL)).await;
    }
}

async fn look_up(backend: &Backend) -> io::Result<()> {
    let addr = backend.service.url.addr.clone();
    backend.set_addresses(spawn_blocking(move || resolve(&addr)).await??);
    Ok(())
}

async fn check_each_address(backend: Arc<Backend>, check: HealthCheck, options: ConnectOptions) {
    let (mut endpoints, mut tasks) = (backend.endpoints.subscribe(), JoinSet::new());
    let mut known = Vec::new();
    loop {
        let current = endpoints.borrow_and_update().clone();
        for endpoint in current.iter().filter(|it| !known.contains(&it.number)) {
            let (backend, endpoint) = (backend.clone(), endpoint.clone());
            tasks.spawn_local(keep_checking(backend, endpoint, check.clone(), options));
        }
        known = current.iter().map(|endpoint| endpoint.number).collect();
        while tasks.try_join_next().is_some() {}
        // It cannot fail while we hold the backend.
        let _ = endpoints.changed().await;
    }
}

async fn keep_checking(
    backend: Arc<Backend>,
    endpoint: Arc<BackendEndpoint>,
    settings: HealthCheck,
    options: ConnectOptions,
) {
    let connector = (backend.check_connector.as_ref()).unwrap_or(&backend.service.connector);
    while !endpoint.is_withdrawn() {
        let check = check(&endpoint, connector, &settings, &options);
        let result = timeout(options.timeout, check).await;
        let result = result.unwrap_or_else(|_| bail!("no answer in time"));
        endpoint.record_check(result);
        sleep(settings.interval).await;
    }
}

//! Keeps an eye on the backends from the main thread: health checks, and names that move.

use crate::backend::{Backend, resolve};
use crate::registry::Upstreams;
use crate::settings::{ConnectOptions, HealthCheck};
use crate::url::BackendAddr;
use anyhow::{Result, bail};
use manyshake_http::{Method, Piece, Request};
use manyshake_metrics::log_limits::BACKEND_FAILURES;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

/// Between look-ups of a name that has never resolved.
const UNRESOLVED_INTERVAL: Duration = Duration::from_secs(2);

/// Starts the tasks on the current runtime. They end when the result is dropped. Names are looked
/// up every `interval`, and after a reload at once, or frequent ones would put that off for ever.
pub fn monitor(upstreams: &Upstreams, interval: Duration, is_reload: bool) -> JoinSet<()> {
    let (mut tasks, mut all) = (JoinSet::new(), Vec::new());
    for upstream in upstreams.iter() {
        for backend in &upstream.backends {
            all.push(backend.clone());
            if is_unresolved(backend) {
                tasks.spawn_local(await_name(backend.clone(), interval));
            }
            if let Some(check) = upstream.health_check.clone() {
                tasks.spawn_local(keep_checking(backend.clone(), check, upstream.connect));
            }
        }
    }
    tasks.spawn_local(follow_names(all, interval, is_reload));
    tasks
}

async fn follow_names(backends: Vec<Arc<Backend>>, interval: Duration, mut is_due: bool) {
    let is_name = |backend: &&Arc<Backend>| matches!(&backend.url.addr, BackendAddr::Network(authority) if authority.parse::<SocketAddr>().is_err());
    loop {
        if !std::mem::take(&mut is_due) {
            sleep(interval).await;
        }
        let names = backends.iter().filter(is_name);
        for backend in names.filter(|backend| !is_unresolved(backend)) {
            if let Err(error) = look_up(backend).await
                && BACKEND_FAILURES.allows()
            {
                tracing::warn!(
                    "cannot resolve the backend {}, so it keeps its addresses: {error}",
                    backend.url
                );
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

fn is_unresolved(backend: &Backend) -> bool {
    backend.health.is_unresolved.load(Relaxed)
}

async fn look_up(backend: &Backend) -> io::Result<()> {
    let addr = backend.url.addr.clone();
    backend.set_addresses(spawn_blocking(move || resolve(&addr)).await??);
    Ok(())
}

async fn keep_checking(backend: Arc<Backend>, settings: HealthCheck, options: ConnectOptions) {
    let (url, health) = (&backend.url, &backend.health);
    for turn in 0.. {
        let result = timeout(options.timeout, check(&options, &backend, &settings, turn)).await;
        match result.unwrap_or_else(|_| bail!("no answer in time")) {
            Ok(()) if health.pass_check() => tracing::info!("the backend {url} is up again"),
            Err(cause) if health.fail_check() => {
                tracing::warn!("the backend {url} is down: {cause}");
            }
            _ => {}
        }
        sleep(settings.interval).await;
    }
}

async fn check(
    options: &ConnectOptions,
    backend: &Backend,
    settings: &HealthCheck,
    turn: usize,
) -> Result<()> {
    let Some(path) = &settings.path else {
        return Ok(backend.connect(options, turn, false).await.map(drop)?);
    };
    let host = settings.host.as_deref().unwrap_or(backend.url.authority());
    let mut request = Request::new(Method::GET, path.clone(), host.to_owned());
    request.fields.push("User-Agent", "manyshake health check");
    let mut active = backend
        .open(options, turn, backend.may_use_h2(&request, false))
        .await?
        .start(&request)?;
    let origin = active.origin();
    origin.send(Piece::last(""));
    poll_fn(|cx| origin.poll_flush(cx)).await?;
    loop {
        let response = poll_fn(|cx| origin.poll_response(cx, 16 << 10)).await;
        if let Err(error) = &response {
            backend.falls_back(error);
        }
        match response?.status {
            ..200 => {}
            200..400 => return Ok(()),
            status => bail!("its health check got status {status}"),
        }
    }
}

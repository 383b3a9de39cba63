//! Keeps an eye on the backends from the main thread: health checks, and names that move.

use super::Upstream;
use super::endpoint::{Endpoint, resolve};
use crate::config::site::HealthCheck;
use crate::config::target::Place;
use crate::server::Server;
use anyhow::{Result, bail};
use manyshake_http::{Method, Piece, Request};
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

/// Failed checks in a row that take a backend out. One good check brings it back.
const FAILED_CHECKS: u32 = 2;
/// Between look-ups of a name that has never resolved.
const UNRESOLVED_INTERVAL: Duration = Duration::from_secs(2);

/// Starts the tasks on the current runtime. They end when the result is dropped.
pub fn watch(server: &Arc<Server>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn_local(follow_names(server.clone()));
    for endpoint in endpoints(server).filter(|endpoint| is_unresolved(endpoint)) {
        tasks.spawn_local(await_name(server.clone(), endpoint.clone()));
    }
    for upstream in server
        .upstreams
        .iter()
        .filter(|upstream| upstream.health_check.is_some())
    {
        for position in 0..upstream.endpoints.len() {
            tasks.spawn_local(keep_checking(server.clone(), upstream.clone(), position));
        }
    }
    tasks
}

async fn follow_names(server: Arc<Server>) {
    let is_name = |endpoint: &&Arc<Endpoint>| matches!(&endpoint.target.place, Place::Network(authority) if authority.parse::<SocketAddr>().is_err());
    // A reload looks at once, or frequent ones would put it off for ever.
    let mut is_due = server.generation > 0;
    loop {
        if !std::mem::take(&mut is_due) {
            sleep(server.resolve_interval).await;
        }
        let names = endpoints(&server).filter(is_name);
        for endpoint in names.filter(|endpoint| !is_unresolved(endpoint)) {
            if let Err(error) = look_up(endpoint).await
                && crate::log::BACKEND_FAILURES.allows()
            {
                tracing::warn!(
                    "cannot resolve the backend {}, so it keeps its addresses: {error}",
                    endpoint.target
                );
            }
        }
    }
}

/// A task of its own, since a look-up that fails may be slow.
async fn await_name(server: Arc<Server>, endpoint: Arc<Endpoint>) {
    while look_up(&endpoint).await.is_err() {
        sleep(server.resolve_interval.min(UNRESOLVED_INTERVAL)).await;
    }
}

fn endpoints(server: &Server) -> impl Iterator<Item = &Arc<Endpoint>> {
    (server.upstreams.iter()).flat_map(|upstream| &upstream.endpoints)
}

fn is_unresolved(endpoint: &Endpoint) -> bool {
    endpoint.health.is_unresolved.load(Relaxed)
}

async fn look_up(endpoint: &Endpoint) -> io::Result<()> {
    let place = endpoint.target.place.clone();
    endpoint.set_addresses(spawn_blocking(move || resolve(&place)).await??);
    Ok(())
}

async fn keep_checking(server: Arc<Server>, upstream: Arc<Upstream>, position: usize) {
    let (Some(settings), endpoint) = (&upstream.health_check, &upstream.endpoints[position]) else {
        return;
    };
    let (target, failures) = (&endpoint.target, &endpoint.health.failed_checks);
    for turn in 0.. {
        let result = timeout(
            server.timeouts.connect.0,
            check(&server, endpoint, settings, turn),
        )
        .await;
        match result.unwrap_or_else(|_| bail!("no answer in time")) {
            Ok(()) => {
                failures.store(0, Relaxed);
                if endpoint.health.fails_checks.swap(false, Relaxed) {
                    endpoint.health.succeed();
                    tracing::info!("the backend {target} is up again");
                }
            }
            Err(cause) => {
                let in_a_row = FAILED_CHECKS.min(failures.load(Relaxed) + 1);
                failures.store(in_a_row, Relaxed);
                if in_a_row == FAILED_CHECKS && !endpoint.health.fails_checks.swap(true, Relaxed) {
                    tracing::warn!("the backend {target} is down: {cause}");
                }
            }
        }
        sleep(settings.interval.0).await;
    }
}

async fn check(
    server: &Server,
    endpoint: &Endpoint,
    settings: &HealthCheck,
    turn: usize,
) -> Result<()> {
    let Some(path) = &settings.path else {
        return Ok(endpoint
            .connect(&server.timeouts, turn, false)
            .await
            .map(drop)?);
    };
    let host = settings
        .host
        .as_ref()
        .map_or(endpoint.target.authority().into(), |host| {
            host.0.to_string()
        });
    let mut request = Request::new(Method::GET, path.0.clone(), host);
    request.fields.push("User-Agent", "manyshake health check");
    let mut exchange = endpoint
        .link(server, turn, endpoint.may_use_h2(&request, false))
        .await?
        .start(&request)?;
    let origin = exchange.origin();
    origin.send(Piece::last(""));
    poll_fn(|cx| origin.poll_flush(cx)).await?;
    loop {
        let response = poll_fn(|cx| origin.poll_response(cx, 16 << 10)).await;
        if let Err(error) = &response {
            endpoint.falls_back(error);
        }
        match response?.status {
            ..200 => {}
            200..400 => return Ok(()),
            status => bail!("its health check got status {status}"),
        }
    }
}

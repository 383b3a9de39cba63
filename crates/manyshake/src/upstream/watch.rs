//! Keeps an eye on the backends from the main thread: health checks, and names that move.

use super::Upstream;
use super::endpoint::{Endpoint, resolve};
use crate::config::site::HealthCheck;
use crate::config::target::Place;
use crate::server::Server;
use anyhow::{Result, bail};
use manyshake_http::{Method, Piece, Request};
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

/// Failed checks in a row that take a backend out. One good check brings it back.
const FAILED_CHECKS: u32 = 2;

/// Starts the tasks on the current runtime. They end when the result is dropped.
pub fn watch(server: &Arc<Server>) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    tasks.spawn_local(follow_names(server.clone()));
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
        for endpoint in server
            .upstreams
            .iter()
            .flat_map(|upstream| &upstream.endpoints)
            .filter(is_name)
        {
            let place = endpoint.target.place.clone();
            match spawn_blocking(move || resolve(&place))
                .await
                .map_err(Into::into)
                .flatten()
            {
                Ok(addresses) => endpoint.set_addresses(addresses),
                Err(error) if crate::log::BACKEND_FAILURES.allows() => {
                    tracing::warn!(
                        "cannot resolve the backend {}, so it keeps its addresses: {error}",
                        endpoint.target
                    );
                }
                Err(_) => {}
            }
        }
    }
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
        .link(server, turn, &request)
        .await?
        .start(&request)?;
    let origin = exchange.origin();
    origin.send(Piece::last(""));
    poll_fn(|cx| origin.poll_flush(cx)).await?;
    loop {
        match poll_fn(|cx| origin.poll_response(cx, 16 << 10))
            .await?
            .status
        {
            ..200 => {}
            200..400 => return Ok(()),
            status => bail!("its health check got status {status}"),
        }
    }
}

//! Probes the addresses that are down for their failures, so that no client has to find out whether
//! they are back.

use crate::backend::Backend;
use crate::check::{probe, probe_server};
use crate::endpoint::BackendEndpoint;
use crate::settings::{CheckKind, ConnectOptions};
use crate::url::Scheme;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Between looks for addresses to probe, and between the probes of one.
const INTERVAL: Duration = Duration::from_secs(1);
/// A probe that has had no answer for this long makes way for a new one.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Never ends.
pub(crate) async fn recover(backends: Vec<(Arc<Backend>, ConnectOptions)>) {
    let (mut tasks, mut probed) = (JoinSet::new(), HashSet::new());
    loop {
        while let Some(Ok(number)) = tasks.try_join_next() {
            probed.remove(&number);
        }
        // So that one which answers is back the moment that its time aside is over.
        let soon = Instant::now() + INTERVAL;
        for (backend, options) in &backends {
            for endpoint in backend.endpoints.borrow().iter() {
                if endpoint.health.awaits_probe(soon) && probed.insert(endpoint.number) {
                    tasks.spawn_local(probe_until_up(endpoint.clone(), *options));
                }
            }
        }
        sleep(INTERVAL).await;
    }
}

/// What is asked, in turn.
#[derive(Clone, Copy, PartialEq)]
enum Probe {
    OwnHost,
    /// Some applications never answer `GET /`.
    Server,
    /// Some servers drop a request for a host that they do not know.
    SiteName,
}

/// Returns the number of `endpoint`.
async fn probe_until_up(endpoint: Arc<BackendEndpoint>, options: ConnectOptions) -> usize {
    let service = &endpoint.service;
    let has_path =
        matches!(&service.health_check, Some(it) if matches!(it.kind, CheckKind::Http(_)));
    let is_http = !matches!(service.connector.scheme, Scheme::Tcp | Scheme::FastCgi);
    for kind in [Probe::OwnHost, Probe::Server, Probe::SiteName]
        .into_iter()
        .cycle()
    {
        if !endpoint.health.is_failing() || endpoint.is_withdrawn() {
            break;
        }
        let host = service.site_name.get().filter(|_| kind == Probe::SiteName);
        let answer = match kind {
            // A server may answer for itself while its application hangs.
            Probe::Server if !is_http || has_path || endpoint.has_hung() => continue,
            Probe::Server => timeout(PROBE_TIMEOUT, probe_server(&endpoint, &options)).await,
            _ => {
                let probe = probe(&endpoint, &options, host.map(String::as_str));
                timeout(PROBE_TIMEOUT, probe).await
            }
        };
        match answer {
            Ok(Ok(true)) => endpoint.recover(),
            _ => sleep(INTERVAL).await,
        }
    }
    endpoint.number
}

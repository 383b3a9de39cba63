//! Probes the addresses that are down for their failures, so that no client has to find out whether
//! they are back.

use crate::backend::Backend;
use crate::check::probe;
use crate::endpoint::BackendEndpoint;
use crate::settings::ConnectOptions;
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

/// Returns the number of `endpoint`.
async fn probe_until_up(endpoint: Arc<BackendEndpoint>, options: ConnectOptions) -> usize {
    let mut asks_for_site = false;
    while endpoint.health.is_failing() && !endpoint.is_withdrawn() {
        // Some servers drop a request for a host that they do not know.
        let host = endpoint.service.site_name.get().filter(|_| asks_for_site);
        let probe = probe(&endpoint, &options, host.map(String::as_str));
        match timeout(PROBE_TIMEOUT, probe).await {
            Ok(Ok(true)) => endpoint.recover(),
            _ => sleep(INTERVAL).await,
        }
        asks_for_site = !asks_for_site;
    }
    endpoint.number
}

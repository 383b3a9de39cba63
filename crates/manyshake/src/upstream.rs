//! A group of backends, and the choice among them.

mod balance;
mod endpoint;
mod groups;
mod health;
mod link;
mod logins;
mod pool;
mod stream;
mod tls;
mod watch;

pub use groups::Upstreams;
pub use link::Needs;
pub use logins::{Logins, is_challenge, is_credentials};
pub use pool::{Busy, Pools};
pub use watch::watch;

use crate::config::site::HealthCheck;
use crate::config::target::Scheme;
use crate::config::values::Balance;
use crate::worker::Worker;
use endpoint::Endpoint;
use manyshake_os::stream::Stream;
use pool::Pool;
use std::fmt::{self, Display};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub struct Upstream {
    endpoints: Vec<Arc<Endpoint>>,
    balance: Balance,
    health_check: Option<HealthCheck>,
}

impl Upstream {
    pub fn is_http(&self) -> bool {
        self.endpoints
            .iter()
            .all(|endpoint| endpoint.target.scheme != Scheme::Tcp)
    }

    /// Connects to the backend whose turn it is, or else to the next that answers.
    pub async fn connect(&self, worker: &Worker, writes_at_once: bool) -> Option<(Stream, Busy)> {
        let timeouts = worker.server().timeouts;
        for (endpoint, pool) in self.candidates(worker) {
            let (busy, turn) = (pool.occupy(), pool.next_turn());
            match endpoint.connect(&timeouts, turn, writes_at_once).await {
                Ok(stream) => {
                    endpoint.report_success();
                    return Some((stream, busy));
                }
                Err(error) => endpoint.report_unreachable(&error),
            }
        }
        None
    }

    /// Each backend once, with this worker's pool for it. The next is chosen only when asked for.
    fn candidates(&self, worker: &Worker) -> impl Iterator<Item = (&Arc<Endpoint>, Rc<Pool>)> {
        let (mut tried, mut latest) = (Vec::new(), None);
        std::iter::from_fn(move || {
            if let Some(number) = latest {
                tried.push(number);
            }
            let endpoint = self.choose(worker, &tried)?;
            latest = Some(endpoint.number);
            Some((endpoint, worker.pools.of(endpoint)))
        })
    }

    /// Those that are down come last, and are tried all the same: to refuse would help nobody.
    fn choose(&self, worker: &Worker, tried: &[usize]) -> Option<&Arc<Endpoint>> {
        let untried = self
            .endpoints
            .iter()
            .filter(|endpoint| !tried.contains(&endpoint.number));
        if self.endpoints.len() == 1 {
            return untried.clone().next();
        }
        let now = Instant::now();
        let pick = |wants_up| {
            let candidates = untried
                .clone()
                .filter(|endpoint| endpoint.health.is_up(now) == wants_up);
            let candidates = candidates.map(|endpoint| {
                (
                    endpoint,
                    endpoint.weight,
                    worker.pools.of(endpoint).load.clone(),
                )
            });
            balance::choose(self.balance, candidates)
        };
        pick(true).or_else(|| pick(false))
    }
}

impl Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets: Vec<_> = self
            .endpoints
            .iter()
            .map(|endpoint| endpoint.target.to_string())
            .collect();
        f.write_str(&targets.join(", "))
    }
}

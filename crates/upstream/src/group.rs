//! A group of backends, and the choice among them.

use crate::backend::Backend;
use crate::balance;
use crate::pool::{InFlight, Pool, Pools};
use crate::settings::{Balance, ConnectOptions, HealthCheck};
use crate::url::Scheme;
use manyshake_os::stream::Stream;
use std::fmt::{self, Display};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

/// The backends of one `to`.
pub struct Upstream {
    pub(crate) backends: Vec<Arc<Backend>>,
    pub(crate) balance: Balance,
    pub(crate) health_check: Option<HealthCheck>,
    pub(crate) connect: ConnectOptions,
}

impl Upstream {
    /// Whether it takes requests, rather than bytes.
    pub fn is_http(&self) -> bool {
        self.backends
            .iter()
            .all(|backend| backend.url.scheme != Scheme::Tcp)
    }

    /// Connects to the backend whose turn it is, or else to the next that answers.
    pub async fn connect(&self, pools: &Pools, writes_at_once: bool) -> Option<(Stream, InFlight)> {
        for (backend, pool) in self.candidates(pools) {
            let (in_flight, turn) = (pool.occupy(), pool.next_turn());
            match backend.connect(&self.connect, turn, writes_at_once).await {
                Ok(stream) => {
                    backend.report_success();
                    return Some((stream, in_flight));
                }
                Err(error) => backend.report_unreachable(&error),
            }
        }
        None
    }

    /// Each backend once, with this worker's pool for it. The next is chosen only when asked for.
    pub(crate) fn candidates(
        &self,
        pools: &Pools,
    ) -> impl Iterator<Item = (&Arc<Backend>, Rc<Pool>)> {
        let (mut tried, mut latest) = (Vec::new(), None);
        std::iter::from_fn(move || {
            if let Some(number) = latest {
                tried.push(number);
            }
            let backend = self.choose(pools, &tried)?;
            latest = Some(backend.number);
            Some((backend, pools.of(backend)))
        })
    }

    /// Those that are down come last, and are tried all the same: to refuse would help nobody.
    fn choose(&self, pools: &Pools, tried: &[usize]) -> Option<&Arc<Backend>> {
        let untried = self
            .backends
            .iter()
            .filter(|backend| !tried.contains(&backend.number));
        if self.backends.len() == 1 {
            return untried.clone().next();
        }
        let now = Instant::now();
        let pick = |wants_up| {
            let candidates = untried
                .clone()
                .filter(|backend| backend.health.is_up(now) == wants_up);
            let candidates =
                candidates.map(|backend| (backend, backend.weight, pools.of(backend).load.clone()));
            balance::choose(self.balance, candidates)
        };
        pick(true).or_else(|| pick(false))
    }
}

impl Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets: Vec<_> = self
            .backends
            .iter()
            .map(|backend| backend.url.to_string())
            .collect();
        f.write_str(&targets.join(", "))
    }
}

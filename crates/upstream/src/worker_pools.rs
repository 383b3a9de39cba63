//! All that one worker keeps of its backends.

use crate::balancer::Balancer;
use crate::endpoint::BackendEndpoint;
use crate::group::Upstream;
use crate::pool::Pool;
use crate::private::PrivatePools;
use crate::settings::UpstreamSettings;
use manyshake_metrics::WorkerId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// One worker's connections, and its counts for balancing.
#[derive(Default)]
pub struct Pools {
    worker: WorkerId,
    /// By the number of the address. They outlive a reload.
    pools: RefCell<BTreeMap<usize, Rc<Pool>>>,
    /// By the address of the group's settings, which cannot be used again while this holds them.
    balancers: RefCell<BTreeMap<usize, GroupEntry>>,
    pub(crate) private: PrivatePools,
}

struct GroupEntry(Weak<UpstreamSettings>, Rc<Balancer>);

impl Pools {
    /// None yet.
    pub fn new(worker: WorkerId) -> Self {
        Self {
            worker,
            ..Self::default()
        }
    }

    pub(crate) fn balancer(&self, upstream: &Upstream) -> Rc<Balancer> {
        let key = Arc::as_ptr(&upstream.settings).addr();
        let balancers = &mut *self.balancers.borrow_mut();
        if let Some(entry) = balancers.get(&key).filter(|entry| entry.1.is_current()) {
            return entry.1.clone();
        }
        let balancer = Rc::new(Balancer::new(upstream, |endpoint| self.pool(endpoint)));
        let settings = Arc::downgrade(&upstream.settings);
        balancers.insert(key, GroupEntry(settings, balancer.clone()));
        balancer
    }

    fn pool(&self, endpoint: &Arc<BackendEndpoint>) -> Rc<Pool> {
        let (pools, new) = (&mut *self.pools.borrow_mut(), || {
            Pool::new(endpoint, self.worker).into()
        });
        pools.entry(endpoint.number).or_insert_with(new).clone()
    }

    /// Closes the connections that have ended, have been idle for `limit`, or go to an address
    /// that is down or gone.
    pub fn sweep(&self, now: Instant, limit: Duration) {
        self.private.sweep(now, limit);
        (self.balancers.borrow_mut()).retain(|_, entry| entry.0.strong_count() > 0);
        self.pools.borrow_mut().retain(|_, pool| {
            let is_withdrawn = pool.endpoint.is_withdrawn();
            pool.sweep(now, if is_withdrawn { Duration::ZERO } else { limit });
            !is_withdrawn
        });
    }
}

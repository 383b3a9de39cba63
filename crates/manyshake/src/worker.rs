//! What a worker's connections share: the contexts of the lower crates, and the snapshot in force.

use crate::snapshot::Snapshot;
use manyshake_batch::Queue;
use manyshake_metrics::Metrics;
use manyshake_net::{ConnectionLimits, Context, ListenerId, Settings};
use manyshake_tls::Sites;
use manyshake_tls::quic::HasSites;
use manyshake_upstream::Pools;
use manyshake_web::HttpServer;
use std::cell::{Ref, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

pub struct Worker {
    context: Rc<Context>,
    snapshot: RefCell<Arc<Snapshot>>,
    sites: RefCell<Vec<Arc<CountedSites>>>,
    pub queue: Rc<Queue>,
    pub pools: Rc<Pools>,
    pub http: HttpServer,
}

impl Worker {
    /// On the worker's own thread, whose signing queue this installs.
    pub fn new(
        snapshot: Arc<Snapshot>,
        metrics: Arc<Metrics>,
        limits: Arc<ConnectionLimits>,
    ) -> Self {
        let context = Rc::new(Context::with_limits(metrics, settings(&snapshot), limits));
        let counters = context.metrics.signing.clone();
        let pools = Rc::new(Pools::new(context.metrics.worker));
        Self {
            queue: Queue::install(&snapshot.plan, counters, context.concurrency_probe()),
            http: HttpServer::new(context.clone(), pools.clone(), snapshot.http.clone()),
            pools,
            sites: CountedSites::of_each_listener(&snapshot, &context).into(),
            snapshot: snapshot.into(),
            context,
        }
    }

    /// The configuration in force, which must be given back before anything is awaited.
    pub fn snapshot(&self) -> Ref<'_, Arc<Snapshot>> {
        self.snapshot.borrow()
    }

    /// What a hello to `listener` is opened with, on TCP and QUIC.
    pub fn sites(&self, listener: ListenerId) -> Ref<'_, Arc<CountedSites>> {
        Ref::map(self.sites.borrow(), |all| &all[listener.index()])
    }

    /// Puts `snapshot` in force.
    pub fn reload(&self, snapshot: Arc<Snapshot>) {
        self.queue.forget_keys();
        self.queue.set_limit(snapshot.capacity.signatures);
        (self.context).reload(settings(&snapshot), snapshot.log.as_ref());
        self.sites
            .replace(CountedSites::of_each_listener(&snapshot, self));
        self.http.reload(snapshot.http.clone());
        self.snapshot.replace(snapshot);
    }
}

impl Deref for Worker {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

fn settings(snapshot: &Snapshot) -> Settings {
    Settings {
        generation: snapshot.generation,
        is_observed: snapshot.is_observed,
        idle_time: snapshot.timeouts.idle.0,
        handshake_time: snapshot.timeouts.handshake.0,
        first_request_time: snapshot.timeouts.first_request.0,
        send_time: snapshot.timeouts.send(),
        has_several_sites: snapshot.services.len() > 1,
        workers: snapshot.capacity.workers,
        max_memory: snapshot.capacity.memory,
        max_connections: snapshot.capacity.connections,
        max_handshakes: snapshot.capacity.handshakes,
        max_requests: snapshot.capacity.requests,
    }
}

/// The sites of one listener, whose ECH outcomes go to one worker's counters.
pub struct CountedSites(Arc<Sites>, Arc<Metrics>);

impl CountedSites {
    fn of_each_listener(snapshot: &Snapshot, context: &Context) -> Vec<Arc<Self>> {
        let sites = snapshot.http.listeners.iter().map(|it| it.sites.clone());
        sites
            .map(|sites| Arc::new(Self(sites, context.metrics.clone())))
            .collect()
    }
}

impl HasSites for CountedSites {
    fn sites(&self) -> &Sites {
        &self.0
    }

    fn note_ech(&self, is_accepted: bool) {
        self.1.count_ech(is_accepted);
    }
}

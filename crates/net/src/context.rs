//! What the connections of one worker share.

mod coalescer;
mod connections;
mod handshake_gate;
mod handshakes;
mod housekeeping;
mod limits;
mod reloads;
mod requests;
mod table;
mod timers;

pub use coalescer::Coalescer;
pub use connections::{Admission, ConnectionGuard};
pub use handshakes::HandshakePermit;
pub use limits::{ConnectionLimits, Heap};
pub use reloads::ReloadWatch;
pub use requests::RequestPermit;
pub use table::Stage;
pub use timers::Timers;

use crate::log_writer::{AccessLog, LogWriter};
use connections::Connections;
use handshake_gate::HandshakeGate;
use handshakes::Handshakes;
use manyshake_budget::Owner;
use manyshake_http::Cause;
use manyshake_metrics::{Event, Incident, Metrics, log_limits};
use manyshake_tls::HandshakeCause;
use requests::Requests;
use slab::Slab;
use std::cell::{Cell, RefCell, RefMut};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

/// The buffer that all of a worker's connections read into: 16 full records and their framing.
/// Each send may have to wake the receiver, so half of this costs a download a quarter more CPU
/// time. Twice as much no longer stays in the cache.
pub const BUFFER_LEN: usize = 16 * ((16 << 10) + 32);

/// The sockets of all workers may hold this part of the memory unnoticed.
const UNAUDITED_PART: usize = 16;

/// Where a worker is in its life.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    /// It takes connections.
    #[default]
    Serving,
    /// The sockets close, and the open connections are finished.
    Draining,
    /// Likewise, but a new process serves the sockets.
    HandedOver,
    /// The open connections are cut off.
    Stopping,
}

/// What this crate needs of the configuration.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Counts the loads.
    pub generation: u32,
    /// Whether the access log or the admin port wants to know of requests and their times.
    pub is_observed: bool,
    /// `timeouts.idle`.
    pub idle_time: Duration,
    /// `timeouts.handshake`.
    pub handshake_time: Duration,
    /// `timeouts.first_request`.
    pub first_request_time: Duration,
    /// `timeouts.send`.
    pub send_time: Duration,
    /// Whether a connection may have to give way to one for another site.
    pub has_several_sites: bool,
    /// How many share the limits of the whole process.
    pub workers: usize,
    /// In bytes, for the whole process.
    pub max_memory: usize,
    /// For the whole process.
    pub max_connections: usize,
    /// For each worker.
    pub max_handshakes: usize,
    /// For each worker.
    pub max_requests: usize,
}

/// No limits.
impl Default for Settings {
    fn default() -> Self {
        Self {
            generation: 0,
            is_observed: false,
            idle_time: Duration::from_secs(u32::MAX.into()),
            handshake_time: Duration::from_secs(u32::MAX.into()),
            first_request_time: Duration::from_secs(u32::MAX.into()),
            send_time: Duration::from_secs(u32::MAX.into()),
            has_several_sites: false,
            workers: 1,
            max_memory: usize::MAX,
            max_connections: usize::MAX,
            max_handshakes: usize::MAX,
            max_requests: usize::MAX,
        }
    }
}

/// One worker's buffer, counters, limits and log.
pub struct Context {
    /// Its counters.
    pub metrics: Arc<Metrics>,
    /// Its spare timers.
    pub timers: Timers,
    /// Has it take events in batches under load.
    pub coalescer: Coalescer,
    settings: Cell<Settings>,
    phase: Cell<Phase>,
    limits: Arc<ConnectionLimits>,
    connections: Connections,
    /// What this worker has added to the sum of that name.
    socket_bytes: Cell<usize>,
    /// It asks what its sockets hold whenever that can have grown by this much.
    audit_bytes: Cell<usize>,
    /// It runs on without memory until the next sweep, since waiting did not help.
    is_overdrawn: Cell<bool>,
    handshakes: Rc<Handshakes>,
    handshake_gate: HandshakeGate,
    requests: RefCell<Requests>,
    log_writer: RefCell<Option<Rc<LogWriter>>>,
    /// The waker of each [`ReloadWatch`].
    reload_watches: RefCell<Slab<Waker>>,
    buffer: RefCell<Box<[u8]>>,
    was_busy: Cell<bool>,
    /// The work of a connection that was evicted is being dropped.
    is_evicting: Cell<bool>,
}

impl Context {
    /// For a worker that shares its limits with no other.
    pub fn new(metrics: Arc<Metrics>, settings: Settings) -> Self {
        Self::with_limits(metrics, settings, Arc::default())
    }

    /// For one of the workers that share `limits`, on its own thread.
    pub fn with_limits(
        metrics: Arc<Metrics>,
        settings: Settings,
        limits: Arc<ConnectionLimits>,
    ) -> Self {
        let connections = Connections::default();
        table::lock(&limits.tables).push(connections.table.clone());
        limits.budget.install();
        Self {
            metrics,
            timers: Timers::default(),
            coalescer: Coalescer::default(),
            settings: Cell::new(settings),
            phase: Cell::default(),
            limits,
            connections,
            socket_bytes: Cell::new(0),
            audit_bytes: Cell::new(usize::MAX),
            is_overdrawn: Cell::new(false),
            handshakes: Rc::default(),
            handshake_gate: HandshakeGate::default(),
            requests: RefCell::default(),
            log_writer: RefCell::default(),
            reload_watches: RefCell::default(),
            buffer: RefCell::new(vec![0; BUFFER_LEN].into()),
            was_busy: Cell::new(false),
            is_evicting: Cell::new(false),
        }
    }

    /// Puts a configuration in force, and wakes each [`ReloadWatch`] and each request.
    pub fn reload(&self, settings: Settings, log: Option<&Arc<AccessLog>>) {
        // The old one's lines go first.
        self.log_writer.replace(None).inspect(|old| old.flush());
        self.log_writer.replace(log.map(LogWriter::start));
        self.settings.set(settings);
        self.limits.budget.set_limit(settings.max_memory);
        self.audit_bytes
            .set(settings.max_memory / UNAUDITED_PART / settings.workers);
        wake_all(&self.reload_watches);
        self.requests.borrow().wake_all();
    }

    /// Those in force.
    #[inline]
    pub fn settings(&self) -> Settings {
        self.settings.get()
    }

    /// The current one.
    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// If that is a change, it wakes every connection.
    pub fn set_phase(&self, phase: Phase) {
        if self.phase.replace(phase) != phase {
            wake_all(&self.connections.tasks);
        }
    }

    /// The worker's buffer, which must be given back before anything is awaited.
    pub fn buffer(&self) -> RefMut<'_, Box<[u8]>> {
        // Whatever a connection does starts with a read, so this is the place to notice work.
        self.note_work();
        self.buffer.borrow_mut()
    }

    /// What to write lines of the access log with, if that is on.
    pub fn log_writer(&self) -> Option<Rc<LogWriter>> {
        self.log_writer.borrow().clone()
    }

    /// For work that is dropped before its end: why, unless that is its client's doing.
    pub fn interruption(&self) -> Option<Cause> {
        if std::thread::panicking() {
            Some(Cause::Internal)
        } else if self.phase() == Phase::Stopping {
            Some(Cause::Shutdown)
        } else {
            self.is_evicting.get().then_some(Cause::Evicted)
        }
    }

    /// Reads the clock only if someone will want the time.
    pub fn now_if_observed(&self) -> Option<Instant> {
        self.settings().is_observed.then(Instant::now)
    }

    /// Says that the worker is not idle, so that it neither signs a short batch nor naps.
    pub fn note_work(&self) {
        self.was_busy.set(true);
        self.coalescer.note_work();
    }

    /// For the signing queue: whether there has been work since it last asked.
    pub fn take_busy(&self) -> bool {
        // The queue asks only while it has jobs, which a nap would hold up.
        self.coalescer.note_work();
        self.was_busy.take()
    }

    /// `None` if `limits.handshakes` allows no more.
    pub fn begin_handshake(&self, client: Owner) -> Option<HandshakePermit> {
        self.handshakes
            .begin(self.settings().max_handshakes, client)
    }

    /// For the signing queue: tells whether more than one handshake is in flight.
    pub fn concurrency_probe(&self) -> impl Fn() -> bool + use<> {
        let handshakes = self.handshakes.clone();
        move || handshakes.in_flight() > 1
    }

    /// A client has sent a flight of its handshake.
    pub fn note_flight(&self) {
        self.coalescer.note_flight(self.handshakes.in_flight());
        self.note_work();
    }

    /// Runs `work` for handshakes. In a crowd of those, each of its steps lets the requests on open
    /// connections go first.
    pub fn behind_requests<T>(
        &self,
        work: Pin<&mut impl Future<Output = T>>,
    ) -> impl Future<Output = T> {
        let gate = &self.handshake_gate;
        gate.queued(
            || self.coalescer.has_handshake_burst() && gate.is_wanted(),
            work,
        )
    }

    /// Gives turns to the work that is [behind requests](Self::behind_requests), for ever.
    pub async fn run_handshake_gate(&self) {
        self.handshake_gate.run(|| self.coalescer.note_work()).await;
    }

    /// Whether half of `limits.handshakes` are in flight.
    pub fn has_many_handshakes(&self) -> bool {
        2 * self.handshakes.in_flight() >= self.settings().max_handshakes
    }

    fn report_shed(&self, event: Event, count: usize, name: &str) {
        self.metrics.add(event, count as u64);
        if log_limits::OVERLOADS.allows() {
            tracing::warn!(
                "overloaded: the idle, and whoever holds most, give way at `limits.{name}`"
            );
        }
    }

    /// Counts a client that was turned away at the limit called `name`.
    pub fn report_overload(&self, event: Event, name: &str) {
        self.metrics.count(event);
        warn_of_overload(name);
    }

    /// Counts a connection that was turned away at `limits.connections`.
    pub fn refuse_connection(&self) {
        (self.metrics).count_failed_handshake(HandshakeCause::TooManyConnections, Incident::now);
        self.report_overload(Event::TooManyConnections, "connections");
    }
}

pub(crate) fn warn_of_overload(limit: &str) {
    if log_limits::OVERLOADS.allows() {
        tracing::warn!("overloaded: clients are turned away at `limits.{limit}`");
    }
}

fn wake_all(tasks: &RefCell<Slab<Waker>>) {
    (tasks.borrow().iter()).for_each(|(_, task)| task.wake_by_ref());
}

//! One worker: a thread with its own runtime, listening sockets and signing queue.

mod accept;
mod handshakes;
mod pace;
mod reloads;
mod timers;

pub use handshakes::Place;
pub use reloads::ReloadWatch;

use crate::access::Pen;
use crate::listeners::Role;
use crate::metrics::{Event, Metrics};
use crate::quic;
use crate::server::Server;
use crate::upstream::Pools;
use crate::web::routes::Held;
use accept::Acceptors;
use handshakes::Handshakes;
use manyshake_batch::Queue;
use manyshake_os::listen::{Bound, DEFERRAL};
use pace::Pace;
use slab::Slab;
use std::cell::{Cell, Ref, RefCell, RefMut};
use std::future::poll_fn;
use std::io;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use timers::Timers;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::sleep;

/// The buffer that all of a worker's connections read into: eight full records and their framing.
pub const BUFFER_LEN: usize = 8 * ((16 << 10) + 32);
/// How often a worker that winds down looks whether its last connection has closed.
const DRAIN_CHECKS: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Serving,
    /// The sockets close, and the open connections are finished.
    Draining,
    /// Likewise, but a new process serves the sockets.
    HandedOver,
    Stopping,
}

/// What the supervisor wants of a worker from now on.
pub struct Order {
    pub server: Arc<Server>,
    pub sockets: Vec<(Role, Bound)>,
    pub phase: Phase,
    /// Dropped once the order is in force.
    pub _receipt: mpsc::Sender<()>,
}

/// What a worker's thread starts with.
pub struct Setup {
    pub server: Arc<Server>,
    pub metrics: Arc<Metrics>,
    pub room: Arc<Room>,
    pub orders: mpsc::UnboundedReceiver<Order>,
    pub quic: manyshake_quic::Place,
}

/// What all workers' connections draw on.
pub struct Room {
    /// A permit for each TCP connection that there are descriptors for.
    pub descriptors: Arc<Semaphore>,
    pub connections: AtomicUsize,
}

/// What a worker's connections share.
pub struct Worker {
    server: RefCell<Arc<Server>>,
    pub metrics: Arc<Metrics>,
    pub pools: Pools,
    pub queue: Rc<Queue>,
    pub routes: Held,
    pub timers: Timers,
    room: Arc<Room>,
    handshakes: Rc<Handshakes>,
    /// Each request under way holds a clone.
    requests: Rc<()>,
    pen: RefCell<Option<Rc<Pen>>>,
    phase: Cell<Phase>,
    /// The task of each open connection.
    enrolled: RefCell<Slab<Waker>>,
    /// The waker of each [`ReloadWatch`].
    reload_watches: RefCell<Slab<Waker>>,
    buffer: RefCell<Box<[u8]>>,
    was_busy: Cell<bool>,
    pub pace: Pace,
    /// When a listener was last found to defer its accepts.
    deferred_at: Cell<Option<Instant>>,
}

impl Worker {
    /// The configuration in force, which must be given back before anything is awaited.
    pub fn server(&self) -> Ref<'_, Arc<Server>> {
        self.server.borrow()
    }

    /// The worker's buffer, which must be given back before anything is awaited.
    pub fn buffer(&self) -> RefMut<'_, Box<[u8]>> {
        // Whatever a connection does starts with a read, so this is the place to notice work.
        self.note_work();
        self.buffer.borrow_mut()
    }

    /// What to write lines of the access log with, if that is on.
    pub fn pen(&self) -> Option<Rc<Pen>> {
        self.pen.borrow().clone()
    }

    /// Reads the clock only if someone will want the time.
    pub fn now_if_observed(&self) -> Option<Instant> {
        self.server().is_observed.then(Instant::now)
    }

    /// Says that the worker is not idle, so that it neither signs a short batch nor naps.
    pub fn note_work(&self) {
        self.was_busy.set(true);
        self.pace.note_work();
    }

    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// Whether `limits.connections` allows one more. If not, that is counted.
    pub fn admits_connection(&self) -> bool {
        let has_room = self.room.connections.load(Relaxed) < self.server().capacity.connections;
        if !has_room {
            self.report_overload(Event::TooManyConnections, "connections");
        }
        has_room
    }

    /// `None` if `limits.handshakes` allows no more.
    pub fn begin_handshake(&self) -> Option<Place> {
        self.handshakes.begin(self.server().capacity.handshakes)
    }

    /// What is left of `timeouts.handshake` for a TCP connection that has just been accepted.
    pub fn handshake_time(&self) -> Duration {
        let may_have_waited = |at: &Instant| at.elapsed() < 2 * DEFERRAL;
        let hidden = self
            .deferred_at
            .get()
            .filter(may_have_waited)
            .map(|_| DEFERRAL);
        (self.server().timeouts.handshake.0).saturating_sub(hidden.unwrap_or_default())
    }

    /// A client has sent a flight of its handshake.
    pub fn note_flight(&self) {
        self.pace.note_flight(self.handshakes.in_flight());
        self.note_work();
    }

    /// Whether half of `limits.handshakes` are in flight.
    pub fn has_many_handshakes(&self) -> bool {
        2 * self.handshakes.in_flight() >= self.server().capacity.handshakes
    }

    /// Counts a request as under way for as long as the result is held. `None`, which is counted
    /// too, if `limits.requests` allows no more.
    pub fn begin_request(&self) -> Option<Rc<()>> {
        let at_once = Rc::strong_count(&self.requests);
        if at_once > self.server().capacity.requests {
            self.report_overload(Event::TooManyRequests, "requests");
            return None;
        }
        self.pace.note_request(at_once);
        Some(self.requests.clone())
    }

    /// Counts a client that was turned away at the limit called `name`.
    pub fn report_overload(&self, event: Event, name: &str) {
        self.metrics.count(event);
        if crate::log::OVERLOADS.allows() {
            tracing::warn!("overloaded: clients are turned away at `limits.{name}`");
        }
    }

    /// Counts a connection as open for as long as the result is held.
    pub fn enrol(self: &Rc<Self>) -> Enrolment {
        self.note_work();
        self.metrics.count(Event::Accepted);
        self.room.connections.fetch_add(1, Relaxed);
        let key = self.enrolled.borrow_mut().insert(Waker::noop().clone());
        let worker = self.clone();
        Enrolment { worker, key }
    }

    async fn obey(
        self: &Rc<Self>,
        order: Order,
        acceptors: &mut Acceptors,
        quic: &mut quic::Sockets,
    ) -> io::Result<()> {
        self.queue.forget_keys();
        self.queue.set_limit(order.server.capacity.signatures);
        // The old one's lines go first.
        self.pen.replace(None).inspect(|old| old.flush());
        self.pen.replace(order.server.log.as_ref().map(Pen::start));
        self.server.replace(order.server);
        self.routes.clear();
        self.announce_reload();
        let has_turned = self.phase.replace(order.phase) != order.phase;
        let (udp, tcp): (Vec<_>, _) = order
            .sockets
            .into_iter()
            .partition(|(role, _)| *role == Role::Quic);
        quic.rearrange(self, udp.into_iter().map(|(_, socket)| socket).collect())?;
        acceptors.rearrange(self, tcp).await?;
        if has_turned {
            let enrolled = self.enrolled.borrow();
            enrolled.iter().for_each(|(_, task)| task.wake_by_ref());
        }
        Ok(())
    }

    fn has_finished(&self) -> bool {
        match self.phase() {
            Phase::Serving => false,
            Phase::Draining | Phase::HandedOver => self.enrolled.borrow().is_empty(),
            Phase::Stopping => true,
        }
    }
}

/// An open connection's hold on its worker, however its task ends.
pub struct Enrolment {
    worker: Rc<Worker>,
    key: usize,
}

impl Enrolment {
    /// Has the current task woken whenever the worker's phase changes. It returns at once.
    pub async fn follow_phase(&self) {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.worker.enrolled.borrow_mut()[self.key] = task;
    }
}

impl Deref for Enrolment {
    type Target = Rc<Worker>;

    fn deref(&self) -> &Rc<Worker> {
        &self.worker
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.worker.enrolled.borrow_mut().remove(self.key);
        self.worker.room.connections.fetch_sub(1, Relaxed);
        self.worker.metrics.count(Event::Closed);
    }
}

pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())
}

/// Serves until told to stop.
pub fn run(setup: Setup) -> io::Result<()> {
    crate::ALLOCATOR.adopt_thread();
    let handshakes = Rc::<Handshakes>::default();
    let own = handshakes.clone();
    let has_company = move || own.in_flight() > 1;
    let queue = Queue::install(
        &setup.server.plan,
        setup.metrics.signing.clone(),
        has_company,
    );
    let worker = Rc::new(Worker {
        server: RefCell::new(setup.server),
        metrics: setup.metrics,
        pools: Pools::default(),
        queue,
        routes: Held::default(),
        timers: Timers::default(),
        room: setup.room,
        handshakes,
        requests: Rc::default(),
        pen: RefCell::default(),
        phase: Cell::new(Phase::Serving),
        enrolled: RefCell::default(),
        reload_watches: RefCell::default(),
        buffer: RefCell::new(vec![0; BUFFER_LEN].into()),
        was_busy: Cell::new(false),
        pace: Pace::default(),
        deferred_at: Cell::new(None),
    });
    let runtime = runtime()?;
    let result = runtime.block_on(serve(worker.clone(), setup.orders, setup.quic));
    // Dropping it would wait for every thread that waits for a disk.
    runtime.shutdown_background();
    // Only now, since the requests that were cut off have lines too.
    worker.pen().inspect(|pen| pen.flush());
    result
}

async fn serve(
    worker: Rc<Worker>,
    mut orders: mpsc::UnboundedReceiver<Order>,
    place: manyshake_quic::Place,
) -> io::Result<()> {
    let mut acceptors = Acceptors::default();
    let mut quic = quic::Sockets::new(place);
    let mut sweeper = spawn_local(sweep(worker.clone()));
    let mut signer = spawn_local(sign(worker.clone()));
    let paced = worker.clone();
    spawn_local(async move { paced.pace.run().await });
    while !worker.has_finished() {
        tokio::select! {
            order = orders.recv() => {
                let Some(order) = order else { break };
                worker.obey(order, &mut acceptors, &mut quic).await?;
            }
            () = sleep(DRAIN_CHECKS), if worker.phase() != Phase::Serving => {}
            error = acceptors.failure() => return Err(error),
            _ = &mut signer => return Err(io::Error::other("it stopped signing")),
            _ = &mut sweeper => return Err(io::Error::other("it stopped tending its pools")),
        }
    }
    Ok(())
}

async fn sign(worker: Rc<Worker>) {
    let was_busy = || {
        // The queue asks only while it has jobs, which a nap would hold up.
        worker.pace.note_work();
        worker.was_busy.take()
    };
    worker.queue.clone().run(was_busy).await;
}

/// Closes pooled connections that are of no more use, and frees kept blocks. Its timer also spares a
/// system call for each request: tokio wakes itself up whenever a new timer is the earliest.
async fn sweep(worker: Rc<Worker>) {
    loop {
        sleep(Duration::from_secs(1)).await;
        let limit = worker.server().timeouts.backend_idle.0;
        worker.pools.sweep(Instant::now(), limit);
        crate::ALLOCATOR.give_back();
    }
}

//! Takes each datagram to its connection, on this worker or another.

use crate::door::{Attempt, Stranger};
use crate::hub::{Hub, Place};
use crate::ids::Home;
use crate::inbox::{Datagram, Inbox};
use crate::port::Port;
use manyshake_os::udp::{Batch, RecvMeta, SEND_LEN, Socket};
use manyshake_quic_proto::{Id, LARGEST_MTU, stranger};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::task::{JoinHandle, spawn_local, yield_now};

/// A client's address, and the ID that it made up for its first packets.
type FirstId = (SocketAddr, Id);

/// The connections of one worker.
pub struct Router {
    worker: u16,
    pub(crate) hub: Arc<Hub>,
    last_slot: Cell<u64>,
    by_home: RefCell<HashMap<Home, Rc<Inbox>>>,
    by_first_id: RefCell<HashMap<FirstId, Rc<Inbox>>>,
    /// Each closed connection that is kept holds a clone.
    pub(crate) lingering: Rc<()>,
    /// Where every connection builds its packets.
    pub(crate) output: RefCell<Box<[u8]>>,
}

impl Router {
    /// Starts to take what other workers hand over. It must be called on the worker's runtime.
    pub fn start(place: Place) -> Rc<Self> {
        let router = Rc::new(Self {
            worker: place.worker,
            hub: place.hub,
            last_slot: Cell::new(0),
            by_home: RefCell::default(),
            by_first_id: RefCell::default(),
            lingering: Rc::default(),
            output: RefCell::new(vec![0; SEND_LEN].into()),
        });
        let (own, mut handed_over) = (router.clone(), place.handed_over);
        spawn_local(async move {
            while let Some((home, datagram)) = handed_over.recv().await {
                if let Some(inbox) = own.by_home.borrow().get(&home) {
                    inbox.push(datagram);
                }
            }
        });
        router
    }

    /// Starts to read `socket`, and shows `greet` each attempt at a new connection.
    pub fn listen(
        self: &Rc<Self>,
        socket: Socket,
        greet: impl FnMut(Attempt<'_>) + 'static,
    ) -> Listener {
        let port = Port::new(socket);
        Listener {
            task: spawn_local(self.clone().read(port.clone(), greet)),
            router: self.clone(),
            port,
        }
    }

    async fn read(self: Rc<Self>, port: Rc<Port>, mut greet: impl FnMut(Attempt<'_>)) {
        let mut batch = Batch::default();
        loop {
            // No error of an unconnected socket lasts.
            let result = port.socket.receive(&mut batch).await;
            for (meta, bytes) in batch.datagrams() {
                if self.route(meta, bytes) {
                    continue;
                }
                // A fault on one stranger's datagram must not close the port to everyone.
                let stranger = Stranger {
                    router: &self,
                    port: &port,
                    meta,
                    bytes,
                };
                let _ = catch_unwind(AssertUnwindSafe(|| stranger.examine().map(&mut greet)));
            }
            if batch.is_full() || result.is_err() {
                yield_now().await;
            }
        }
    }

    /// Returns false if the datagram is for no connection, and might deserve an answer.
    fn route(&self, meta: &RecvMeta, bytes: &[u8]) -> bool {
        let is_sane = meta.addr.port() != 0 && bytes.len() <= LARGEST_MTU;
        let Some(id) = stranger::destination(bytes).filter(|_| is_sane) else {
            return true;
        };
        let deliver = |inbox: &Rc<Inbox>| inbox.push(Datagram::new(meta, bytes));
        match self.hub.keys.ids.open(id) {
            Some(home) if home.worker() == self.worker => {
                self.by_home.borrow().get(&home).map(deliver).is_some()
            }
            // The kernel chooses the socket by the client's address, and that has changed.
            Some(home) => {
                self.hub.hand_over(home, || Datagram::new(meta, bytes));
                true
            }
            None => {
                let by_first_id = self.by_first_id.borrow();
                let inbox = Id::new(id).and_then(|id| by_first_id.get(&(meta.addr, id)));
                let is_known = inbox.map(deliver).is_some();
                if !is_known {
                    self.hub.pass_back(id, || Datagram::new(meta, bytes));
                }
                is_known
            }
        }
    }

    pub(crate) fn take_slot(self: &Rc<Self>, port: Rc<Port>, first_id: FirstId) -> Slot {
        port.connections.update(|count| count + 1);
        self.hub.connections.fetch_add(1, Relaxed);
        self.last_slot.update(|slot| slot + 1);
        let (home, inbox) = (
            Home::new(self.worker, self.last_slot.get()),
            Rc::<Inbox>::default(),
        );
        self.by_home.borrow_mut().insert(home, inbox.clone());
        self.by_first_id
            .borrow_mut()
            .insert(first_id, inbox.clone());
        Slot {
            router: self.clone(),
            port,
            home,
            first_id,
            inbox,
        }
    }
}

/// A socket that is being read, until this is dropped. Its connections can send even then.
pub struct Listener {
    router: Rc<Router>,
    port: Rc<Port>,
    task: JoinHandle<()>,
}

impl Listener {
    /// Refuses new connections, tells the open ones, and reads on until the last has ended.
    pub async fn retire(self) {
        const CHECKS: Duration = Duration::from_millis(20);
        self.port.is_retired.set(true);
        self.router
            .by_home
            .borrow()
            .values()
            .for_each(|inbox| inbox.wake());
        while self.port.connections.get() > 0 {
            tokio::time::sleep(CHECKS).await;
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A connection's entries in its router, which go however its task ends.
pub(crate) struct Slot {
    pub(crate) router: Rc<Router>,
    pub(crate) port: Rc<Port>,
    pub(crate) home: Home,
    first_id: FirstId,
    pub(crate) inbox: Rc<Inbox>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.port.connections.update(|count| count - 1);
        self.router.hub.connections.fetch_sub(1, Relaxed);
        self.router.by_home.borrow_mut().remove(&self.home);
        self.router.by_first_id.borrow_mut().remove(&self.first_id);
    }
}

//! Takes each datagram to its connection, on this worker or another.

use crate::cids::{CidOwner, ConnectionHandle};
use crate::endpoint::{Endpoint, WorkerEndpoint};
use crate::recv_queue::{Datagram, RecvQueue};
use crate::socket::SharedSocket;
use manyshake_os::udp::{RecvMeta, SEND_LEN};
use manyshake_quic_proto::{ConnectionId, MAX_MTU, ResetToken, stateless};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use tokio::task::spawn_local;

/// A client's address, and the ID that it made up for its first packets.
type InitialRoute = (SocketAddr, ConnectionId);

/// The connections of one worker.
pub struct Dispatcher {
    worker: u16,
    pub(crate) endpoint: Arc<Endpoint>,
    last_serial: Cell<u64>,
    by_handle: RefCell<HashMap<ConnectionHandle, Rc<RecvQueue>>>,
    by_initial: RefCell<HashMap<InitialRoute, Rc<RecvQueue>>>,
    /// Each closed connection that is kept holds a clone.
    pub(crate) closing_count: Rc<()>,
    /// Where every connection builds its packets.
    pub(crate) output: RefCell<Box<[u8]>>,
}

impl Dispatcher {
    /// Starts to take what other workers hand over. It must be called on the worker's runtime.
    pub fn start(shard: WorkerEndpoint) -> Rc<Self> {
        let dispatcher = Rc::new(Self {
            worker: shard.worker,
            endpoint: shard.endpoint,
            last_serial: Cell::new(0),
            by_handle: RefCell::default(),
            by_initial: RefCell::default(),
            closing_count: Rc::default(),
            output: RefCell::new(vec![0; SEND_LEN].into()),
        });
        let (own, mut handed_over) = (dispatcher.clone(), shard.handed_over);
        spawn_local(async move {
            while let Some((handle, datagram)) = handed_over.recv().await {
                if let Some(queue) = own.by_handle.borrow().get(&handle) {
                    queue.push(datagram);
                }
            }
        });
        dispatcher
    }

    /// Returns false if the datagram is for no connection, and might deserve an answer.
    pub(crate) fn route(&self, meta: &RecvMeta, bytes: &[u8]) -> bool {
        let is_sane = meta.addr.port() != 0 && bytes.len() <= MAX_MTU;
        let Some(id) = stateless::destination(bytes).filter(|_| is_sane) else {
            return true;
        };
        let deliver = |queue: &Rc<RecvQueue>| queue.push(Datagram::new(meta, bytes));
        let (endpoint, datagram) = (&self.endpoint, || Datagram::new(meta, bytes));
        let handle = match endpoint.keys.host.cids.open(id) {
            CidOwner::ThisProcess(handle) => handle,
            _ => {
                let by_initial = self.by_initial.borrow();
                let queue = ConnectionId::new(id).and_then(|id| by_initial.get(&(meta.addr, id)));
                if queue.map(deliver).is_some() {
                    return true;
                }
                let Some(handle) = endpoint.resets.find(meta.addr, bytes) else {
                    endpoint.forward_back(id, datagram);
                    return false;
                };
                handle
            }
        };
        if handle.worker() == self.worker {
            return self.by_handle.borrow().get(&handle).map(deliver).is_some();
        }
        // The kernel chooses the socket by the client's address, and that has changed.
        endpoint.hand_over(handle, datagram);
        true
    }

    pub(crate) fn wake_all(&self) {
        self.by_handle.borrow().values().for_each(|it| it.wake());
    }

    pub(crate) fn register(
        self: &Rc<Self>,
        shared: Rc<SharedSocket>,
        initial_cid: InitialRoute,
    ) -> Registration {
        shared.connections.update(|count| count + 1);
        self.endpoint.connections.fetch_add(1, Relaxed);
        self.last_serial.update(|serial| serial + 1);
        let handle = ConnectionHandle::new(self.worker, self.last_serial.get());
        let queue = Rc::<RecvQueue>::default();
        self.by_handle.borrow_mut().insert(handle, queue.clone());
        self.by_initial
            .borrow_mut()
            .insert(initial_cid, queue.clone());
        Registration {
            dispatcher: self.clone(),
            shared,
            handle,
            initial_cid,
            reset_route: None,
            queue,
        }
    }
}

/// A connection's entries in its dispatcher, which go however its task ends.
pub(crate) struct Registration {
    pub(crate) dispatcher: Rc<Dispatcher>,
    pub(crate) shared: Rc<SharedSocket>,
    pub(crate) handle: ConnectionHandle,
    initial_cid: InitialRoute,
    reset_route: Option<Box<(SocketAddr, ResetToken)>>,
    pub(crate) queue: Rc<RecvQueue>,
}

impl Registration {
    /// Has a stateless reset from that address, and with that token, brought to the connection.
    pub(crate) fn route_resets(&mut self, route: Option<(SocketAddr, ResetToken)>) {
        let old = self.reset_route.as_deref().copied();
        if route != old {
            (self.dispatcher.endpoint.resets).replace(self.handle, old, route);
            self.reset_route = route.map(Box::new);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.route_resets(None);
        self.shared.connections.update(|count| count - 1);
        self.dispatcher.endpoint.connections.fetch_sub(1, Relaxed);
        self.dispatcher.by_handle.borrow_mut().remove(&self.handle);
        self.dispatcher
            .by_initial
            .borrow_mut()
            .remove(&self.initial_cid);
    }
}

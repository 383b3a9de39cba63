//! Reads a UDP socket.

use crate::accept::{Incoming, UnmatchedDatagram};
use crate::dispatcher::Dispatcher;
use crate::socket::SharedSocket;
use manyshake_os::turn::yield_now;
use manyshake_os::udp::{Batch, Socket};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;
use tokio::task::{JoinHandle, spawn_local};

/// A socket that is being read, until this is dropped. Its connections can send even then.
pub struct UdpListener {
    dispatcher: Rc<Dispatcher>,
    shared: Rc<SharedSocket>,
    task: JoinHandle<()>,
}

impl UdpListener {
    /// Refuses new connections, tells the open ones, and reads on until the last has ended.
    pub async fn retire(self) {
        const CHECKS: Duration = Duration::from_millis(20);
        self.shared.is_retired.set(true);
        self.dispatcher.wake_all();
        while self.shared.connections.get() > 0 {
            tokio::time::sleep(CHECKS).await;
        }
    }
}

impl Drop for UdpListener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Dispatcher {
    /// Starts to read `socket`, and shows `on_incoming` each attempt at a new connection.
    pub fn listen(
        self: &Rc<Self>,
        socket: Socket,
        on_incoming: impl FnMut(Incoming<'_>) + 'static,
    ) -> UdpListener {
        let shared = SharedSocket::new(socket);
        UdpListener {
            task: spawn_local(self.clone().read(shared.clone(), on_incoming)),
            dispatcher: self.clone(),
            shared,
        }
    }

    async fn read(
        self: Rc<Self>,
        shared: Rc<SharedSocket>,
        mut on_incoming: impl FnMut(Incoming<'_>),
    ) {
        let mut batch = Batch::default();
        loop {
            // No error of an unconnected socket lasts.
            let result = shared.socket.receive(&mut batch).await;
            for (meta, bytes) in batch.datagrams() {
                if self.route(meta, bytes) {
                    continue;
                }
                // A panic on one datagram must not close the port to everyone.
                let datagram = UnmatchedDatagram {
                    dispatcher: &self,
                    shared: &shared,
                    meta,
                    bytes,
                };
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    datagram.examine().map(&mut on_incoming)
                }));
            }
            if batch.is_full() || result.is_err() {
                yield_now().await;
            }
        }
    }
}

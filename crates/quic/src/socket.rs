//! A socket that many connections send through, and which they queue for when it is full.

use crate::recv_queue::RecvQueue;
use manyshake_os::udp::{self, EcnCodepoint, Socket};
use manyshake_quic_proto::Transmit;
use std::cell::{Cell, RefCell};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

pub(crate) struct SharedSocket {
    pub(crate) socket: Socket,
    pub(crate) connections: Cell<usize>,
    /// It takes no new connections.
    pub(crate) is_retired: Cell<bool>,
    is_full: Cell<bool>,
    blocked: RefCell<Vec<Rc<RecvQueue>>>,
}

impl SharedSocket {
    pub(crate) fn new(socket: Socket) -> Rc<Self> {
        Rc::new(Self {
            socket,
            connections: Cell::new(0),
            is_retired: Cell::new(false),
            is_full: Cell::new(false),
            blocked: RefCell::default(),
        })
    }

    /// If it is the first to find the socket full, the rest is kept until there is room.
    pub(crate) fn send(self: &Rc<Self>, transmit: Transmit, from: Option<IpAddr>, contents: &[u8]) {
        if self.is_full.get() {
            return;
        }
        let rest = self.try_send(&transmit, from, contents);
        if rest.is_empty() {
            return;
        }
        self.is_full.set(true);
        let (shared, contents) = (self.clone(), rest.to_vec());
        tokio::task::spawn_local(async move {
            let mut rest = &contents[..];
            while !rest.is_empty() {
                shared.socket.writable().await;
                let before = rest.len();
                rest = shared.try_send(&transmit, from, rest);
                // It has room and takes nothing, so these are lost rather than hold up everyone.
                if rest.len() == before {
                    break;
                }
            }
            shared.is_full.set(false);
            for queue in shared.blocked.take() {
                queue.is_blocked.set(false);
                queue.wake();
            }
        });
    }

    pub(crate) fn send_one(
        self: &Rc<Self>,
        destination: SocketAddr,
        from: Option<IpAddr>,
        datagram: &[u8],
    ) {
        let len = datagram.len();
        let transmit = Transmit {
            destination,
            len,
            datagram_len: len,
            is_marked: false,
        };
        self.send(transmit, from, datagram);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// Has the owner of `queue` woken once the socket has room.
    pub(crate) fn wait_for_room(&self, queue: &Rc<RecvQueue>) {
        if !queue.is_blocked.replace(true) {
            self.blocked.borrow_mut().push(queue.clone());
        }
    }

    /// Returns what the socket has no room for.
    fn try_send<'a>(
        &self,
        transmit: &Transmit,
        from: Option<IpAddr>,
        contents: &'a [u8],
    ) -> &'a [u8] {
        self.socket.send(&udp::Transmit {
            destination: transmit.destination,
            ecn: transmit.is_marked.then_some(EcnCodepoint::Ect0),
            contents,
            segment_size: Some(transmit.datagram_len),
            src_ip: from,
        })
    }
}

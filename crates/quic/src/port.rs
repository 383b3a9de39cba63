//! A socket that many connections send through, and their line when it is full.

use crate::inbox::Inbox;
use manyshake_os::udp::{self, EcnCodepoint, Socket};
use manyshake_quic_proto::Transmit;
use std::cell::{Cell, RefCell};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

pub(crate) struct Port {
    pub(crate) socket: Socket,
    pub(crate) connections: Cell<usize>,
    /// It takes no new connections.
    pub(crate) is_retired: Cell<bool>,
    is_full: Cell<bool>,
    line: RefCell<Vec<Rc<Inbox>>>,
}

impl Port {
    pub(crate) fn new(socket: Socket) -> Rc<Self> {
        Rc::new(Self {
            socket,
            connections: Cell::new(0),
            is_retired: Cell::new(false),
            is_full: Cell::new(false),
            line: RefCell::default(),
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
        let (port, contents) = (self.clone(), rest.to_vec());
        tokio::task::spawn_local(async move {
            let mut rest = &contents[..];
            while !rest.is_empty() {
                port.socket.writable().await;
                let before = rest.len();
                rest = port.try_send(&transmit, from, rest);
                // It has room and takes nothing, so these are lost rather than hold up everyone.
                if rest.len() == before {
                    break;
                }
            }
            port.is_full.set(false);
            for inbox in port.line.take() {
                inbox.is_in_line.set(false);
                inbox.wake();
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
        self.send(
            Transmit {
                destination,
                len,
                datagram_len: len,
                is_marked: false,
            },
            from,
            datagram,
        );
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// Has the owner of `inbox` woken once the socket has room.
    pub(crate) fn join_line(&self, inbox: &Rc<Inbox>) {
        if !inbox.is_in_line.replace(true) {
            self.line.borrow_mut().push(inbox.clone());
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

//! A socket that many connections send through, and their line when it is full.

use crate::inbox::Inbox;
use manyshake_os::udp::{self, EcnCodepoint, Socket};
use quinn_proto::Transmit;
use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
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

    /// Sends `transmit`, whose bytes start `buffer`. If it is the first to find the socket full,
    /// it is kept until there is room. Any other failure is a loss like those of the network.
    pub(crate) fn send(self: &Rc<Self>, transmit: Transmit, buffer: &[u8]) {
        let contents = &buffer[..transmit.size];
        if self.is_full.get() || self.try_send(&transmit, contents) {
            return;
        }
        self.is_full.set(true);
        let (port, contents) = (self.clone(), contents.to_vec());
        tokio::task::spawn_local(async move {
            port.socket.writable().await;
            port.try_send(&transmit, &contents);
            port.is_full.set(false);
            for inbox in port.line.take() {
                inbox.is_in_line.set(false);
                inbox.wake();
            }
        });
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

    /// Returns false if the socket is full.
    fn try_send(&self, transmit: &Transmit, contents: &[u8]) -> bool {
        let result = self.socket.send(&udp::Transmit {
            destination: transmit.destination,
            ecn: transmit
                .ecn
                .and_then(|ecn| EcnCodepoint::from_bits(ecn as u8)),
            contents,
            segment_size: transmit.segment_size,
            src_ip: transmit.src_ip,
        });
        !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

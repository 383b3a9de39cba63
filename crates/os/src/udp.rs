//! A UDP socket that moves many datagrams in one system call, where the kernel can.

#![allow(unsafe_code)]

mod messages;

use crate::input;
use crate::stream::register;
use quinn_udp::UdpSocketState;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use quinn_udp::{EcnCodepoint, RecvMeta, Transmit};

/// The most that one message holds: a datagram, or several that GSO splits or GRO has joined.
const MESSAGE_LEN: usize = 65_507;
const MESSAGES_IN_A_SEND: usize = 4;
/// The most that [`Socket::send`] takes in one system call.
pub const SEND_LEN: usize = MESSAGES_IN_A_SEND * MESSAGE_LEN;
const MESSAGES_IN_A_BATCH: usize = 16;
/// All of a worker's connections share it. The kernel lowers it to `net.core.{r,w}mem_max`.
const KERNEL_BUFFER_LEN: usize = 4 << 20;

/// A bound UDP socket on the current runtime.
pub struct Socket {
    /// Not watched for room to write, which would be an event for each message sent.
    socket: AsyncFd<socket2::Socket>,
    state: RefCell<UdpSocketState>,
    /// The interface that was last asked about, when that was, and its MTU.
    last_mtu: Cell<Option<(u32, Instant, Option<usize>)>>,
}

/// Room for what one call receives. Only the pages that are written take memory.
pub struct Batch {
    buffer: Vec<u8>,
    messages: [RecvMeta; MESSAGES_IN_A_BATCH],
    len: usize,
}

impl Socket {
    /// Hands `socket` to the current runtime.
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let socket = socket2::Socket::from(socket);
        socket.set_recv_buffer_size(KERNEL_BUFFER_LEN)?;
        socket.set_send_buffer_size(KERNEL_BUFFER_LEN)?;
        Ok(Self {
            state: RefCell::new(prepare(&socket)?),
            socket: register(socket, Interest::READABLE)?,
            last_mtu: Cell::new(None),
        })
    }

    /// Waits for datagrams, and fills `batch` with them.
    pub async fn receive(&self, batch: &mut Batch) -> io::Result<()> {
        batch.len = 0;
        let mut readiness = self.socket.readable().await?;
        let mut chunks = batch.buffer.chunks_mut(Batch::STRIDE);
        let mut buffers: [_; MESSAGES_IN_A_BATCH] =
            std::array::from_fn(|_| IoSliceMut::new(chunks.next().unwrap_or_default()));
        let state = self.state.borrow();
        input::note();
        match state.recv((&self.socket).into(), &mut buffers, &mut batch.messages) {
            Ok(len) => batch.len = len,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        // A short batch has emptied the socket, which spares the call that would say so.
        if !batch.is_full() {
            readiness.clear_ready();
        }
        Ok(())
    }

    /// How many datagrams of `len` bytes one system call takes.
    pub fn most_datagrams(&self, len: usize) -> usize {
        match self.in_a_message(len) {
            1 => 1,
            count => count * MESSAGES_IN_A_SEND,
        }
    }

    /// Returns what the kernel has no room for yet. Any other failure is a loss like those of the
    /// network.
    pub fn send<'a>(&self, transmit: &Transmit<'a>) -> &'a [u8] {
        let mut rest = transmit.contents;
        let segment_len = transmit.segment_size.unwrap_or(rest.len()).max(1);
        let message_len = self.in_a_message(segment_len) * segment_len;
        if segment_len < message_len && message_len < rest.len() {
            let socket = self.socket.get_ref();
            rest = &rest[messages::send(socket, transmit, segment_len as u16, message_len)..];
        }
        for contents in rest.chunks(message_len) {
            let result = self.send_message(&Transmit {
                contents,
                segment_size: Some(segment_len).filter(|&len| len < contents.len()),
                ..*transmit
            });
            if result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                break;
            }
            rest = &rest[contents.len()..];
        }
        rest
    }

    fn most_segments(&self) -> usize {
        self.state.borrow().max_gso_segments()
    }

    fn in_a_message(&self, datagram_len: usize) -> usize {
        (MESSAGE_LEN / datagram_len).clamp(1, self.most_segments())
    }

    fn send_message(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        let had_gso = self.most_segments() > 1;
        let send = |transmit: &Transmit<'_>| {
            let state = self.state.borrow();
            state.try_send((&self.socket).into(), transmit)
        };
        let segment_size = transmit.segment_size.unwrap_or(transmit.contents.len());
        let send_singly = || {
            let mut datagrams = transmit.contents.chunks(segment_size.max(1));
            datagrams.try_for_each(|contents| {
                send(&Transmit {
                    contents,
                    segment_size: None,
                    ..*transmit
                })
            })
        };
        if !had_gso {
            return send_singly();
        }
        let result = send(transmit);
        if self.most_segments() > 1 {
            return result;
        }
        // quinn-udp has given GSO up, as it must on some devices. But if the datagrams fail singly
        // too, the fault lay with this peer's address, and other peers must not pay for it.
        let result = send_singly();
        if result
            .as_ref()
            .is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
        {
            self.state.replace(prepare(self.socket.get_ref())?);
        }
        result
    }

    /// Waits until [`Self::send`] may find room again.
    pub async fn writable(&self) {
        let twin = self.socket.get_ref().try_clone();
        match twin.and_then(|twin| register(twin, Interest::WRITABLE)) {
            Ok(twin) => drop(twin.writable().await),
            Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }

    /// The MTU of the interface with this index, as it was at most a second ago.
    pub fn mtu_of(&self, interface: u32) -> Option<usize> {
        let now = Instant::now();
        let is_fresh = |&(index, asked, _): &(u32, Instant, _)| {
            index == interface && now - asked < Duration::from_secs(1)
        };
        let known = self.last_mtu.get().filter(is_fresh);
        let known = known.unwrap_or_else(|| (interface, now, self.ask_mtu(interface)));
        self.last_mtu.set(Some(known));
        known.2
    }

    fn ask_mtu(&self, interface: u32) -> Option<usize> {
        // SAFETY: `ifreq` is plain data, for which zeros are valid.
        let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
        request.ifr_ifru.ifru_ifindex = interface.try_into().ok()?;
        for call in [libc::SIOCGIFNAME, libc::SIOCGIFMTU] {
            // SAFETY: both calls read and write one `ifreq`, and nothing else.
            if unsafe { libc::ioctl(self.socket.as_raw_fd(), call as _, &raw mut request) } != 0 {
                return None;
            }
        }
        // SAFETY: SIOCGIFMTU has set this field.
        unsafe { request.ifr_ifru.ifru_mtu }.try_into().ok()
    }
}

/// Turns on GSO, GRO, ECN and the report of each datagram's destination.
fn prepare(socket: &socket2::Socket) -> io::Result<UdpSocketState> {
    let state = UdpSocketState::new(socket.into())?;
    // While any socket wants timestamps, the kernel reads the clock for every packet, TCP's too.
    let off: libc::c_int = 0;
    // SAFETY: the pointer and the length are those of `off`.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_TIMESTAMPNS,
            (&raw const off).cast(),
            size_of_val(&off) as _,
        )
    };
    Ok(state)
}

impl Batch {
    const STRIDE: usize = 64 << 10;

    /// Whether the socket may hold more.
    pub fn is_full(&self) -> bool {
        self.len == MESSAGES_IN_A_BATCH
    }

    /// Each datagram, with its addresses and ECN mark.
    pub fn datagrams(&self) -> impl Iterator<Item = (&RecvMeta, &[u8])> {
        let messages = self.messages[..self.len].iter();
        messages
            .zip(self.buffer.chunks(Self::STRIDE))
            .flat_map(|(meta, buffer)| {
                let datagrams = buffer[..meta.len.min(Self::STRIDE)].chunks(meta.stride.max(1));
                datagrams.map(move |datagram| (meta, datagram))
            })
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            buffer: vec![0; MESSAGES_IN_A_BATCH * Self::STRIDE],
            messages: Default::default(),
            len: 0,
        }
    }
}

#[cfg(test)]
mod tests;

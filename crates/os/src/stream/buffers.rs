//! What the kernel holds for this thread's sockets. A control group is charged for that, and it is
//! most of what a client that stops reading costs: up to 4 MiB.
//!
//! To ask takes a system call for each socket. So a read or a write only marks its socket, and the
//! marked ones are asked about when the caller sees fit.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::os::fd::RawFd;

/// What the kernel lets a peer send to a new socket that nobody reads.
pub(super) const RECEIVE_BUFFER: usize = 128 << 10;
/// A socket that nobody reads can fill unmarked. So each full audit takes in one of this many.
const ROTATION: usize = 16;
const VACANT: RawFd = -1;

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
    static OWNER: Cell<Option<u32>> = const { Cell::new(None) };
    static UNAUDITED: Cell<usize> = const { Cell::new(0) };
}

/// The sockets that are used from now on count as `owner`'s.
#[inline]
pub fn set_owner(owner: Option<u32>) {
    OWNER.set(owner);
}

/// The last that was set.
#[inline]
pub fn owner() -> Option<u32> {
    OWNER.get()
}

/// About the most by which [`total`] can have grown since the last audit.
#[inline]
pub fn unaudited() -> usize {
    UNAUDITED.get()
}

/// The bytes that the open sockets held when each was last asked.
pub fn total() -> usize {
    TABLE.with_borrow(|table| table.total_kib << 10)
}

/// Asks about the marked sockets. `report` gets each one's owner, and its KiB before and now.
pub fn audit_marked(mut report: impl FnMut(u32, u32, u32)) {
    UNAUDITED.set(0);
    TABLE.with_borrow_mut(|table| {
        while let Some(key) = table.marked.pop() {
            table.measure(key as usize, &mut report);
        }
    });
}

/// Likewise, but about every socket that is marked or held something, and a few others.
pub fn audit_all(mut report: impl FnMut(u32, u32, u32)) {
    UNAUDITED.set(0);
    TABLE.with_borrow_mut(|table| {
        table.marked.clear();
        table.turn = (table.turn + 1) % ROTATION;
        for key in 0..table.sockets.len() {
            let socket = &table.sockets[key];
            if socket.is_marked || socket.kib > 0 || key % ROTATION == table.turn {
                table.measure(key, &mut report);
            }
        }
    });
}

#[derive(Default)]
struct Table {
    sockets: Vec<Socket>,
    vacant: Vec<u32>,
    marked: Vec<u32>,
    total_kib: usize,
    turn: usize,
}

#[derive(Default)]
struct Socket {
    descriptor: RawFd,
    /// One more than it, or 0 for none.
    owner: u32,
    kib: u16,
    /// In all its life, and no more than fits.
    sent_kib: u8,
    is_marked: bool,
}

impl Table {
    fn measure(&mut self, key: usize, report: &mut impl FnMut(u32, u32, u32)) {
        let socket = &mut self.sockets[key];
        socket.is_marked = false;
        if socket.descriptor != VACANT {
            let kib = u16::try_from(held(socket.descriptor).div_ceil(1024)).unwrap_or(u16::MAX);
            let before = std::mem::replace(&mut socket.kib, kib);
            self.total_kib = self.total_kib - usize::from(before) + usize::from(kib);
            if let Some(owner) = socket.owner.checked_sub(1) {
                report(owner, before.into(), kib.into());
            }
        }
    }
}

/// A socket's place in its thread's table. It must be dropped before the socket is.
pub(super) struct Entry(u32, PhantomData<*const ()>);

impl Entry {
    pub(super) fn new(descriptor: RawFd) -> Self {
        TABLE.with_borrow_mut(|table| {
            let key = table.vacant.pop().unwrap_or_else(|| {
                table.sockets.push(Socket::default());
                table.sockets.len() as u32 - 1
            });
            table.sockets[key as usize].descriptor = descriptor;
            Self(key, PhantomData)
        })
    }

    /// A small number, which no other open socket of the thread has.
    pub(super) fn key(&self) -> u32 {
        self.0
    }

    /// The socket may hold `more` bytes than it did, of which `sent` have been written to it.
    #[inline]
    pub(super) fn mark(&self, more: usize, sent: usize) {
        UNAUDITED.set(UNAUDITED.get().saturating_add(more));
        TABLE.with_borrow_mut(|table| {
            let socket = &mut table.sockets[self.0 as usize];
            socket.owner = OWNER.get().map_or(0, |owner| owner + 1);
            let sent_kib = u8::try_from(sent.div_ceil(1024)).unwrap_or(u8::MAX);
            socket.sent_kib = socket.sent_kib.saturating_add(sent_kib);
            if !std::mem::replace(&mut socket.is_marked, true) {
                table.marked.push(self.0);
            }
        });
    }

    /// At least what has been written to it, unless that is over 255 KiB.
    pub(super) fn sent(&self) -> usize {
        TABLE.with_borrow(|table| usize::from(table.sockets[self.0 as usize].sent_kib) << 10)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        // The thread may be ending.
        let _ = TABLE.try_with(|table| {
            let table = &mut *table.borrow_mut();
            let socket = &mut table.sockets[self.0 as usize];
            table.total_kib -= usize::from(socket.kib);
            *socket = Socket {
                descriptor: VACANT,
                is_marked: socket.is_marked,
                ..Socket::default()
            };
            table.vacant.push(self.0);
        });
    }
}

/// By `SO_MEMINFO`, whose figures are those of `ss --memory`.
#[allow(unsafe_code)]
fn held(socket: RawFd) -> usize {
    let mut info = [0_u32; libc::SK_MEMINFO_WMEM_QUEUED as usize + 1];
    let (level, name, mut len) = (libc::SOL_SOCKET, libc::SO_MEMINFO, size_of_val(&info) as _);
    // SAFETY: the kernel writes at most `len` bytes through the pointer.
    unsafe { libc::getsockopt(socket, level, name, info.as_mut_ptr().cast(), &raw mut len) };
    let bytes = |figure| info[figure as usize] as usize;
    // TCP counts what it has yet to have acknowledged as queued, and a Unix socket as allocated.
    let sending = bytes(libc::SK_MEMINFO_WMEM_QUEUED).max(bytes(libc::SK_MEMINFO_WMEM_ALLOC));
    bytes(libc::SK_MEMINFO_RMEM_ALLOC) + sending
}

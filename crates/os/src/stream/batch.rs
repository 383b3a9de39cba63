//! Makes the short reads of a busy thread's sockets in one run, and their short writes in another.
//!
//! The kernel's TCP code and ours do not fit the CPU's instruction cache and branch predictors
//! together. Taken in turns for each request, both run cold, which costs a tenth of a request. To its
//! owner, a stream only seems to have slightly larger buffers in the kernel.

use super::connection::Connection;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::rc::{Rc, Weak};
use std::task::{Poll, RawWaker, RawWakerVTable, Waker};

/// A longer read or write gains less than its copy costs.
pub(super) const SHORT_LEN: usize = 8 << 10;
/// With fewer sockets ready at once, no write is batched and so none waits.
const LEAST_SOCKETS: usize = 4;
const MOST_CALLS: usize = 64;
const MOST_WRITE_BYTES: usize = 96 << 10;
/// A turn of the runtime reports 1,024 sockets at most.
const MOST_READY: usize = 4096;

thread_local! {
    static BATCH: Batch = Batch::default();
}

#[derive(Default)]
struct Batch {
    /// By their keys.
    connections: RefCell<Vec<Weak<Connection>>>,
    /// The keys of those that have become readable, and have not been read since.
    ready: RefCell<VecDeque<u32>>,
    is_running: Cell<bool>,
    /// Enough were ready, the last time that any were.
    is_busy: Cell<bool>,
    writes: RefCell<Writes>,
    /// Those that have not taken all of a write.
    lagging: RefCell<Vec<Rc<Connection>>>,
    /// That of [`run`], unless it has been woken.
    task: Cell<Option<Waker>>,
}

#[derive(Default)]
struct Writes {
    bytes: Vec<u8>,
    /// Each with its length.
    calls: Vec<(Rc<Connection>, usize)>,
}

/// Nothing is batched on a thread until this runs there, as a task of its own. It is woken by the
/// first write of a batch, and so makes them all once the tasks that were ready have had their turn.
pub async fn run() {
    poll_fn(|cx| {
        flush();
        BATCH.with(|batch| {
            batch.is_running.set(true);
            batch.task.set(Some(cx.waker().clone()));
            for connection in batch.lagging.take() {
                connection.start_draining();
            }
        });
        Poll::Pending
    })
    .await
}

/// Makes the writes that wait, of every stream.
#[inline]
pub fn flush() {
    // The thread may be ending.
    let _ = BATCH.try_with(|batch| {
        if !batch.writes.borrow().calls.is_empty() {
            batch.write();
        }
    });
}

/// Takes over a write, and returns whether it has.
pub(super) fn defer_write(connection: &Rc<Connection>, slices: &[IoSlice<'_>], len: usize) -> bool {
    BATCH.with(|batch| {
        if !batch.is_busy.get() || !(1..=SHORT_LEN).contains(&len) {
            return false;
        }
        let mut writes = batch.writes.borrow_mut();
        (slices.iter()).for_each(|slice| writes.bytes.extend_from_slice(slice));
        writes.calls.push((connection.clone(), len));
        let is_full = writes.calls.len() == MOST_CALLS || writes.bytes.len() >= MOST_WRITE_BYTES;
        drop(writes);
        if is_full {
            batch.write();
        }
        batch.wake_task();
        true
    })
}

/// For one that is in the list of the ready, before it is read. Those beside it are read too.
pub(super) fn prefetch_with(connection: &Connection) {
    BATCH.with(|batch| {
        let count = batch.ready.borrow().len();
        batch.is_busy.set(count >= LEAST_SOCKETS);
        let room = &mut [MaybeUninit::uninit(); SHORT_LEN];
        while connection.is_listed.get() {
            let ready = &mut *batch.ready.borrow_mut();
            let keys = ready.drain(..ready.len().min(MOST_CALLS));
            for other in keys.filter_map(|key| batch.find(key)) {
                if other.is_listed.take() && count > 1 {
                    other.prefetch(room);
                }
            }
        }
    });
}

/// From now on the [`waker`] of its key finds it.
pub(super) fn add(connection: &Rc<Connection>) {
    BATCH.with(|batch| {
        let (all, key) = (&mut *batch.connections.borrow_mut(), connection.entry.key());
        all.resize(all.len().max(key as usize + 1), Weak::new());
        all[key as usize] = Rc::downgrade(connection);
    });
}

/// Frees what is kept for the key of a connection that is being dropped.
pub(super) fn remove(key: u32) {
    let _ = BATCH.try_with(|batch| batch.connections.borrow_mut()[key as usize] = Weak::new());
}

/// Lists the connection that has `key` as ready, and wakes its reader.
#[allow(unsafe_code)]
pub(super) fn waker(key: u32) -> Waker {
    static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, drop);
    fn clone(key: *const ()) -> RawWaker {
        RawWaker::new(key, &VTABLE)
    }
    fn wake(key: *const ()) {
        let _ = BATCH.try_with(|batch| batch.note_ready(key.addr() as u32));
    }
    // SAFETY: the data is a number, which is never followed and owns nothing. So these functions are
    // sound on any thread, though only that of the runtime calls them.
    unsafe { Waker::new(std::ptr::without_provenance(key as usize), &VTABLE) }
}

impl Batch {
    fn find(&self, key: u32) -> Option<Rc<Connection>> {
        self.connections.borrow().get(key as usize)?.upgrade()
    }

    fn note_ready(&self, key: u32) {
        let Some(connection) = self.find(key) else {
            return;
        };
        let mut ready = self.ready.borrow_mut();
        // A key stays if its connection is dropped unread.
        if ready.len() == MOST_READY
            && let Some(oldest) = ready.pop_front().and_then(|key| self.find(key))
        {
            oldest.is_listed.set(false);
        }
        if self.is_running.get() && !connection.is_listed.replace(true) {
            ready.push_back(key);
        }
        drop(ready);
        connection.wake_reader();
    }

    fn write(&self) {
        let Writes { bytes, calls } = &mut *self.writes.borrow_mut();
        let mut rest = &bytes[..];
        for (connection, len) in calls.drain(..) {
            let own;
            (own, rest) = rest.split_at(len);
            if connection.send_or_keep(own) {
                self.lagging.borrow_mut().push(connection);
                self.wake_task();
            }
        }
        bytes.clear();
    }

    fn wake_task(&self) {
        self.task.take().into_iter().for_each(Waker::wake);
    }
}

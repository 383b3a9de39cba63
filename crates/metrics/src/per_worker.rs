//! Counters that take memory only on the workers that have used them.

use std::sync::OnceLock;

/// One of a process's workers.
#[derive(Clone, Copy)]
pub struct WorkerId {
    /// From 0.
    pub number: usize,
    /// How many there are, which never changes.
    pub count: usize,
}

/// The only one.
impl Default for WorkerId {
    fn default() -> Self {
        let (number, count) = (0, 1);
        Self { number, count }
    }
}

/// Once a worker has its `T`, it reaches that with plain loads.
#[derive(Default)]
pub(crate) struct PerWorker<T>(OnceLock<Box<[Slot<T>]>>);

type Slot<T> = OnceLock<Box<T>>;

impl<T: Default> PerWorker<T> {
    #[inline]
    pub(crate) fn of(&self, worker: WorkerId) -> &T {
        let empty = || (0..worker.count).map(|_| OnceLock::new()).collect();
        self.0.get_or_init(empty)[worker.number].get_or_init(Box::default)
    }

    /// `None` if no worker has used it.
    pub(crate) fn used(&self) -> Option<impl Iterator<Item = &T> + Clone> {
        Some((self.0.get()?.iter()).filter_map(|slot| slot.get().map(|own| &**own)))
    }
}

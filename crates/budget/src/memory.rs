//! `limits.memory`.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One TLS record.
const SMALL_READ: usize = 16 << 10;

thread_local! {
    static PRESSURE: Cell<Pressure> = const { Cell::new(Pressure::Normal) };
    static BUDGET: RefCell<Option<Arc<Budget>>> = const { RefCell::new(None) };
}

/// How short memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    /// Under half is used.
    Normal,
    /// Reads are small, and windows do not grow.
    High,
    /// All is used, and connections are closed.
    Critical,
}

/// As this thread last found it.
#[inline]
pub fn pressure() -> Pressure {
    PRESSURE.get()
}

/// For this thread.
#[inline]
pub fn set_pressure(pressure: Pressure) {
    PRESSURE.set(pressure);
}

/// How much to read at once, of what may have to wait for a slow peer.
#[inline]
pub fn read_size(wanted: usize) -> usize {
    match pressure() {
        Pressure::Normal => wanted,
        _ => wanted.min(SMALL_READ),
    }
}

/// The memory of all workers.
pub struct Budget {
    limit: AtomicUsize,
    /// The sum of all permits.
    promised: AtomicUsize,
    /// The sum of all [`CodecMemory`], and of that which is foreign.
    codecs: AtomicUsize,
    foreign: AtomicUsize,
}

impl Budget {
    /// Of `limit` bytes.
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit: limit.into(),
            promised: 0.into(),
            codecs: 0.into(),
            foreign: 0.into(),
        })
    }

    /// Has this thread's permits draw on it. Without that they are unlimited.
    pub fn install(self: &Arc<Self>) {
        BUDGET.set(Some(self.clone()));
    }

    /// In bytes.
    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Permits beyond a lower limit stay valid.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// What C libraries hold, which the allocator does not count.
    #[inline]
    pub fn foreign_bytes(&self) -> usize {
        self.foreign.load(Relaxed)
    }

    /// With `used` bytes held.
    #[inline]
    pub fn pressure_at(&self, used: usize) -> Pressure {
        match self.limit() {
            limit if used < limit / 2 => Pressure::Normal,
            limit if used < limit => Pressure::High,
            _ => Pressure::Critical,
        }
    }
}

/// Memory that a peer has been promised and may fill at any time, as by a flow-control window. It
/// stays on its thread. An empty one costs nothing.
#[derive(Debug, Default)]
pub struct Permit(u32);

impl Permit {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.0 as usize
    }

    /// Fails under pressure, or if all permits together would have more than half of the budget.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let Ok(size) = u32::try_from(self.bytes().saturating_add(bytes)) else {
            return false;
        };
        let take = |budget: &Arc<Budget>| {
            let grown = |sum: usize| Some(sum + bytes).filter(|&sum| sum <= budget.limit() / 2);
            budget
                .promised
                .fetch_update(Relaxed, Relaxed, grown)
                .is_ok()
        };
        let is_granted = pressure() == Pressure::Normal
            && BUDGET.with_borrow(|budget| budget.as_ref().is_none_or(take));
        if is_granted {
            self.0 = size;
        }
        is_granted
    }

    /// Gives back `bytes`, or all that it has.
    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes());
        if bytes > 0 {
            self.0 -= bytes as u32;
            // The thread may be ending.
            let _ = BUDGET.try_with(|budget| {
                (budget.borrow().as_ref()).map(|budget| budget.promised.fetch_sub(bytes, Relaxed))
            });
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink(usize::MAX);
    }
}

/// The state of a compressor. All together get a quarter of the budget, so that they alone never
/// bring about pressure.
pub struct CodecMemory {
    budget: Option<Arc<Budget>>,
    bytes: usize,
    foreign_bytes: usize,
}

impl CodecMemory {
    /// `is_foreign` says that a C library allocates it.
    pub fn reserve(bytes: usize, is_foreign: bool) -> Option<Self> {
        let (budget, foreign_bytes) = (
            BUDGET.with_borrow(Clone::clone),
            bytes * usize::from(is_foreign),
        );
        if let Some(budget) = &budget {
            let grown = |sum: usize| Some(sum + bytes).filter(|&sum| sum <= budget.limit() / 4);
            budget.codecs.fetch_update(Relaxed, Relaxed, grown).ok()?;
            budget.foreign.fetch_add(foreign_bytes, Relaxed);
        }
        Some(Self {
            budget,
            bytes,
            foreign_bytes,
        })
    }
}

impl Drop for CodecMemory {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.codecs.fetch_sub(self.bytes, Relaxed);
            budget.foreign.fetch_sub(self.foreign_bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_share_half_of_the_budget_and_give_it_back() {
        Budget::new(200).install();
        let (mut first, mut second) = (Permit::default(), Permit::default());
        assert!(first.try_grow(70) && !second.try_grow(31) && second.try_grow(30));
        first.shrink(10);
        assert!(!second.try_grow(11) && second.try_grow(10));
        assert_eq!((first.bytes(), second.bytes()), (60, 40));
        drop(first);
        assert!(second.try_grow(60) && !second.try_grow(1) && !second.try_grow(usize::MAX));
    }

    #[test]
    fn under_pressure_nothing_grows_and_reads_are_small() {
        let budget = Budget::new(100);
        let found = [49, 50, 99, 100].map(|used| {
            set_pressure(budget.pressure_at(used));
            let is_granted = Permit::default().try_grow(1);
            (pressure(), is_granted, read_size(1 << 20), read_size(9))
        });
        let short = |pressure| (pressure, false, SMALL_READ, 9);
        let (high, critical) = (short(Pressure::High), short(Pressure::Critical));
        assert_eq!(
            found,
            [(Pressure::Normal, true, 1 << 20, 9), high, high, critical]
        );
    }
}

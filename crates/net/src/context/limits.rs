//! What all workers draw on, and which connections are closed when that runs short.

use super::table::{CHUNK_LEN, Chunk, Fate, Slot, Status, Table, lock};
use manyshake_budget::{Budget, Holder, Holding, Owner, Shares, shedding_order};
use manyshake_metrics::Event;
use manyshake_os::clock::coarse_millis;
use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A census is used for a millisecond for each this many connections, which keeps the making of them
/// to a few percent of a core.
const CENSUS_RATE: usize = 500;

/// The process's allocator.
#[derive(Clone, Copy)]
pub struct Heap {
    /// The bytes that it has given out.
    pub held: fn() -> usize,
    /// Has it free what the current thread keeps for reuse.
    pub trim: fn(),
    /// Gives free pages back to the system. It is slow.
    pub purge: fn(),
}

/// The connections and the memory of the whole process.
pub struct ConnectionLimits {
    pub(super) budget: Arc<Budget>,
    pub(super) heap: Heap,
    /// What the heap holds with no connection open, which is outside the budget.
    pub(super) baseline: AtomicUsize,
    pub(super) socket_bytes: AtomicUsize,
    /// Those whose fate [`Fate::is_counted`].
    pub(super) open: AtomicUsize,
    /// Those that are [`Fate::Evicted`], and still hold their memory.
    pub(super) evicted: AtomicUsize,
    pub(super) tables: Mutex<Vec<Arc<Table>>>,
    census: Mutex<Option<Census>>,
}

/// One whose heap counts as empty.
impl Default for ConnectionLimits {
    fn default() -> Self {
        Self::new(Heap {
            held: || 0,
            trim: || (),
            purge: || (),
        })
    }
}

impl ConnectionLimits {
    /// Each worker's settings give the limits themselves.
    pub fn new(heap: Heap) -> Self {
        Self {
            budget: Budget::new(usize::MAX),
            heap,
            baseline: (heap.held)().into(),
            socket_bytes: 0.into(),
            open: 0.into(),
            evicted: 0.into(),
            tables: Mutex::default(),
            census: Mutex::default(),
        }
    }

    /// Leaves all that the heap holds now outside the budget.
    pub fn exempt_heap(&self) {
        self.baseline.store((self.heap.held)(), Relaxed);
    }

    /// The bytes that count against `limits.memory`.
    #[inline]
    pub fn memory_used(&self) -> usize {
        let heap = (self.heap.held)().saturating_sub(self.baseline.load(Relaxed));
        heap + self.budget.foreign_bytes() + self.socket_bytes.load(Relaxed)
    }

    /// Closes one connection, if any is to give way to `newcomer`, and says why. An idle one meets
    /// the fate `of_idle`.
    pub(super) fn make_room(&self, newcomer: Owner, of_idle: Fate) -> Option<Event> {
        let (census, now) = (&mut *lock(&self.census), coarse_millis());
        census.take_if(|it| now.wrapping_sub(it.at) as usize >= it.all.len() / CENSUS_RATE);
        let census = census.get_or_insert_with(|| Census::take(self, now));
        while let Some(idle) = census.idle.pop() {
            if census.view.slot(idle).is_idle(now) && census.view.mark(self, idle, of_idle) {
                return Some(Event::ShedIdle);
            }
        }
        let holder = census.shares.yielding_to(newcomer)?;
        while let Some((seen, owner)) = census.next_of(holder, now) {
            if !holder.is_client() && !census.shares.outweighs(owner, newcomer) {
                census.yielding.1.push((seen, owner));
                break;
            } else if census.view.mark(self, seen, Fate::Evicted) {
                census.shares.remove(owner);
                census.shares.add(newcomer);
                return Some(Event::ShedForShare);
            }
        }
        None
    }

    /// Evicts connections that hold about `bytes`, unless earlier ones have yet to go. Returns how
    /// many, and whether there was none left.
    pub(super) fn shed(&self, bytes: usize) -> (usize, bool) {
        let _one_at_a_time = lock(&self.census);
        if self.evicted.load(Relaxed) > 0 {
            return (0, false);
        }
        let (view, now) = (View::of(self), coarse_millis());
        let holdings = view.connections().map(|(key, slot)| Holding {
            key,
            owner: slot.owner(),
            bytes: slot.bytes(),
            quiet_millis: slot.quiet_millis(now),
        });
        let holdings: Vec<_> = holdings.collect();
        let (all, mut count, mut freed) = (holdings.len(), 0, 0);
        // Their sizes are guesses, so what is really freed is measured before many more go.
        for holding in shedding_order(holdings).take(all / 8 + 1) {
            if freed < bytes && view.mark(self, holding.key, Fate::Evicted) {
                (count, freed) = (count + 1, freed + holding.bytes);
            }
        }
        (count, all == 0)
    }

    /// Changes a connection's fate, unless its status is no longer `seen`.
    pub(super) fn turn(&self, slot: &Slot, seen: Status, fate: Fate) -> bool {
        // First, since its worker may drop it at once.
        let count = |fate: Fate, change: fn(&AtomicUsize, usize, _) -> usize| match fate {
            Fate::Evicted => drop(change(&self.evicted, 1, Relaxed)),
            _ if fate.is_counted() => drop(change(&self.open, 1, Relaxed)),
            _ => {}
        };
        count(fate, AtomicUsize::fetch_add);
        let has_turned = slot.turn(seen, fate);
        count(
            if has_turned { seen.fate() } else { fate },
            AtomicUsize::fetch_sub,
        );
        has_turned
    }
}

/// One connection, as it was when it was seen.
#[derive(Clone, Copy)]
struct Seen {
    worker: u16,
    key: u32,
    status: Status,
}

/// The slots of all workers.
struct View(Vec<(Arc<Table>, Vec<Chunk>)>);

impl View {
    fn of(limits: &ConnectionLimits) -> Self {
        let own = |table: &Arc<Table>| (table.clone(), lock(&table.chunks).clone());
        Self(lock(&limits.tables).iter().map(own).collect())
    }

    fn connections(&self) -> impl Iterator<Item = (Seen, &Slot)> {
        let slots = (0..).zip(&self.0).flat_map(|(worker, (_, chunks))| {
            let slots = (0..).zip(chunks.iter().flat_map(|chunk| chunk.iter()));
            slots.map(move |(key, slot)| {
                (
                    Seen {
                        worker,
                        key,
                        status: slot.status(),
                    },
                    slot,
                )
            })
        });
        slots.filter(|(seen, _)| !matches!(seen.status.fate(), Fate::Vacant | Fate::Evicted))
    }

    fn slot(&self, Seen { worker, key, .. }: Seen) -> &Slot {
        &self.0[usize::from(worker)].1[key as usize / CHUNK_LEN][key as usize % CHUNK_LEN]
    }

    /// Returns false if it has gone or been marked meanwhile.
    fn mark(&self, limits: &ConnectionLimits, seen: Seen, fate: Fate) -> bool {
        let has_turned = limits.turn(self.slot(seen), seen.status, fate);
        if has_turned {
            let table = &self.0[usize::from(seen.worker)].0;
            lock(&table.marked).push(seen.key);
            table.notify.notify_one();
        }
        has_turned
    }
}

/// Who had the open connections at one time.
struct Census {
    at: u32,
    view: View,
    all: Vec<(Seen, Owner)>,
    shares: Shares,
    /// The one that has been idle for longest comes last.
    idle: Vec<Seen>,
    /// The connections of the last holder that had to give way. The next to go comes last.
    yielding: (Option<Holder>, Vec<(Seen, Owner)>),
}

impl Census {
    fn take(limits: &ConnectionLimits, at: u32) -> Self {
        let (view, mut shares) = (View::of(limits), Shares::default());
        let (mut all, mut idle) = (Vec::new(), Vec::new());
        for (seen, slot) in view
            .connections()
            .filter(|(seen, _)| seen.status.fate().is_counted())
        {
            let owner = slot.owner();
            shares.add(owner);
            all.push((seen, owner));
            idle.extend(slot.is_idle(at).then(|| (slot.quiet_millis(at), seen)));
        }
        idle.sort_unstable_by_key(|&(quiet, _)| quiet);
        Self {
            at,
            view,
            all,
            shares,
            idle: idle.into_iter().map(|(_, seen)| seen).collect(),
            yielding: (None, Vec::new()),
        }
    }

    fn next_of(&mut self, holder: Holder, now: u32) -> Option<(Seen, Owner)> {
        if self.yielding.0 != Some(holder) {
            let mut own: Vec<_> = self
                .all
                .iter()
                .copied()
                .filter(|it| holder.includes(it.1))
                .collect();
            own.sort_by_cached_key(|&(seen, owner)| {
                let slot = self.view.slot(seen);
                (
                    self.shares.weight(owner),
                    Reverse(slot.is_busy()),
                    slot.quiet_millis(now),
                )
            });
            self.yielding = (Some(holder), own);
        }
        self.yielding.1.pop()
    }
}

//! Measures a worker's memory, and closes its connections when they must make room.

use super::Context;
use super::table::{Fate, Stage, lock};
use manyshake_budget::Pressure;
use manyshake_metrics::{Event, log_limits};
use manyshake_os::clock::coarse_millis;
use manyshake_os::stream::buffers;
use manyshake_os::turn::yield_now;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// One shedding frees this part of the budget besides the excess, so that the next is not due at once.
const SHED_PART: usize = 16;
/// The longest that connections wait for memory, in case a worker with victims is stuck.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

impl Context {
    /// Wakes the connections that any worker has marked, and sheds for memory. It never ends.
    pub async fn shed(&self) {
        loop {
            self.connections.table.notify.notified().await;
            self.wake_marked();
            if !self.connections.paused.borrow().is_empty() {
                self.free_memory().await;
                // Free pages are not counted, and blocks of other sizes may not fit into them.
                (self.limits.heap.purge)();
                (self.connections.paused.take().into_iter()).for_each(Waker::wake);
            }
        }
    }

    /// To be called once a second.
    pub fn sweep(&self) {
        (self.limits.heap.trim)();
        self.limits
            .baseline
            .fetch_min((self.limits.heap.held)(), Relaxed);
        self.is_overdrawn.set(false);
        self.handshake_gate.sweep();
        self.audit_all_sockets();
        // Sockets fill without a task's running, so a task may not be there to notice.
        if self.update_pressure() == Pressure::Critical {
            (self.connections.paused.borrow_mut()).push(Waker::noop().clone());
            self.connections.table.notify.notify_one();
        }
        let is_short = self.limits.memory_used() / 3 >= self.limits.budget.limit() / 4;
        let (now, unused_time) = (coarse_millis(), self.settings().first_request_time);
        for (key, task) in &*self.connections.tasks.borrow() {
            let slot = self.connections.slot(key as u32);
            let status = slot.status();
            let is_late = || Duration::from_millis(slot.quiet_millis(now).into()) >= unused_time;
            let (fate, reason) = match status.fate() {
                Fate::Open if is_short && slot.is_idle(now) => {
                    (Fate::Closing, Some(Event::ShedIdle))
                }
                Fate::Open if slot.is_in(Stage::Unused) && is_late() => {
                    (Fate::Closing, Some(Event::ShedUnused))
                }
                Fate::Closing => (Fate::Overdue, None),
                Fate::Overdue if slot.is_busy() && !slot.is_in(Stage::Unused) => {
                    (Fate::Draining, None)
                }
                Fate::Overdue => (Fate::Evicted, None),
                _ => continue,
            };
            if self.limits.turn(&slot, status, fate) {
                reason.inspect(|&reason| self.metrics.count(reason));
                task.wake_by_ref();
            }
        }
    }

    /// Sets the thread's pressure. It makes system calls only after many bytes have moved.
    #[inline]
    pub(super) fn update_pressure(&self) -> Pressure {
        if buffers::unaudited() > self.audit_bytes.get() {
            self.audit_marked_sockets();
        }
        let pressure = self.limits.budget.pressure_at(self.limits.memory_used());
        manyshake_budget::set_pressure(pressure);
        pressure
    }

    async fn free_memory(&self) {
        let began = Instant::now();
        (self.limits.heap.trim)();
        // What a socket held when it was last asked may have been delivered long since.
        self.audit_all_sockets();
        while self.update_pressure() == Pressure::Critical {
            let limit = self.limits.budget.limit();
            let excess = self.limits.memory_used().saturating_sub(limit);
            let (count, is_all) = self.limits.shed(excess + limit / SHED_PART);
            if count > 0 {
                self.report_shed(Event::ShedForMemory, count, "memory");
            }
            if is_all {
                if log_limits::OVERLOADS.allows() {
                    tracing::warn!(
                        "the configuration and the caches alone fill `limits.memory`, so they are left out of it; raise it"
                    );
                }
                return self.limits.exempt_heap();
            }
            // Tasks that are ready now can be evicted without the wait for a timer.
            self.wake_marked();
            yield_now().await;
            if self.limits.evicted.load(Relaxed) > 0 {
                if began.elapsed() >= LONGEST_PAUSE {
                    return self.is_overdrawn.set(true);
                }
                tokio::select! {
                    () = self.connections.table.notify.notified() => self.wake_marked(),
                    () = sleep(Duration::from_millis(1)) => {}
                }
            }
        }
    }

    fn wake_marked(&self) {
        let tasks = self.connections.tasks.borrow();
        let marked = std::mem::take(&mut *lock(&self.connections.table.marked));
        let marked = marked.iter().filter_map(|&key| tasks.get(key as usize));
        marked.for_each(Waker::wake_by_ref);
    }

    #[cold]
    fn audit_marked_sockets(&self) {
        buffers::audit_marked(|owner, before, now| self.charge(owner, before, now));
        self.publish_socket_bytes();
    }

    fn audit_all_sockets(&self) {
        for (key, _) in &*self.connections.tasks.borrow() {
            self.connections
                .slot(key as u32)
                .socket_kib
                .store(0, Relaxed);
        }
        let time = coarse_millis();
        buffers::audit_all(|owner, before, now| {
            self.charge(owner, 0, now);
            // A slow peer takes from the kernel for a long time without its task's running.
            if (1..before).contains(&now) {
                self.connections.slot(owner).active_at.store(time, Relaxed);
            }
        });
        self.publish_socket_bytes();
    }

    fn charge(&self, connection: u32, before: u32, now: u32) {
        let kib = &self.connections.slot(connection).socket_kib;
        kib.store(
            kib.load(Relaxed).saturating_sub(before).saturating_add(now),
            Relaxed,
        );
    }

    pub(super) fn publish_socket_bytes(&self) {
        let total = buffers::total();
        let change = total.wrapping_sub(self.socket_bytes.replace(total));
        self.limits.socket_bytes.fetch_add(change, Relaxed);
    }
}

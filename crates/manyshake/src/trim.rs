//! Gives free memory back to the system when the server has gone quiet.
//!
//! mimalloc purges a free page four seconds later, and only from within a call that finds that time
//! over. A quiet server makes no such call.

use manyshake_os::fiber;
use manyshake_os::process::{process_cpu_time, thread_cpu_time};
use std::time::Duration;

/// How often [`MemoryTrimmer::tick`] is to be called.
pub const TICK: Duration = Duration::from_secs(1);
/// With more CPU time than this in a tick, free pages would soon be wanted again.
const QUIET: Duration = Duration::from_millis(10);
/// In a row. After a trim the next handshakes map their stacks and pages anew, so a pause between two
/// waves of clients must not count.
const QUIET_TICKS: u32 = 10;
/// With less than this since its last trim, a thread has freed next to nothing.
const WORTH_A_TRIM: Duration = Duration::from_millis(1);

/// One for each thread, since only a page's own thread can find that it is free.
#[derive(Default)]
pub struct MemoryTrimmer {
    /// CPU times: the thread's and the process's at the last tick, and the thread's at the last trim.
    thread: Duration,
    process: Duration,
    trimmed: Duration,
    /// Since the last trim or busy tick.
    quiet_ticks: u32,
}

impl MemoryTrimmer {
    pub fn tick(&mut self) {
        let is_quiet = |last: &mut Duration, now| now - std::mem::replace(last, now) < QUIET;
        let is_all_quiet = is_quiet(&mut self.process, process_cpu_time());
        let is_own_quiet = is_quiet(&mut self.thread, thread_cpu_time());
        self.quiet_ticks = if is_own_quiet {
            self.quiet_ticks.saturating_add(1)
        } else {
            0
        };
        if self.quiet_ticks >= QUIET_TICKS && self.thread - self.trimmed >= WORTH_A_TRIM {
            fiber::free_stacks();
            // With force it purges the free pages of all threads, and at once.
            mimalloc::collect(is_all_quiet);
            (self.trimmed, self.quiet_ticks) = (thread_cpu_time(), 0);
        }
    }

    /// For a thread with no tick of its own.
    pub async fn run(mut self) {
        loop {
            tokio::time::sleep(TICK).await;
            self.tick();
        }
    }
}

//! Decides for one worker which jobs go to a GPU. It does no I/O and reads no clock.
//!
//! A job goes if the GPU would finish it sooner than the CPU. The CPU's time is judged from the
//! backlog that the worker would have with no GPU, not only from the one that it has: that is
//! empty as soon as offloading works, and going by it would keep the CPU signing flat out. The
//! break-even is thus the GPU's measured wait over the CPU's measured cost, in jobs.

use std::time::{Duration, Instant};

/// A busy worker signs for one part in this many of its time, and serves sockets for the rest.
const SIGNING_SHARE: u32 = 2;
/// The imagined backlog stops at this many of the GPU's latencies. So it is soon forgotten when
/// the load ends, and a GPU that falls further behind than this shares the work with the CPU.
const MEMORY: u32 = 4;

/// One worker's memory of its recent load.
#[derive(Debug, Default)]
pub struct Offload {
    /// When the CPU would be free, had it kept every job.
    busy_until: Option<Instant>,
}

/// How long a GPU takes over one more job.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// When it has nothing else to do.
    pub unloaded: Duration,
    /// With what it has now.
    pub wait: Duration,
}

impl Offload {
    /// Whether a job that arrives `now` should go to the GPU. It would `cost` the CPU this much,
    /// after the `queued` jobs that the CPU has already.
    pub fn prefers_gpu(
        &mut self,
        now: Instant,
        cost: Duration,
        queued: usize,
        gpu: Estimate,
    ) -> bool {
        let imagined = self.busy_until.map_or(Duration::ZERO, |until| until - now);
        let turn = cost * SIGNING_SHARE;
        self.busy_until = Some(now + (imagined + turn).min(gpu.unloaded * MEMORY));
        gpu.wait < imagined.max(turn * queued as u32) + cost
    }
}

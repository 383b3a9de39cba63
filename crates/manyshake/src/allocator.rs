//! The global allocator.

use manyshake_net::Heap;
use manyshake_os::recycle::Recycling;
use mimalloc::MiMalloc;

/// A handshake makes some 160 small allocations, and glibc's allocator is slow with those.
#[global_allocator]
pub static ALLOCATOR: Recycling<MiMalloc> = Recycling::new(MiMalloc);

pub const HEAP: Heap = Heap {
    held: || ALLOCATOR.held(),
    trim: || ALLOCATOR.give_back(),
    purge: || mimalloc::collect(true),
};

/// What reloads have added to the heap, which is outside `limits.memory` like the first configuration.
#[derive(Default)]
pub struct ReloadedMemory {
    bytes: isize,
    largest_load: isize,
}

impl ReloadedMemory {
    /// `change` is what [`Recycling::exempt`] has found for a load.
    pub fn add(&mut self, change: isize) {
        self.bytes += change;
        self.largest_load = self.largest_load.max(change);
    }

    /// Drops a configuration. Parts that open connections still use are freed later and unseen, so
    /// the sum has a cap, or it would grow with each reload.
    pub fn free(&mut self, configuration: impl Sized) {
        self.bytes += ALLOCATOR.exempt(|| drop(configuration)).1;
        let excess = (self.bytes - 2 * self.largest_load).max(0);
        self.bytes -= excess;
        ALLOCATOR.count(excess);
    }
}

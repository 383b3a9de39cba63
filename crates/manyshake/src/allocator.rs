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
};

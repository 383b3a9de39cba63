//! An allocator that lets a test look at the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::asm;
use std::cell::Cell;

/// Reads memory that Rust regards as uninitialised or as someone else's.
pub fn peek(address: usize) -> u64 {
    let word;
    // SAFETY: the callers stay within this thread's stack or a live allocation.
    unsafe { asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(nostack)) };
    word
}

thread_local! {
    /// While it is `Some`, counts the non-zero bytes that this thread frees.
    pub static FREED_NONZERO: Cell<Option<usize>> = const { Cell::new(None) };
    /// Its address and length.
    pub static LAST_ALLOCATION: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

struct Watcher;

// SAFETY: every request is passed to the system allocator unchanged.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's obligations are the same.
        let pointer = unsafe { System.alloc(layout) };
        LAST_ALLOCATION.set((pointer as usize, layout.size()));
        pointer
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        if let Some(count) = FREED_NONZERO.get() {
            let words = (0..layout.size())
                .step_by(8)
                .map(|i| peek(pointer as usize + i));
            let bytes = words.flat_map(u64::to_le_bytes).take(layout.size());
            FREED_NONZERO.set(Some(count + bytes.filter(|&byte| byte != 0).count()));
        }
        // SAFETY: the caller's obligations are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

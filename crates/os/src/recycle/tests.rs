//! Random use of the allocator, over a source that checks what it is given back.

use super::*;
use std::alloc::System;
use std::collections::BTreeMap;
use std::slice;
use std::sync::Mutex;

/// The layout of each block that is out, by its address.
#[derive(Default)]
struct Ledger(Mutex<BTreeMap<usize, Layout>>);

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Ledger {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller vouches.
        let block = unsafe { System.alloc(layout) };
        self.0.lock().unwrap().insert(block.addr(), layout);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        assert_eq!(self.0.lock().unwrap().remove(&block.addr()), Some(layout));
        // SAFETY: as the caller vouches.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Fills each block with a byte of its own, and sees that it stays so. Returns the blocks still out.
fn churn(allocator: &Recycling<Ledger>) -> usize {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
    for step in 0..20_000 {
        if step % 500 == 0 {
            let out: usize = allocator
                .source
                .0
                .lock()
                .unwrap()
                .values()
                .map(Layout::size)
                .sum();
            assert!(allocator.held().abs_diff(out) < UNCOUNTED);
        }
        let most = (2 * LARGEST) >> rng.usize(..10);
        let (mut size, is_growing) = (rng.usize(1..=most), step < 10_000);
        if rng.u8(..50) == 0 {
            size = BUFFER_SIZES[rng.usize(..BUFFER_SIZES.len())] + rng.usize(..3) - 1;
        }
        let action = if live.is_empty() { 0 } else { rng.u8(..5) };
        // SAFETY: each block is used only while it is live, and within its layout.
        unsafe {
            let (block, layout) = if action == 0 || (action <= 2 && is_growing) {
                let layout = Layout::from_size_align(size, 1 << rng.usize(..7)).unwrap();
                let block = match rng.bool() {
                    true => allocator.alloc(layout),
                    false => allocator.alloc_zeroed(layout),
                };
                (block, layout)
            } else {
                let (block, old, byte) = live.swap_remove(rng.usize(..live.len()));
                assert_eq!(
                    slice::from_raw_parts(block, old.size()),
                    vec![byte; old.size()]
                );
                if action < 4 {
                    allocator.dealloc(block, old);
                    continue;
                }
                let (block, kept) = (allocator.realloc(block, old, size), size.min(old.size()));
                assert_eq!(slice::from_raw_parts(block, kept), vec![byte; kept]);
                (block, Layout::from_size_align(size, old.align()).unwrap())
            };
            let given = allocator.source.0.lock().unwrap()[&block.addr()];
            assert!(given.size() >= size && given.align() >= layout.align());
            block.write_bytes(step as u8, size);
            live.push((block, layout, step as u8));
        }
    }
    for (block, layout, _) in live {
        // SAFETY: it is live, and has this layout.
        unsafe { allocator.dealloc(block, layout) };
    }
    allocator.source.0.lock().unwrap().len()
}

#[test]
fn blocks_keep_their_bytes_and_only_a_threads_first_allocator_keeps_some() {
    let [first, second] =
        [(); 2].map(|()| &*Box::leak(Box::new(Recycling::new(Ledger::default()))));
    assert_eq!(churn(first), 0);
    first.adopt_thread();
    second.adopt_thread();
    assert!((MOST_KEPT..=MOST_KEPT * CLASS_COUNT).contains(&churn(first)));
    let kept = first.source.0.lock().unwrap().clone();
    for size in BUFFER_SIZES {
        let count = kept.values().filter(|layout| layout.size() == size).count();
        assert!((1..=MOST_BUFFERS).contains(&count));
    }
    assert_eq!(churn(second), 0);
    second.give_back();
    assert_eq!(*first.source.0.lock().unwrap(), kept);
    first.give_back();
    assert!(first.source.0.lock().unwrap().is_empty());
}

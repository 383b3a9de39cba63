//! Each thread's working space, which keeps a pass off the allocator and its stack small.

use std::cell::RefCell;
use std::mem::{MaybeUninit, take};

/// The most operations in a pass. More would gain little from sharing an inversion, and would
/// outgrow the first-level cache.
pub const PASS: usize = 32;

/// Enough for a pass of signatures, which takes the most.
const LINES: usize = (32 << 10) / size_of::<CacheLine>();

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "lists are cast from it")] [u8; 64]);

thread_local! {
    static SPACE: RefCell<Box<[MaybeUninit<CacheLine>]>> = RefCell::new(Box::new_uninit_slice(LINES));
}

/// The part of the space that no list has taken.
pub struct Scratch<'a>(&'a mut [MaybeUninit<CacheLine>]);

impl<'a> Scratch<'a> {
    /// Lends the space to `work`, and then wipes as much as it took.
    pub fn with<T>(work: impl FnOnce(&mut Scratch<'_>) -> T) -> T {
        SPACE.with_borrow_mut(|space| {
            let mut scratch = Scratch(space);
            let result = work(&mut scratch);
            let taken = LINES - scratch.0.len();
            space[..taken].fill(MaybeUninit::zeroed());
            zeroize::optimization_barrier(&space[..taken]);
            result
        })
    }

    /// A list of `item(0)` to `item(len - 1)`, made in that order.
    #[inline(always)]
    pub fn list<T: Copy>(&mut self, len: usize, mut item: impl FnMut(usize) -> T) -> &'a mut [T] {
        const { assert!(align_of::<T>() <= align_of::<CacheLine>()) };
        let count = (len * size_of::<T>()).div_ceil(size_of::<CacheLine>());
        let lines;
        (lines, self.0) = take(&mut self.0).split_at_mut(count);
        let start = lines.as_mut_ptr().cast::<T>();
        for index in 0..len {
            let item = item(index);
            // SAFETY: the lines are ours alone, aligned for `T`, and hold `len` of them.
            unsafe { start.add(index).write(item) };
        }
        // SAFETY: as above, and each was just written.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }
}

//! A front for the allocator that hands out the block that was freed last.
//!
//! mimalloc goes through a whole page before it uses a freed block again, so on a worker with many
//! connections nearly every small allocation misses the cache. The block freed last is still warm.
//!
//! It also counts what is held. A block that is handed out again costs no count.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// Every block that is kept has this alignment, and a multiple of it as its size.
const STEP: usize = 16;
/// mimalloc's own, so that rounding up to them wastes nothing.
#[rustfmt::skip]
const SIZES: [u16; 28] = [
    16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512,
    640, 768, 896, 1024, 1280, 1536, 1792, 2048, 2560, 3072, 3584, 4096,
];
const LARGEST: usize = SIZES[SIZES.len() - 1] as usize;
/// Blocks of each size that a thread keeps: 6.5 MiB at most in all. QUIC frees those of all the
/// responses that one batch of datagrams acknowledges.
const MOST_KEPT: usize = 256;

/// Blocks of just these sizes are kept too. mimalloc would take each from fresh pages.
pub const BUFFER_SIZES: [usize; 3] = [128 << 10, 256 << 10, 512 << 10];
/// Of each: 3.5 MiB at most in all.
const MOST_BUFFERS: usize = 4;
const CLASS_COUNT: usize = SIZES.len() + BUFFER_SIZES.len();

/// An adopted thread adds to the shared count in pieces of this size.
const UNCOUNTED: usize = 128 << 10;

/// For each number of steps, the position of the least of [`SIZES`] that has as many.
const CLASSES: [u8; LARGEST / STEP + 1] = {
    let (mut classes, mut steps, mut class) = ([0; _], 0, 0);
    while steps < classes.len() {
        class += (steps * STEP > SIZES[class] as usize) as usize;
        classes[steps] = class as u8;
        steps += 1;
    }
    classes
};

thread_local! {
    static KEPT: Kept = const {
        Kept {
            owner: Cell::new(ptr::null()),
            uncounted: Cell::new(0),
            exempted: Cell::new(None),
            stacks: [const { Stack::new() }; CLASS_COUNT],
        }
    };
}

/// Takes memory from `A`, and keeps some blocks for the threads that [`Self::adopt_thread`].
#[repr(C)]
pub struct Recycling<A> {
    /// Gives each an address of its own, by which a thread knows whose blocks it keeps.
    identity: u8,
    source: A,
    held: AtomicIsize,
}

impl<A> Recycling<A> {
    #[allow(missing_docs)]
    pub const fn new(source: A) -> Self {
        Self {
            identity: 0,
            source,
            held: AtomicIsize::new(0),
        }
    }

    /// Has the current thread keep blocks. They are lost when it ends, so it should be long-lived.
    pub fn adopt_thread(&'static self) {
        KEPT.with(|kept| {
            if kept.owner.get().is_null() {
                for (class, stack) in (0..).map(Class).zip(&kept.stacks) {
                    let slots = vec![Cell::new(ptr::null_mut()); class.most_kept()];
                    stack.slots.set(slots.leak());
                }
                kept.owner.set(&self.identity);
            }
        });
    }

    /// The bytes that all threads have from `A`, kept blocks too, to within 128 KiB for each adopted
    /// thread.
    #[inline]
    pub fn held(&self) -> usize {
        self.held.load(Relaxed).max(0) as usize
    }

    /// Runs `work`, and leaves what it allocates and frees out of [`Self::held`]. Returns the sum of
    /// that too. Whatever it has allocated is still taken off when it is freed later.
    pub fn exempt<T>(&self, work: impl FnOnce() -> T) -> (T, isize) {
        let outer = KEPT.with(|kept| kept.exempted.replace(Some(0)));
        let result = catch_unwind(AssertUnwindSafe(work));
        let change = KEPT.with(|kept| kept.exempted.replace(outer));
        let result = result.unwrap_or_else(|panic| resume_unwind(panic));
        (result, change.unwrap_or(0))
    }

    /// Adds to [`Self::held`].
    #[cold]
    pub fn count(&self, change: isize) {
        KEPT.with(|kept| {
            if let Some(sum) = kept.exempted.get() {
                return kept.exempted.set(Some(sum + change));
            }
            let is_ours = ptr::eq(kept.owner.get(), &self.identity);
            let change = change + if is_ours { kept.uncounted.take() } else { 0 };
            if is_ours && change.unsigned_abs() < UNCOUNTED {
                kept.uncounted.set(change);
            } else {
                self.held.fetch_add(change, Relaxed);
            }
        });
    }

    /// Counts a block that is to be taken from `A`, and returns its layout there.
    fn taking(&self, class: Option<Class>, layout: Layout) -> Layout {
        let layout = class.map_or(layout, Class::layout);
        self.count(layout.size() as isize);
        layout
    }

    /// Likewise for one that is to go back.
    fn returning(&self, class: Option<Class>, layout: Layout) -> Layout {
        let layout = class.map_or(layout, Class::layout);
        self.count(-(layout.size() as isize));
        layout
    }

    fn with_stack<T>(&self, class: Class, work: impl FnOnce(&Stack) -> Option<T>) -> Option<T> {
        KEPT.with(|kept| {
            let is_ours = ptr::eq(kept.owner.get(), &self.identity);
            kept.stacks.get(class.0).filter(|_| is_ours).and_then(work)
        })
    }
}

impl<A: GlobalAlloc> Recycling<A> {
    /// Returns all that the current thread keeps to `A`. A thread that frees what others have
    /// allocated would else fill its stacks for good, and each block pins a page.
    pub fn give_back(&self) {
        for class in (0..CLASS_COUNT).map(Class) {
            while let Some(block) = self.with_stack(class, Stack::pop) {
                // SAFETY: the block came from `source` with this layout, and nothing else has it.
                unsafe {
                    self.source
                        .dealloc(block, self.returning(None, class.layout()))
                }
            }
        }
    }

    /// Apart, so that to hand out a kept block saves no registers.
    ///
    /// # Safety
    ///
    /// As for [`GlobalAlloc::alloc`].
    #[inline(never)]
    unsafe fn alloc_from_source(&self, layout: Layout) -> *mut u8 {
        // SAFETY: no class is empty, and the caller's layout is not.
        unsafe { self.source.alloc(self.taking(Class::of(layout), layout)) }
    }

    /// # Safety
    ///
    /// As for [`GlobalAlloc::dealloc`].
    #[inline(never)]
    unsafe fn dealloc_to_source(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `source` with this layout.
        unsafe { (self.source).dealloc(block, self.returning(Class::of(layout), layout)) }
    }
}

// SAFETY: `source` sees a block of a class only with that class's layout, which holds every layout
// of the class. A block is on one stack at most, and only from `dealloc` until the next `alloc`.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Recycling<A> {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = Class::of(layout);
        let kept = class.and_then(|class| self.with_stack(class, Stack::pop));
        // SAFETY: the caller's layout is not empty.
        kept.unwrap_or_else(|| unsafe { self.alloc_from_source(layout) })
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let class = Class::of(layout);
        let keep = |class| self.with_stack(class, |stack| stack.push(block));
        if class.and_then(keep).is_none() {
            // SAFETY: the caller vouches for the block and its layout.
            unsafe { self.dealloc_to_source(block, layout) }
        }
    }

    /// Only `source` knows which pages are zero already, and need not be touched.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: no class is empty, and the caller's layout is not.
        unsafe { (self.source).alloc_zeroed(self.taking(Class::of(layout), layout)) }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches that `size` makes a layout with this alignment.
        let new = unsafe { Layout::from_size_align_unchecked(size, old.align()) };
        match (Class::of(old), Class::of(new)) {
            (None, None) => {
                self.count(size as isize - old.size() as isize);
                // SAFETY: the block came from `source` with this layout, and will go back with `new`.
                unsafe { self.source.realloc(block, old, size) }
            }
            (before, after) if before == after => block,
            // SAFETY: both blocks hold the bytes copied, and they are distinct since both are live.
            _ => unsafe {
                let moved = self.alloc(new);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, old.size().min(size));
                    self.dealloc(block, old);
                }
                moved
            },
        }
    }
}

/// A position in [`SIZES`] followed by [`BUFFER_SIZES`].
#[derive(Clone, Copy, PartialEq)]
struct Class(usize);

impl Class {
    #[inline]
    fn of(layout: Layout) -> Option<Self> {
        let class = match CLASSES.get(layout.size().div_ceil(STEP)) {
            Some(&class) => class.into(),
            None => SIZES.len() + BUFFER_SIZES.iter().position(|&it| it == layout.size())?,
        };
        (layout.align() <= STEP).then_some(Self(class))
    }

    fn most_kept(self) -> usize {
        if self.0 < SIZES.len() {
            MOST_KEPT
        } else {
            MOST_BUFFERS
        }
    }

    #[inline]
    fn layout(self) -> Layout {
        let size = match SIZES.get(self.0) {
            Some(&size) => size.into(),
            None => BUFFER_SIZES[self.0 - SIZES.len()],
        };
        // SAFETY: `STEP` is a power of two, and no size is near `isize::MAX`.
        unsafe { Layout::from_size_align_unchecked(size, STEP) }
    }
}

struct Kept {
    owner: Cell<*const u8>,
    uncounted: Cell<isize>,
    /// The sum so far, within [`Recycling::exempt`].
    exempted: Cell<Option<isize>>,
    stacks: [Stack; CLASS_COUNT],
}

/// Free blocks of one class. They are not linked through themselves, since to follow a link out of
/// a block that has left the cache would stall each allocation.
struct Stack {
    slots: Cell<&'static [Cell<*mut u8>]>,
    len: Cell<usize>,
}

impl Stack {
    const fn new() -> Self {
        Self {
            slots: Cell::new(&[]),
            len: Cell::new(0),
        }
    }

    #[inline]
    fn pop(&self) -> Option<*mut u8> {
        self.len.set(self.len.get().checked_sub(1)?);
        self.slots.get().get(self.len.get()).map(Cell::get)
    }

    /// `None` if the stack is full. `block` is of its class, and nothing else uses it.
    #[inline]
    fn push(&self, block: *mut u8) -> Option<()> {
        self.slots.get().get(self.len.get())?.set(block);
        self.len.update(|len| len + 1);
        Some(())
    }
}

#[cfg(test)]
mod tests;

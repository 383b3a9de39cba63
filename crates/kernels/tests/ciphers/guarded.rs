//! Memory beside which any access faults.

#![allow(unsafe_code)]

/// Memory with inaccessible pages on both sides.
pub struct Guarded(*mut libc::c_void);

impl Guarded {
    /// The size of the memory and of each guard: a multiple of any page size.
    pub const LEN: usize = 1 << 16;

    pub fn new() -> Guarded {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping, of which only the middle third is opened.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                3 * Self::LEN,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            let access = libc::PROT_READ | libc::PROT_WRITE;
            assert_eq!(libc::mprotect(start.add(Self::LEN), Self::LEN, access), 0);
            Guarded(start)
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the middle third is readable, writable, and borrowed through `self`.
        unsafe { std::slice::from_raw_parts_mut(self.0.add(Self::LEN).cast(), Self::LEN) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { libc::munmap(self.0, 3 * Self::LEN) };
    }
}

//! Allocations, each backed by a file so that a test can see what is in it.

use crate::control::FOLDER;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::Arc;

/// Device addresses start here, where the host code cannot read or write them by mistake.
const DEVICE_BASE: u64 = 1 << 62;
const DEVICE_SPACING: u64 = 1 << 32;

/// A shared mapping of a file.
pub struct Mapping {
    start: usize,
    len: usize,
}

/// The live allocations of one kind in one context, each with the address that callers use.
#[derive(Clone, Default)]
pub struct AddressSpace(Vec<(u64, Arc<Mapping>)>);

impl Mapping {
    pub fn new(device: usize, len: usize) -> Option<Self> {
        let prefix = format!("memory-{device}-");
        let named = tempfile::Builder::new()
            .prefix(&prefix)
            .tempfile_in(&*FOLDER);
        let (file, _) = named.ok()?.keep().ok()?;
        file.set_len(len as u64).ok()?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let descriptor = file.as_raw_fd();
        // SAFETY: a new mapping, at an address of the kernel's choice, disturbs nothing.
        let start = unsafe { libc::mmap(null_mut(), len, access, libc::MAP_SHARED, descriptor, 0) };
        let start = (start != libc::MAP_FAILED).then_some(start as usize)?;
        Some(Self { start, len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no `AddressSpace` refers to it any more.
        unsafe { libc::munmap(self.start as *mut _, self.len) };
    }
}

impl AddressSpace {
    pub fn add_pinned(&mut self, mapping: Mapping) -> u64 {
        self.add(mapping.start as u64, mapping)
    }

    pub fn add_on_device(&mut self, mapping: Mapping) -> u64 {
        let last = self.0.last().map_or(DEVICE_BASE, |(address, _)| *address);
        self.add(last + DEVICE_SPACING, mapping)
    }

    fn add(&mut self, address: u64, mapping: Mapping) -> u64 {
        self.0.push((address, Arc::new(mapping)));
        address
    }

    pub fn free(&mut self, address: u64) -> Option<()> {
        let position = self.0.iter().position(|(start, _)| *start == address)?;
        self.0.remove(position);
        Some(())
    }

    /// Where these bytes are, if one allocation holds them all. The pointer lives as long as `self`.
    pub fn find(&self, address: u64, len: usize) -> Option<*mut u8> {
        self.0.iter().find_map(|(start, mapping)| {
            let offset = usize::try_from(address.checked_sub(*start)?).ok()?;
            (offset.checked_add(len)? <= mapping.len).then(|| (mapping.start + offset) as *mut u8)
        })
    }
}

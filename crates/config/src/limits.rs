//! The `[limits]` table, and defaults for it that fit the machine.

use crate::forms::parse;
use crate::values::Size;
use manyshake_os::{fiber, memory, process};
use serde::Deserialize;

/// The other half is for the program, the configuration, stacks and the allocator's own waste.
const MEMORY_PART: u64 = 2;
const LEAST_DISK_SPACE: u64 = 1 << 20;
const LEAST_MEMORY: u64 = 16 << 20;
/// Allowed for the average connection. An idle one takes far less, and a stalled one can take more.
const CONNECTION_BYTES: u64 = 64 << 10;
/// A response that its client does not read holds up to 160 KiB.
const REQUEST_BYTES: u64 = 256 << 10;
/// The streams of two connections.
const FEWEST_REQUESTS: usize = 512;
/// A handshake can be made to hold 128 KiB, and all of them together get a quarter of the memory.
const HANDSHAKE_BYTES: u64 = 4 * (128 << 10);
/// Below this, honest clients would push one another out.
const FEWEST_HANDSHAKES: usize = 64;

/// Each is for the whole process.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    memory: Option<Memory>,
    connections: Option<Limit>,
    requests: Option<Limit>,
    handshakes: Option<Limit>,
    signatures: Option<Limit>,
    buffer_files: Option<DiskSpace>,
}

#[derive(Clone, Copy)]
struct Limit(usize);

parse!(Limit, |text| match text.parse() {
    Ok(count @ 1..) => Ok(Self(count)),
    _ => Err(
        "give a whole number above zero, or leave it out for a limit that fits the machine".into()
    ),
});

#[derive(Clone, Copy)]
struct Memory(u64);

parse!(Memory, |text| match text.parse() {
    Ok(Size(bytes @ LEAST_MEMORY..)) => Ok(Self(bytes)),
    _ => Err(
        r#"give a size of "16MiB" or more, or leave it out for half of the machine's memory"#
            .into()
    ),
});

#[derive(Clone, Copy)]
struct DiskSpace(u64);

parse!(DiskSpace, |text| match text.parse() {
    Ok(Size(bytes @ LEAST_DISK_SPACE..)) => Ok(Self(bytes)),
    _ => Err(r#"give a size of "1MiB" or more"#.into()),
});

/// The limits in force.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    /// Among whom the limits are shared.
    pub workers: usize,
    /// In bytes, for the whole process.
    pub memory: usize,
    /// For the whole process.
    pub connections: usize,
    /// For each worker.
    pub requests: usize,
    /// For each worker.
    pub handshakes: usize,
    /// For each worker.
    pub signatures: usize,
}

impl Limits {
    /// The bytes that all spooled bodies may have on the disk.
    pub fn buffer_files(self) -> u64 {
        self.buffer_files.map_or(1 << 30, |set| set.0)
    }

    pub fn capacity(self, workers: usize) -> Capacity {
        let descriptors = process::raise_descriptor_limit().unwrap_or(u64::MAX);
        self.fitted(workers, memory::limit(), descriptors)
    }

    fn fitted(self, workers: usize, memory: u64, descriptors: u64) -> Capacity {
        let count = |number: u64| usize::try_from(number).unwrap_or(usize::MAX).max(1);
        let set_or = |set: Option<Limit>, default| set.map_or(default, |limit| limit.0);
        let connections = set_or(self.connections, count(memory / CONNECTION_BYTES));
        let budget = self.memory.map_or(memory / MEMORY_PART, |set| set.0);
        // Each may need a descriptor, for its backend or its file.
        let requests = set_or(
            self.requests,
            count((memory / REQUEST_BYTES).min(descriptors / 2)).max(FEWEST_REQUESTS * workers),
        );
        // Handshakes must reach their own limit before they can take all the connections.
        let room = connections.min(count(descriptors / 2)) / 2;
        let fitting = count(memory.min(budget.saturating_mul(MEMORY_PART)) / HANDSHAKE_BYTES)
            .max(FEWEST_HANDSHAKES * workers);
        let handshakes = set_or(self.handshakes, fitting.min(room).max(1));
        let signatures = set_or(
            self.signatures,
            handshakes.div_ceil(2).min(fiber::MOST_FIBERS / 2),
        );
        Capacity {
            workers,
            memory: count(budget),
            connections,
            requests: requests.div_ceil(workers),
            handshakes: handshakes.div_ceil(workers),
            signatures: signatures.div_ceil(workers),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_follow_what_is_scarcest() {
        let fitted = |workers, mebibytes: u64, descriptors| {
            let own = Limits::default().fitted(workers, mebibytes << 20, descriptors);
            (own.connections, own.handshakes, own.signatures)
        };
        assert_eq!(fitted(2, 256, 1 << 20), (4096, 256, 128));
        assert_eq!(fitted(1, 16 << 10, 1024), (262_144, 256, 128));
        assert_eq!(fitted(8, 16 << 10, 1 << 20), (262_144, 4096, 1024));
        assert_eq!(fitted(8, 128, 1 << 20), (2048, 64, 32));
        assert_eq!(fitted(64, 64, 1024), (1024, 4, 2));
    }
}

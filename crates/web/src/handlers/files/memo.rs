//! Remembers what had to be read from a file, until that file changes.
//!
//! One table of 2 MiB serves all workers, without a lock. A slot has its key mixed with its value,
//! so one that is read while it is written matches no key.

use manyshake_os::files::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::SystemTime;

const BUCKETS: usize = 1 << 15;
const WAYS: usize = 4;

type Slot = [AtomicU64; 2];

static TABLE: [[Slot; WAYS]; BUCKETS] =
    [const { [const { [AtomicU64::new(0), AtomicU64::new(0)] }; WAYS] }; BUCKETS];
/// Chooses the slot to give up in a full bucket.
static TURN: AtomicUsize = AtomicUsize::new(0);

#[derive(Hash)]
pub enum FileFact {
    Digest,
    HoldsKey,
    IsUnpackedTo,
    /// The secrets have been looked for since the file was first asked for.
    IsScanned,
}

/// The `fact` about `files`, which `find` reads from them if need be.
pub fn get(
    fact: FileFact,
    files: &[&File],
    find: impl FnOnce() -> io::Result<u64>,
) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    fact.hash(&mut hasher);
    files.iter().for_each(|file| file.stat.hash(&mut hasher));
    let key = hasher.finish();
    let bucket = &TABLE[key as usize % BUCKETS];
    for [check, value] in bucket {
        let value = value.load(Relaxed);
        if check.load(Acquire) ^ value == key {
            return Ok(value);
        }
    }
    let started = SystemTime::now();
    let found = find()?;
    // A second change within one tick of the clock would leave the ctime as it is.
    if files.iter().all(|file| file.settled_at() < started) {
        let empty = bucket.iter().find(|[check, _]| check.load(Relaxed) == 0);
        let [check, value] = empty.unwrap_or_else(|| &bucket[TURN.fetch_add(1, Relaxed) % WAYS]);
        check.store(key ^ found, Release);
        value.store(found, Relaxed);
    }
    Ok(found)
}

//! Whether a precompressed file still stands for its original.

use super::contents::{self, MOST_BYTES};
use super::encoding::ContentCoding;
use manyshake_os::files::{File, Reach};
use std::io;
use std::time::{Duration, SystemTime};

/// A build may write the two in either order, and some tools keep only whole seconds.
const MOMENTS: Duration = Duration::from_secs(2);
/// The most that a slow build or copy may put between them.
const SLOW_BUILD: Duration = Duration::from_secs(600);

pub fn is_current(
    encoded: &File,
    coding: ContentCoding,
    plain: &File,
    reach: Reach,
) -> io::Result<bool> {
    let (own, original) = (&encoded.stat, &plain.stat);
    let lag = |time: SystemTime, later: SystemTime| later.duration_since(time).unwrap_or_default();
    let age = lag(own.modified, original.modified);
    // Equal times that were set, by a copy or by a build with one fixed time, prove nothing.
    let is_fixed = own.modified == original.modified && original.modified != original.changed;
    // A copy or a build may give a new original an old time, but not an old ctime.
    let came_first = lag(own.changed, original.changed) > MOMENTS;
    if age > SLOW_BUILD {
        Ok(false)
    } else if age <= MOMENTS && !is_fixed && !came_first {
        Ok(true)
    } else if own.size.max(original.size) <= MOST_BYTES {
        contents::unpacks_to(encoded, coding, plain, reach)
    } else {
        Ok(is_fixed && !came_first)
    }
}

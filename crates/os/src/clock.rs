//! Cheap clocks, and times as the C library writes them in the system's time zone.

use nix::time::{ClockId, clock_gettime};
use std::ffi::CStr;
use std::mem::MaybeUninit;

/// Writes the local time at `unix_seconds` into `out`, as `strftime(3)` does with `format`. The
/// result is empty if it does not fit.
#[allow(unsafe_code)]
pub fn local_time<'a>(format: &CStr, unix_seconds: u64, out: &'a mut [u8]) -> &'a [u8] {
    let (seconds, mut time) = (unix_seconds as _, MaybeUninit::uninit());
    // SAFETY: both pointers are to values of the right type. Nothing here sets the environment.
    let time = unsafe { libc::localtime_r(&seconds, time.as_mut_ptr()) };
    if time.is_null() {
        return &[];
    }
    // SAFETY: `time` has been filled in, `format` ends in NUL, and `out` has the length given.
    let len = unsafe { libc::strftime(out.as_mut_ptr().cast(), out.len(), format.as_ptr(), time) };
    &out[..len]
}

/// Milliseconds, to within a scheduler's tick, for a fifth of what the exact time costs. They wrap
/// around after 49 days.
#[inline]
pub fn coarse_millis() -> u32 {
    let now = clock_gettime(ClockId::CLOCK_MONOTONIC_COARSE);
    now.map_or(0, |now| {
        (now.tv_sec() * 1000 + now.tv_nsec() / 1_000_000) as u32
    })
}

/// The second that it is since 1970, mostly for the cost of [`coarse_millis`].
#[inline]
pub fn unix_seconds() -> u64 {
    /// The coarse clock lags by less than the rest of the second.
    const LATEST_NANOS: i64 = 900_000_000;
    let read = |clock| clock_gettime(clock).ok();
    let coarse = read(ClockId::CLOCK_REALTIME_COARSE).filter(|now| now.tv_nsec() < LATEST_NANOS);
    let now = coarse.or_else(|| read(ClockId::CLOCK_REALTIME));
    now.map_or(0, |now| now.tv_sec().max(0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::UNIX_EPOCH;

    #[test]
    fn the_second_is_that_of_the_exact_clock_even_as_it_turns() {
        let exact = || UNIX_EPOCH.elapsed().unwrap().as_secs();
        let first = exact();
        loop {
            let (before, ours, after) = (exact(), unix_seconds(), exact());
            assert!((before..=after).contains(&ours), "{before} {ours} {after}");
            if before != first {
                break;
            }
        }
    }
}

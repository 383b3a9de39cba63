//! Times as the C library writes them, in the system's time zone.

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
    let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC_COARSE);
    now.map_or(0, |now| {
        (now.tv_sec() * 1000 + now.tv_nsec() / 1_000_000) as u32
    })
}

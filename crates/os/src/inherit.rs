//! Descriptors that pass from one program to the next.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

/// Starts `command` with `descriptors` left open, under the numbers that they have here.
pub fn spawn_with(mut command: Command, descriptors: &[BorrowedFd<'_>]) -> io::Result<Child> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let keep_open = move || numbers.iter().try_for_each(|&number| set_flags(number, 0));
    // SAFETY: between fork and exec it calls only `fcntl`, which is async-signal-safe.
    unsafe { command.pre_exec(keep_open) }.spawn()
}

/// Takes a descriptor that this process was started with. Each can be taken once.
pub fn take(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `F_GETFD` touches no memory.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFD) };
    if number <= libc::STDERR_FILENO || flags != 0 {
        return Err(io::Error::other("it was not passed to this process"));
    }
    set_flags(number, libc::FD_CLOEXEC)?;
    // SAFETY: it is open and has no owner, since all that we open or take has `FD_CLOEXEC`.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

fn set_flags(number: RawFd, flags: libc::c_int) -> io::Result<()> {
    // SAFETY: `F_SETFD` touches no memory.
    match unsafe { libc::fcntl(number, libc::F_SETFD, flags) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::File;
    use std::os::fd::IntoRawFd;

    #[test]
    fn only_a_descriptor_without_an_owner_is_taken() {
        let owned = File::open("/dev/null").unwrap();
        for number in [-1, 1, owned.as_raw_fd(), 1 << 20] {
            assert!(take(number).is_err(), "{number}");
        }
        let number = owned.into_raw_fd();
        set_flags(number, 0).unwrap();
        let _taken = take(number).unwrap();
        assert!(take(number).is_err());
    }
}

//! Descriptors that pass from one program to the next.

#![allow(unsafe_code)]

use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Starts `command` with `descriptors` left open, under the numbers that they have here, and
/// returns its process ID. By then it is the child of init or of the service manager, not ours.
pub fn spawn_detached(mut command: Command, descriptors: &[BorrowedFd<'_>]) -> io::Result<u32> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let (mut ids, report) = io::pipe()?;
    let detach = move || {
        (numbers.iter()).try_for_each(|&number| set_flags(number, 0))?;
        // SAFETY: this copy of the process has one thread.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            id => {
                let _ = rustix::io::write(&report, &id.to_ne_bytes());
                // SAFETY: `_exit` has no preconditions.
                unsafe { libc::_exit(0) }
            }
        }
    };
    // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(detach) }.spawn()?.wait()?;
    drop(command);
    let mut id = [0; 4];
    ids.read_exact(&mut id)?;
    Ok(u32::from_ne_bytes(id))
}

/// Starts `command` deaf to the signals that control a server, which a terminal or `killall` sends
/// to both. It must end by itself.
pub fn spawn_ignoring_signals(mut command: Command) -> io::Result<()> {
    use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    let ignore = || {
        for signal in [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2] {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: between fork and exec it calls only `signal`, which is async-signal-safe.
    unsafe { command.pre_exec(ignore) }.spawn().map(drop)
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

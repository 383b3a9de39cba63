//! Descriptors that pass from one program to the next.

#![allow(unsafe_code)]

use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

const CONTROL_SIGNALS: [libc::c_int; 5] = [SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2];

/// A process that is the child of a waiter, a copy of this one that only tells how it ends. Once
/// this is dropped, it is the child of init or of the service manager.
pub struct Grandchild {
    /// Its process ID.
    pub id: u32,
    waiter: Child,
    reports: PipeReader,
}

impl Grandchild {
    /// Starts `command` with `descriptors` left open, under the numbers that they have here. The
    /// calling thread must outlive the result.
    pub fn spawn(mut command: Command, descriptors: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
        let (mut reports, report) = io::pipe()?;
        let fork = move || {
            (numbers.iter()).try_for_each(|&number| set_flags(number, 0))?;
            // SAFETY: this copy of the process has one thread.
            match unsafe { libc::fork() } {
                -1 => Err(io::Error::last_os_error()),
                0 => Ok(()),
                id => wait_and_report(id, report.as_raw_fd()),
            }
        };
        // SAFETY: between fork and exec it makes only system calls, and allocates nothing.
        let waiter = unsafe { command.pre_exec(fork) }.spawn()?;
        drop(command);
        let id = read_number(&mut reports)?.cast_unsigned();
        Ok(Self {
            id,
            waiter,
            reports,
        })
    }

    /// How it has ended, if it has. That is told once.
    pub fn try_wait(&mut self) -> Option<ExitStatus> {
        self.waiter.try_wait().ok()??;
        read_number(&mut self.reports)
            .ok()
            .map(ExitStatus::from_raw)
    }
}

impl Drop for Grandchild {
    fn drop(&mut self) {
        let _ = self.waiter.kill();
        let _ = self.waiter.wait();
    }
}

/// The waiter's whole life. It holds no socket open, since each would keep a client waiting.
fn wait_and_report(id: libc::pid_t, report: RawFd) -> ! {
    let mut status = 0;
    // SAFETY: these are system calls on its own variables. It never returns, so nothing uses a
    // descriptor that it has closed.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        // The server's handlers are of no use here, and would interrupt the wait.
        CONTROL_SIGNALS.into_iter().for_each(ignore);
        libc::dup2(report, 0);
        libc::write(0, (&raw const id).cast(), 4);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) == 0
            && libc::waitpid(id, &mut status, 0) == id
        {
            libc::write(0, (&raw const status).cast(), 4);
        }
        libc::_exit(0)
    }
}

fn read_number(pipe: &mut PipeReader) -> io::Result<i32> {
    let mut bytes = [0; 4];
    pipe.read_exact(&mut bytes)?;
    Ok(i32::from_ne_bytes(bytes))
}

fn ignore(signal: libc::c_int) {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Starts `command` deaf to the signals that control a server, which a terminal or `killall` sends
/// to both. It must end by itself. It gets the standard descriptors alone, since a token's module
/// may have left a connection inheritable.
pub fn spawn_ignoring_signals(mut command: Command) -> io::Result<()> {
    let prepare = || {
        CONTROL_SIGNALS.into_iter().for_each(ignore);
        let flags = libc::CLOSE_RANGE_CLOEXEC;
        // SAFETY: it only sets flags.
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) };
        Ok(())
    };
    // SAFETY: between fork and exec it makes only system calls.
    unsafe { command.pre_exec(prepare) }.spawn().map(drop)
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

//! Settings of the whole process: its limits, its user, and who may read its memory.

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::time::ClockId;
use nix::unistd::{self, Pid, Uid, User};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use std::ffi::{CStr, CString};
use std::io;
use std::time::Duration;

/// Turns core dumps off, and keeps other processes of the same user out of our memory.
pub fn hide_memory() -> io::Result<()> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    Ok(prctl::set_dumpable(false)?)
}

/// Names the process, which must have one thread, and gives up every capability but that to read
/// any file.
pub fn keep_only_reading(name: &CStr) -> io::Result<()> {
    prctl::set_name(name)?;
    prctl::set_no_new_privs()?;
    let kept = capabilities(None)?.permitted & CapabilitySet::DAC_READ_SEARCH;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets)?;
    hide_memory()
}

/// Raises the limit on open descriptors as far as the system allows, and returns it.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard))
}

/// Has the kernel make room for the first descriptors, as far as `limit` allows. Once the process
/// has threads, each doubling of that table pauses whoever opens one for milliseconds.
pub fn reserve_descriptors(limit: u64) {
    /// 128 KiB of the kernel's memory.
    const RESERVED: u64 = 16_384;
    let last = limit.min(RESERVED).saturating_sub(1);
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), last as _);
}

/// How many descriptors are open besides the standard three. Zero if `/proc` does not tell.
pub fn descriptors_beyond_stdio() -> u64 {
    const STDIO_AND_THE_LISTING: u64 = 4;
    let open = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    (open as u64).saturating_sub(STDIO_AND_THE_LISTING)
}

/// Whether the process runs as root.
pub fn is_root() -> bool {
    Uid::effective().is_root()
}

/// The number of the user that the process runs as.
pub fn user_id() -> u32 {
    Uid::effective().as_raw()
}

/// Fails unless the process may write to the file or folder at `path`.
pub fn may_write(path: &std::path::Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

/// Sends the signal `number` to one process.
pub fn signal(id: u32, number: i32) -> io::Result<()> {
    Ok(kill(
        Pid::from_raw(id.try_into().map_err(io::Error::other)?),
        Signal::try_from(number)?,
    )?)
}

/// Ends the process without running the exit handlers of the libraries in it.
#[allow(unsafe_code)]
pub fn exit_at_once(status: i32) -> ! {
    let _ = io::Write::flush(&mut io::stdout());
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Whether standard error takes a line now, or comes to within `patience`.
#[allow(unsafe_code)]
pub fn stderr_has_room(patience: Duration) -> bool {
    let mut stderr = libc::pollfd {
        fd: libc::STDERR_FILENO,
        events: libc::POLLOUT,
        revents: 0,
    };
    let milliseconds = patience.as_millis().try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: it is given one valid `pollfd`.
    unsafe { libc::poll(&mut stderr, 1, milliseconds) != 0 }
}

/// An account of this system.
pub struct Account(User);

impl Account {
    /// The account called `name`, if there is one.
    pub fn find(name: &str) -> io::Result<Option<Self>> {
        Ok(User::from_name(name)?.map(Self))
    }

    /// The account's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The numbers of the user and of its main group.
    pub fn ids(&self) -> (u32, u32) {
        (self.0.uid.as_raw(), self.0.gid.as_raw())
    }

    /// Becomes this user for good, with its groups and no others.
    pub fn switch_to(&self) -> io::Result<()> {
        let User { name, uid, gid, .. } = &self.0;
        if Uid::effective() == *uid && Uid::current() == *uid {
            return Ok(());
        }
        unistd::initgroups(&CString::new(name.as_str())?, *gid)?;
        unistd::setresgid(*gid, *gid, *gid)?;
        unistd::setresuid(*uid, *uid, *uid)?;
        // A change of user sets the dumpable flag back to the system's default.
        hide_memory()
    }
}

/// The CPU time that all threads have used.
pub fn process_cpu_time() -> Duration {
    let time = ClockId::CLOCK_PROCESS_CPUTIME_ID.now();
    time.expect("Linux has a CPU clock for each process").into()
}

/// The CPU time that this thread has used. Unlike the wall clock, it stands still while another
/// program has the core.
pub fn thread_cpu_time() -> Duration {
    let time = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.expect("Linux has a CPU clock for each thread").into()
}

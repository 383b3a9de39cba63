//! The folder through which a test and the stand-in talk, even from different processes.
//!
//! | File | Holds |
//! |---|---|
//! | `libcuda.so` | A link to the library |
//! | `devices` | How many there are; one if it is missing |
//! | `fault-N` | What is wrong with device N |
//! | `launches-N` | A line for each kernel that it has run |
//! | `memory-N-*` | One of its allocations, on the device or pinned, kept after it is freed |

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

/// A test's own stand-in driver.
pub struct StandIn(TempDir);

/// What can be wrong with a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceFault {
    /// Each kernel stores one wrong bit.
    WrongResult,
    /// A kernel fails, and so does every later call on its context.
    DriverError,
    /// Kernels do not finish.
    Hang,
    /// The calls that find the device and that launch a kernel do not return.
    StuckCall,
    /// It is counted, but cannot be found.
    Lost,
}

/// A kernel that has run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchRecord {
    /// Its name in the PTX.
    pub kernel: String,
    /// The size of its grid.
    pub blocks: u32,
    /// A hash of every branch that it took and every address that it used, in order.
    pub trace: u64,
}

impl StandIn {
    /// The descriptors that a context holds open, as one of the real driver does.
    pub const DESCRIPTORS: usize = 24;

    /// Makes a folder under `parent` with a driver that shows this many devices.
    pub fn new(parent: impl AsRef<Path>, devices: usize) -> Self {
        // Cargo builds the library beside the test that depends on it.
        let test = std::env::current_exe().unwrap();
        let library = test.with_file_name("libcuda_stand_in.so");
        assert!(library.exists(), "{} is missing", library.display());
        let folder = TempDir::new_in(parent).unwrap();
        std::os::unix::fs::symlink(library, folder.path().join("libcuda.so")).unwrap();
        fs::write(folder.path().join("devices"), devices.to_string()).unwrap();
        Self(folder)
    }

    /// The `LD_LIBRARY_PATH` that makes this the driver of another process.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Makes this the driver of this process, for good.
    pub fn load(&self) {
        let path = CString::new(self.folder().join("libcuda.so").as_os_str().as_bytes()).unwrap();
        // SAFETY: the path is a C string, and the library is this crate, with no initialisers.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null(), "cannot load {path:?}");
    }

    /// Breaks a device, until it is repaired.
    pub fn inject(&self, device: usize, fault: DeviceFault) {
        fs::write(file(self.folder(), "fault", device), format!("{fault:?}")).unwrap();
    }

    /// Ends a device's fault. What hung goes on.
    pub fn repair(&self, device: usize) {
        fs::remove_file(file(self.folder(), "fault", device)).unwrap();
    }

    /// The kernels that a device has run, oldest first.
    pub fn launches(&self, device: usize) -> Vec<LaunchRecord> {
        let log = fs::read_to_string(file(self.folder(), "launches", device)).unwrap_or_default();
        let launch = |line: &str| {
            let mut fields = line.strip_suffix('\n')?.split(' ');
            Some(LaunchRecord {
                kernel: fields.next()?.into(),
                blocks: fields.next()?.parse().ok()?,
                trace: fields.next()?.parse().ok()?,
            })
        };
        log.split_inclusive('\n').filter_map(launch).collect()
    }

    /// Every allocation that a device ever made, on it or pinned, as it is now or was when freed.
    pub fn memory(&self, device: usize) -> Vec<Vec<u8>> {
        let prefix = format!("memory-{device}-");
        fs::read_dir(self.folder())
            .unwrap()
            .map(Result::unwrap)
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .map(|entry| fs::read(entry.path()).unwrap())
            .collect()
    }
}

/// In the driver: the folder that it was loaded from.
pub(crate) static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` names the file of any loaded function.
    let path = unsafe {
        let mut info = std::mem::zeroed();
        assert_ne!(libc::dladdr(device_count as *const _, &mut info), 0);
        CStr::from_ptr(info.dli_fname)
    };
    Path::new(OsStr::from_bytes(path.to_bytes())).with_file_name("")
});

pub(crate) fn device_count() -> usize {
    let text = fs::read_to_string(FOLDER.join("devices"));
    text.map_or(1, |text| text.trim().parse().unwrap())
}

pub(crate) fn fault(device: usize) -> Option<DeviceFault> {
    use DeviceFault::{DriverError, Hang, Lost, StuckCall, WrongResult};
    let text = fs::read_to_string(file(&FOLDER, "fault", device)).ok()?;
    let mut faults = [WrongResult, DriverError, Hang, StuckCall, Lost].into_iter();
    faults.find(|fault| format!("{fault:?}") == text.trim())
}

pub(crate) fn record(device: usize, launch: &LaunchRecord) {
    let line = format!("{} {} {}\n", launch.kernel, launch.blocks, launch.trace);
    let path = file(&FOLDER, "launches", device);
    // A server that has become another user may not write here, and must still sign.
    if let Ok(mut log) = File::options().create(true).append(true).open(path) {
        log.write_all(line.as_bytes()).unwrap();
    }
}

fn file(folder: &Path, kind: &str, device: usize) -> PathBuf {
    folder.join(format!("{kind}-{device}"))
}

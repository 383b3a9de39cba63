//! Opens and reads the files beneath a folder, either from the kernel's caches alone or by
//! waiting for the disk.

use crate::recycle::BUFFER_SIZES;
use rustix::fs::{self, CWD, FsWord, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const TO_FIND: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const TO_SEARCH: OFlags = TO_FIND.union(OFlags::DIRECTORY);
/// Opening a FIFO must not wait for a writer, nor a terminal become ours.
const TO_READ: OFlags = OFlags::NONBLOCK
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// The clock that stamps files moves in ticks, and so lags by less than this.
pub const CLOCK_TICK: Duration = Duration::from_millis(50);

/// The path of a folder. It is followed anew each time, so it may be a link that gets swapped.
pub struct Root {
    path: Arc<Path>,
    /// As of the last visit to the disk.
    is_local: AtomicBool,
}

/// How far a call may go for its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// What the caches cannot answer fails with [`ErrorKind::WouldBlock`].
    Cache,
    /// The call may block for any time.
    Disk,
}

impl Root {
    /// Fails unless `path` leads to a folder.
    pub fn new(path: PathBuf) -> io::Result<Self> {
        let is_local = AtomicBool::new(false);
        let root = Self {
            path: path.into(),
            is_local,
        };
        root.enter(Reach::Disk)?;
        Ok(root)
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the caches know that there is nothing at the relative `path`. One system call.
    pub fn lacks(&self, path: &Path) -> bool {
        let (path, resolve) = (self.path.join(path), ResolveFlags::CACHED);
        self.is_local.load(Relaxed)
            && fs::openat2(CWD, path, TO_FIND, Mode::empty(), resolve).err() == Some(Errno::NOENT)
    }

    /// The folder that the path leads to now.
    pub fn enter(&self, reach: Reach) -> io::Result<Folder> {
        let path = &*self.path;
        let fd = match reach {
            Reach::Cache if !self.is_local.load(Relaxed) => {
                return Err(ErrorKind::WouldBlock.into());
            }
            Reach::Cache => fs::openat2(CWD, path, TO_SEARCH, Mode::empty(), ResolveFlags::CACHED)
                .map_err(|_| ErrorKind::WouldBlock)?,
            Reach::Disk => {
                let fd = fs::open(path, TO_SEARCH, Mode::empty())?;
                self.is_local.store(is_local(&fd), Relaxed);
                fd
            }
        };
        Ok(Folder {
            path: self.path.clone(),
            fd,
            reach,
        })
    }
}

/// An open [`Root`].
pub struct Folder {
    path: Arc<Path>,
    fd: OwnedFd,
    reach: Reach,
}

/// What a path leads to.
pub enum Entry {
    /// A regular file.
    File(File),
    /// A folder.
    Folder,
    /// Nothing, something outside the root, or a FIFO, socket or device.
    Nothing,
}

/// What a path leads to, without opening that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// The path goes on after a file.
    PastFile,
    /// As [`Entry::Nothing`].
    Nothing,
}

impl Folder {
    /// Opens the relative `path`. Links are followed if they end beneath this folder.
    pub fn open(&self, path: &Path) -> io::Result<Entry> {
        let Ok(file) = self.resolve(path, TO_READ)?.map(std::fs::File::from) else {
            return Ok(Entry::Nothing);
        };
        let metadata = file.metadata()?;
        Ok(match metadata.file_type() {
            kind if kind.is_dir() => Entry::Folder,
            kind if kind.is_file() => Entry::File(File {
                stat: Stat::from(&metadata),
                is_local: self.reach == Reach::Cache || is_local(&file),
                file: Some(file),
            }),
            _ => Entry::Nothing,
        })
    }

    /// What [`Self::open`] would find. It need not be readable.
    pub fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        Ok(match self.resolve(path, TO_FIND)? {
            Ok(fd) => match fs::FileType::from_raw_mode(fs::fstat(fd)?.st_mode) {
                fs::FileType::RegularFile => EntryKind::File,
                fs::FileType::Directory => EntryKind::Folder,
                _ => EntryKind::Nothing,
            },
            Err(Errno::NOTDIR) => EntryKind::PastFile,
            Err(_) => EntryKind::Nothing,
        })
    }

    /// The names in the folder at `path`, with `.` and `..`, in no order. Reading them may block.
    pub fn names(&self, path: &Path) -> io::Result<impl Iterator<Item = io::Result<OsString>>> {
        let entries = fs::Dir::new(self.resolve(path, TO_READ | OFlags::DIRECTORY)??)?;
        Ok(entries.map(|entry| Ok(OsString::from_vec(entry?.file_name().to_bytes().into()))))
    }

    /// The inner error says why nothing is there.
    fn resolve(&self, path: &Path, flags: OFlags) -> io::Result<Result<OwnedFd, Errno>> {
        let beneath = |more| {
            let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS | more;
            fs::openat2(&self.fd, path, flags, Mode::empty(), resolve)
        };
        let opened = match self.reach {
            // Another mount may not be local.
            Reach::Cache => match beneath(ResolveFlags::CACHED | ResolveFlags::NO_XDEV) {
                Err(error) if !is_absence(error) => return Err(ErrorKind::WouldBlock.into()),
                opened => opened,
            },
            Reach::Disk => match beneath(ResolveFlags::empty()) {
                // An old kernel, a seccomp filter, a link that is absolute or leads out, and a
                // rename that raced with the lookup.
                Err(Errno::NOSYS | Errno::PERM | Errno::XDEV | Errno::AGAIN) => {
                    self.walk(path, flags)
                }
                opened => opened,
            },
        };
        match opened {
            Err(error) if !is_absence(error) => Err(error.into()),
            opened => Ok(opened),
        }
    }

    /// Works out where `path` ends, and then goes there a name at a time without following any
    /// link. So a link that is planted between the two steps makes it fail, and not leave.
    fn walk(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let resolve = |path: &Path| {
            let resolved = path.canonicalize();
            resolved.map_err(|error| match Errno::from_io_error(&error) {
                // The folder that refuses may be outside, and then is nobody's business.
                Some(Errno::ACCESS) | None => Errno::NOENT,
                Some(errno) => errno,
            })
        };
        let root = resolve(&self.path)?;
        let end = resolve(&root.join(path))?;
        let mut names = end.strip_prefix(&root).map_err(|_| Errno::NOENT)?.iter();
        let last = names.next_back().unwrap_or(".".as_ref());
        let step = |from: &Option<OwnedFd>, name, flags| {
            let from = from.as_ref().unwrap_or(&self.fd);
            fs::openat(from, name, flags | OFlags::NOFOLLOW, Mode::empty())
        };
        let mut parent = None;
        for name in names {
            parent = Some(step(&parent, name, TO_SEARCH)?);
        }
        step(&parent, last, flags)
    }
}

/// Tells a file from any other, and from its own earlier contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stat {
    /// The device and the inode number, which a new file may get once this one is gone.
    pub inode: (u64, u64),
    /// If the file system records it.
    pub created: Option<SystemTime>,
    /// In bytes.
    pub size: u64,
    /// The mtime, which programs can set. Earlier times count as 1970.
    pub modified: SystemTime,
    /// The ctime, which they cannot. A write, a rename and a new link each move it.
    pub changed: SystemTime,
}

impl From<&Metadata> for Stat {
    fn from(metadata: &Metadata) -> Self {
        let time = |seconds: i64, nanoseconds: i64| {
            let seconds = seconds.clamp(0, i64::MAX / 2) as u64;
            UNIX_EPOCH + Duration::new(seconds, nanoseconds as u32)
        };
        Self {
            inode: (metadata.dev(), metadata.ino()),
            created: metadata.created().ok(),
            size: metadata.len(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

/// A regular file, open for reading. Its [`Read`] may block.
pub struct File {
    /// When it was opened.
    pub stat: Stat,
    is_local: bool,
    /// Taken only by `drop`.
    file: Option<std::fs::File>,
}

impl File {
    /// The time by which its last change was over for certain. Some file systems keep whole
    /// seconds, or have another machine's clock.
    pub fn settled_at(&self) -> SystemTime {
        let since_1970 = self.stat.changed.duration_since(UNIX_EPOCH);
        let is_fine = self.is_local && since_1970.is_ok_and(|time| time.subsec_nanos() != 0);
        self.stat.changed
            + if is_fine {
                CLOCK_TICK
            } else {
                Duration::from_secs(3)
            }
    }

    /// From one to `len` bytes at `offset`. The end of the file is an error.
    pub fn read_at(&self, offset: u64, len: usize, reach: Reach) -> io::Result<Vec<u8>> {
        let file = self.file()?;
        if reach == Reach::Disk {
            let mut bytes = vec![0; len];
            file.read_exact_at(&mut bytes, offset)?;
            return Ok(bytes);
        }
        let bytes = self.is_local.then(|| read_cached(file, offset, len));
        bytes.flatten().ok_or(ErrorKind::WouldBlock.into())
    }

    /// As it is now.
    pub fn stat_again(&self, reach: Reach) -> io::Result<Stat> {
        match reach {
            Reach::Cache if !self.is_local => Err(ErrorKind::WouldBlock.into()),
            _ => Ok(Stat::from(&self.file()?.metadata()?)),
        }
    }

    /// The last close of a file that was replaced frees its pages and blocks, then and there. For
    /// any other, a thread would be a waste, and hundreds of downloads can end at once.
    fn may_close_slowly(&self) -> bool {
        const LARGE: u64 = 4 << 20;
        let links = || self.file()?.metadata().map(|metadata| metadata.nlink());
        !self.is_local || (self.stat.size > LARGE && !matches!(links(), Ok(1..)))
    }

    fn file(&self) -> io::Result<&std::fs::File> {
        Ok(self.file.as_ref().ok_or(Errno::BADF)?)
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file()?.read(buffer)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if self.may_close_slowly()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let file = self.file.take();
            runtime.spawn_blocking(|| drop(file));
        }
    }
}

/// Into memory that has not been cleared first, so that each byte is written once.
#[allow(unsafe_code)]
fn read_cached(file: &std::fs::File, offset: u64, len: usize) -> Option<Vec<u8>> {
    let recycled = (BUFFER_SIZES.into_iter()).find(|&size| size / 2 < len && len <= size);
    let mut bytes = Vec::<u8>::with_capacity(recycled.unwrap_or(len));
    let buffer = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: len,
    };
    let (fd, offset) = (file.as_raw_fd(), offset.try_into().ok()?);
    // SAFETY: `buffer` describes `len` bytes of the vector's spare room.
    let count = unsafe { libc::preadv2(fd, &buffer, 1, offset, libc::RWF_NOWAIT) };
    // Zero is not trusted: Linux 5.9 and 5.10 can return it before the end (readv(2)).
    let count = usize::try_from(count).ok().filter(|&count| count > 0)?;
    // SAFETY: the kernel has written that many bytes, and no more than `len`.
    unsafe { bytes.set_len(count) };
    Some(bytes)
}

fn is_absence(error: Errno) -> bool {
    // The last two are a socket, and a device without a driver.
    matches!(
        error,
        Errno::NOENT
            | Errno::NOTDIR
            | Errno::NAMETOOLONG
            | Errno::LOOP
            | Errno::NXIO
            | Errno::NODEV
    )
}

/// Whether the file system is known to open, describe and close a cached file without waiting.
/// NFS and FUSE, for two, may ask their server even then.
fn is_local(fd: impl AsFd) -> bool {
    const BCACHEFS: u32 = 0xca45_1a4e;
    const BTRFS: u32 = 0x9123_683e;
    const EROFS: u32 = 0xe0f5_e1e2;
    const EXT4: u32 = 0xef53;
    const F2FS: u32 = 0xf2f5_2010;
    const OVERLAY: u32 = 0x794c_7630;
    const TMPFS: u32 = 0x0102_1994;
    const XFS: u32 = 0x5846_5342;
    let local = [BCACHEFS, BTRFS, EROFS, EXT4, F2FS, OVERLAY, TMPFS, XFS];
    fs::fstatfs(fd).is_ok_and(|found| local.iter().any(|&kind| kind as FsWord == found.f_type))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_local_file_is_closed_on_a_thread_only_if_it_is_gone() {
        let named = tempfile::NamedTempFile::new().unwrap();
        let file = File {
            stat: Stat {
                size: 1 << 30,
                ..Stat::from(&named.as_file().metadata().unwrap())
            },
            is_local: true,
            file: Some(named.reopen().unwrap()),
        };
        assert!(!file.may_close_slowly());
        drop(named);
        assert!(file.may_close_slowly());
    }
}

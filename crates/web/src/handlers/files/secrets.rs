//! The files that are never served: keys, passwords, the configuration and the logs.
//!
//! They are known by inode, so no name or link gets round that, and a request pays only for a
//! look at a table. The table comes from a scan of the paths that the configuration names. A file
//! that has been moved to one of those paths since then has a later ctime, so one that is newer than
//! the last scan waits for another. One that came with its folder, or by a swapped link, has not:
//! see [`SecretFiles::may_be_at`].

mod copies;

use super::sources;
use manyshake_os::files::{File, Reach, Stat};
use manyshake_os::listen::is_exhaustion;
use manyshake_os::reader::{self, Kind};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

/// By device and inode number.
type SecretTable = HashMap<(u64, u64), (Secrecy, Stat)>;

/// It outlives reloads, since a key that has been renamed or retired is still a key.
static KNOWN: LazyLock<Mutex<Arc<SecretTable>>> = LazyLock::new(Mutex::default);
/// Counts the changes of [`KNOWN`], so that a thread can keep its own reference without a lock.
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// The names that standard output and standard error had at the start.
static STREAMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let links = ["/proc/self/fd/1", "/proc/self/fd/2"].map(fs::canonicalize);
    let files = links.into_iter().flatten();
    files.filter(|path| path.is_file()).collect()
});

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Secrecy {
    Public,
    /// It is among the certificates, which anyone may have, but which may come with their keys.
    IfItHoldsAKey,
    Secret,
}

/// Where one configuration has its secrets.
#[derive(Default)]
pub struct SecretFiles {
    /// Locked throughout a scan.
    paths: Mutex<SecretPaths>,
    /// When the last scan began, in nanoseconds since 1970.
    scanned_at: AtomicU64,
    /// The last names of the paths, as of the scan that ends a load.
    names: OnceLock<HashSet<OsString>>,
    /// Those of the scripts that a FastCGI backend runs, with their dots.
    script_extensions: Vec<String>,
}

struct SecretPaths {
    files: HashSet<PathBuf>,
    /// The values of `cert` and `key`: files, or folders of them.
    certificates: HashSet<PathBuf>,
    /// Secret to any depth.
    trees: Vec<PathBuf>,
}

impl SecretFiles {
    /// Keeps a file from being served, under any name.
    pub fn add_file(&self, path: &Path) {
        lock(&self.paths).files.insert(path.into());
    }

    /// Likewise for a file, or those of a folder, if it holds a key.
    pub fn add_certificates(&self, path: &Path) {
        lock(&self.paths).certificates.insert(path.into());
    }

    /// Likewise for all files beneath `folder`.
    pub fn add_tree(&self, folder: &Path) {
        lock(&self.paths).trees.push(folder.into());
    }

    /// Keeps the source of such scripts from being served.
    pub fn add_script_extension(&mut self, extension: &str) {
        if !self.script_extensions.iter().any(|it| it == extension) {
            self.script_extensions.push(extension.into());
        }
    }

    /// Whether the name of the file at `path` is that of a script, or of a copy of one.
    pub fn is_source(&self, path: &Path) -> bool {
        (self.script_extensions.iter()).any(|extension| sources::is_source(path, extension))
    }

    /// For a file that has just been opened, which a scan may not find: a log may be renamed first.
    pub fn add_open(file: &Metadata) {
        publish([(Secrecy::Secret, file.into())]);
    }

    /// Whether the file at `path`, or its folder, is named like a secret. Such a file needs a scan
    /// of its own, whatever its ctime, since a deployment may have swapped a folder above it.
    pub(super) fn may_be_at(&self, path: &Path) -> bool {
        let is_named = |name| self.names.get().is_some_and(|names| names.contains(name));
        path.iter().rev().take(2).any(is_named)
    }

    pub(super) fn secrecy(&self, file: &File, reach: Reach) -> io::Result<Secrecy> {
        let is_scanned = self.scanned_at.load(Acquire) > nanoseconds(file.settled_at());
        match (known(&file.stat), reach) {
            // A log is always newer than the last scan.
            (Secrecy::Secret, _) => Ok(Secrecy::Secret),
            (secrecy, _) if is_scanned => Ok(secrecy),
            (_, Reach::Cache) => Err(ErrorKind::WouldBlock.into()),
            (_, Reach::Disk) => self.scan().map(|()| known(&file.stat)),
        }
    }

    /// Learns which files are at the paths now. Those who wait together share one scan.
    pub fn scan(&self) -> io::Result<()> {
        let asked_at = nanoseconds(SystemTime::now());
        let paths = lock(&self.paths);
        self.names.get_or_init(|| paths.names());
        let now = nanoseconds(SystemTime::now());
        if !(asked_at..=now).contains(&self.scanned_at.load(Acquire)) {
            publish(paths.scan()?);
            self.scanned_at.store(now, Release);
        }
        Ok(())
    }
}

impl Default for SecretPaths {
    fn default() -> Self {
        Self {
            files: STREAMS.iter().cloned().collect(),
            certificates: HashSet::new(),
            trees: Vec::new(),
        }
    }
}

impl SecretPaths {
    fn names(&self) -> HashSet<OsString> {
        let paths = self.files.iter().chain(&self.certificates);
        paths
            .filter_map(|path| Some(path.file_name()?.into()))
            .collect()
    }

    fn scan(&self) -> io::Result<Vec<(Secrecy, Stat)>> {
        let mut found = Vec::new();
        let mut note = |secrecy, file: Option<Metadata>| {
            let file = file.filter(Metadata::is_file);
            found.extend(file.map(|file| (secrecy, Stat::from(&file))));
        };
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let file = stream.try_clone_to_owned().map(fs::File::from);
            note(Secrecy::Secret, seen(file.and_then(|it| it.metadata()))?);
        }
        for path in self.files.iter().cloned().chain(self.copies()?) {
            note(Secrecy::Secret, loaded_file(&path)?);
        }
        for path in &self.certificates {
            let inside = seen(reader::list(path))?.into_iter().flatten();
            let hidden_too = list(path)?.into_iter().map(|entry| entry.file_name());
            let inside: HashSet<_> = inside.chain(hidden_too).collect();
            for path in inside
                .iter()
                .map(|name| path.join(name))
                .chain([path.clone()])
            {
                note(Secrecy::IfItHoldsAKey, loaded_file(&path)?);
            }
        }
        let mut folders = self.trees.clone();
        while let Some(folder) = folders.pop() {
            for entry in list(&folder)? {
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true => folders.push(entry.path()),
                    false => note(Secrecy::Secret, seen(entry.path().metadata())?),
                }
            }
        }
        Ok(found)
    }

    /// The rotated, compressed and backup copies that lie beside the files.
    fn copies(&self) -> io::Result<Vec<PathBuf>> {
        let mut names = HashMap::<PathBuf, HashSet<OsString>>::new();
        for path in &self.files {
            let target = path.is_symlink().then(|| path.canonicalize().ok());
            for path in target.flatten().iter().chain([path]) {
                if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                    let folder = Path::new(".").join(folder);
                    names.entry(folder).or_default().insert(name.into());
                }
            }
        }
        let mut found = Vec::new();
        for (folder, names) in names {
            let entries = list(&folder)?.into_iter();
            let copies = entries.filter(|entry| copies::is_copy(&entry.file_name(), &names));
            found.extend(copies.map(|entry| entry.path()));
        }
        Ok(found)
    }
}

/// What the scans so far say of `file`.
fn known(file: &Stat) -> Secrecy {
    thread_local!(static OWN: RefCell<(u64, Arc<SecretTable>)> = RefCell::default());
    OWN.with_borrow_mut(|(seen, table)| {
        let changes = CHANGES.load(Acquire);
        if *seen != changes {
            (*seen, *table) = (changes, lock(&KNOWN).clone());
        }
        match table.get(&file.inode) {
            Some((secrecy, known)) if is_same_file(known, file) => *secrecy,
            _ => Secrecy::Public,
        }
    })
}

fn publish(found: impl IntoIterator<Item = (Secrecy, Stat)>) {
    let mut known = lock(&KNOWN);
    for (mut secrecy, stat) in found {
        match known.get(&stat.inode) {
            Some((old, before)) if is_same_file(before, &stat) && *old >= secrecy => {
                if stat.created.is_some() || *before == stat {
                    continue;
                }
                secrecy = *old;
            }
            _ => {}
        }
        Arc::make_mut(&mut known).insert(stat.inode, (secrecy, stat));
        CHANGES.fetch_add(1, Release);
    }
}

/// Of two with one inode number, which is used again once a file is gone.
fn is_same_file(known: &Stat, file: &Stat) -> bool {
    match (known.created, file.created) {
        (Some(known), Some(created)) => known == created,
        _ => {
            file.changed <= known.changed
                || (file.modified, file.size) == (known.modified, known.size)
        }
    }
}

/// It may be out of this user's sight at `path`, and still have another name in a root.
fn loaded_file(path: &Path) -> io::Result<Option<Metadata>> {
    Ok(match seen(reader::stat(path))? {
        Some(Kind::File(metadata)) => Some(metadata),
        _ => None,
    })
}

fn list(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    Ok(seen(entries)?.unwrap_or_default())
}

/// What is missing or out of sight is passed over, but a shortage must not hide a secret.
fn seen<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_exhaustion(&error) => Err(error),
        result => Ok(result.ok()),
    }
}

fn nanoseconds(time: SystemTime) -> u64 {
    let elapsed = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! The files that a configuration was loaded from, and whether they have changed since.
//!
//! They are looked at by `stat`, which follows links. So it makes no difference whether a file is
//! rewritten, renamed over or swapped by a symlink, or what file system it is on.

use manyshake_os::files::Stat;
use manyshake_os::reader::{self, Kind};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Files and folders, each with the stamp that it had.
#[derive(Clone, Default, PartialEq)]
pub struct WatchedFiles {
    /// Each from before its path was read.
    stamps: HashMap<PathBuf, Stamp>,
}

/// Changes whenever the contents of a file, or of a folder's files, do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(u64);

impl WatchedFiles {
    /// Adds `path`, which has yet to be read.
    pub fn add(&mut self, path: &Path) -> Stamp {
        let stamp = self.stamps.entry(path.into());
        *stamp.or_insert_with(|| Stamp::of(path))
    }

    /// The same paths as they are now.
    pub fn look_again(&self) -> Self {
        let paths = self.stamps.keys();
        Self {
            stamps: paths.map(|path| (path.clone(), Stamp::of(path))).collect(),
        }
    }

    /// The first path that neither this process nor the reader may read, and why not.
    pub fn first_unreadable(&self) -> Option<(&PathBuf, io::Error)> {
        let try_to_read = |path: &Path| match reader::stat(path)? {
            Kind::File(_) => reader::open(path).map(drop),
            Kind::Folder => reader::list(path).map(drop),
            // To open a pipe would block.
            Kind::Other => Ok(()),
        };
        let paths = self.stamps.keys();
        let errors = paths.filter_map(|path| Some((path, try_to_read(path).err()?)));
        let denials = errors.filter(|(_, error)| error.kind() == ErrorKind::PermissionDenied);
        denials.min_by_key(|(path, _)| *path)
    }
}

impl Stamp {
    /// Going out of sight is a change too, whose error the load then reports.
    fn of(path: &Path) -> Self {
        let mut hasher = DefaultHasher::new();
        let _ = hash_contents(path, &mut hasher);
        Self(hasher.finish())
    }
}

fn hash_contents(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    match reader::stat(path)? {
        Kind::File(metadata) => Stat::from(&metadata).hash(hasher),
        Kind::Folder => {
            for name in reader::list(path)? {
                name.hash(hasher);
                if let Ok(Kind::File(metadata)) = reader::stat(&path.join(name)) {
                    Stat::from(&metadata).hash(hasher);
                }
            }
        }
        // A pipe gave all that it had when it was first read, so it never changes.
        Kind::Other => {}
    }
    Ok(())
}

//! The files that a configuration was loaded from, and whether they have changed since.
//!
//! They are looked at by `stat`, which follows links. So it makes no difference whether a file is
//! rewritten, renamed over or swapped by a symlink, or what file system it is on.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Default, PartialEq)]
pub struct Watched {
    /// Each from before its path was read.
    stamps: HashMap<PathBuf, Stamp>,
    /// The paths that only root could read at the start. They count as unchanged while they are
    /// out of sight. For any other, going out of sight is a change, whose error is then reported.
    closed: Arc<HashSet<PathBuf>>,
}

/// Changes whenever the contents of a file, or of a folder's files, do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(u64);

impl Watched {
    /// No paths yet, for the load that follows this one's.
    pub fn successor(&self) -> Self {
        Self {
            stamps: HashMap::new(),
            closed: self.closed.clone(),
        }
    }

    /// Adds `path`, which has yet to be read. `earlier` has what the last load saw.
    pub fn add(&mut self, path: &Path, earlier: Option<&Self>) -> Stamp {
        let look = || earlier.map_or_else(|| Stamp::of(path, None), |earlier| earlier.look(path));
        *self.stamps.entry(path.into()).or_insert_with(look)
    }

    /// The same paths as they are now.
    pub fn look_again(&self) -> Self {
        let stamps = self
            .stamps
            .keys()
            .map(|path| (path.clone(), self.look(path)));
        Self {
            stamps: stamps.collect(),
            closed: self.closed.clone(),
        }
    }

    /// Call it on becoming `user`. Returns the first path that this user has no right to read.
    pub fn note_closed(&mut self) -> Option<&PathBuf> {
        let is_forbidden = |path: &&PathBuf| {
            // To open a pipe would block.
            let opened = fs::metadata(path).and_then(|metadata| match is_stream(&metadata) {
                true => Ok(()),
                false => fs::File::open(path).map(drop),
            });
            opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        self.closed = Arc::new(self.stamps.keys().filter(is_forbidden).cloned().collect());
        self.closed.iter().min()
    }

    fn look(&self, path: &Path) -> Stamp {
        let earlier = self.stamps.get(path).filter(|_| self.closed.contains(path));
        Stamp::of(path, earlier.copied())
    }
}

impl Stamp {
    /// `earlier` stands in if there is no right to look.
    fn of(path: &Path, earlier: Option<Self>) -> Self {
        let mut hasher = DefaultHasher::new();
        match (hash_contents(path, &mut hasher), earlier) {
            (Err(error), Some(earlier)) if error.kind() == ErrorKind::PermissionDenied => earlier,
            _ => Self(hasher.finish()),
        }
    }
}

fn hash_contents(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_dir() {
        hash_file(&metadata, hasher);
        return Ok(());
    }
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
    names.sort();
    for name in names {
        name.hash(hasher);
        match fs::metadata(path.join(name)) {
            Ok(metadata) if metadata.is_file() => hash_file(&metadata, hasher),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

/// A pipe gave all that it had when it was first read, so it never changes.
fn hash_file(file: &Metadata, hasher: &mut DefaultHasher) {
    if !is_stream(file) {
        (file.dev(), file.ino(), file.len()).hash(hasher);
        (file.ctime(), file.ctime_nsec(), file.modified().ok()).hash(hasher);
    }
}

fn is_stream(metadata: &Metadata) -> bool {
    !metadata.is_file() && !metadata.is_dir()
}

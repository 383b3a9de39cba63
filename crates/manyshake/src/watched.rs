//! The files that a configuration was loaded from, and whether they have changed since.
//!
//! They are looked at by `stat`, which follows links. So it makes no difference whether a file is
//! rewritten, renamed over or swapped by a symlink, or what file system it is on.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each path, with its stamp from before it was read.
#[derive(Clone, Default, PartialEq)]
pub struct Watched(HashMap<PathBuf, Stamp>);

/// Changes whenever the contents of a file, or of a folder's files, do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp(u64);

impl Watched {
    /// Adds `path`, which has yet to be read. `earlier` has what the last load saw.
    pub fn add(&mut self, path: &Path, earlier: Option<&Self>) -> Stamp {
        let earlier = earlier.and_then(|earlier| earlier.stamp(path));
        let entry = self.0.entry(path.into());
        *entry.or_insert_with(|| Stamp::of(path, earlier))
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.0.get(path).copied()
    }

    /// The same paths as they are now.
    pub fn look_again(&self) -> Self {
        let look = |(path, stamp): (&PathBuf, _)| (path.clone(), Stamp::of(path, Some(stamp)));
        let stamps = self.0.iter().map(|(path, stamp)| (path, *stamp));
        Self(stamps.map(look).collect())
    }

    /// Those that this process has no right to read, in order.
    pub fn forbidden(&self) -> Vec<&Path> {
        let is_forbidden = |path: &&Path| {
            // To open a pipe would block.
            let opened = fs::metadata(path).and_then(|metadata| match is_stream(&metadata) {
                true => Ok(()),
                false => fs::File::open(path).map(drop),
            });
            opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        let paths = self.0.keys().map(PathBuf::as_path);
        let mut forbidden: Vec<_> = paths.filter(is_forbidden).collect();
        forbidden.sort();
        forbidden
    }
}

impl Stamp {
    /// What only root could see at the start counts as unchanged once we are `user`.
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

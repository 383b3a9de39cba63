//! Private files, changed so that a crash leaves either the old one or the new.

use crate::StoreError;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use zeroize::Zeroizing;

pub fn read(path: &Path) -> Result<Option<Zeroizing<Vec<u8>>>, StoreError> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes.into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(StoreError::at(path)(error)),
    }
}

/// Makes the folders that lead to `path` too. The caller has the lock.
pub fn replace(path: &Path, contents: &[u8]) -> Result<(), StoreError> {
    let new = path.with_added_extension("new");
    let steps = || {
        make_folder(parent(path), 0o700)?;
        // What a crash left there may have any mode.
        let _ = fs::remove_file(&new);
        let mut file = private().create_new(true).open(&new)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&new, path)?;
        File::open(parent(path))?.sync_all()
    };
    steps().map_err(StoreError::at(path))
}

/// Gives the file a name that nothing reads, and reports `why`.
pub fn set_aside(path: &Path, why: impl Display) -> Result<(), StoreError> {
    let mut names = (1_u64..).map(|number| path.with_added_extension(format!("aside-{number}")));
    let aside = names.find(|name| name.symlink_metadata().is_err());
    let aside = aside.unwrap_or_default();
    fs::rename(path, &aside).map_err(StoreError::at(path))?;
    tracing::error!("acme: {why}; it is kept as {}", aside.display());
    Ok(())
}

pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// The folders above it stay open, so that another user can be given this one.
pub fn make_root(root: &Path) -> Result<(), StoreError> {
    let made = make_folder(parent(root), 0o755).and_then(|()| make_folder(root, 0o700));
    made.map_err(StoreError::at(root))
}

/// A volume that root has opened to us stays as it is. What we put in it is private all the same.
pub fn make_private(folder: &Path) -> Result<(), StoreError> {
    let steps = || {
        let found = fs::metadata(folder)?;
        if found.mode() & 0o077 == 0 {
            return Ok(());
        }
        match fs::set_permissions(folder, Permissions::from_mode(0o700)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && found.uid() == 0 => Ok(()),
            result => result,
        }
    };
    steps().map_err(StoreError::at(folder))
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    } else if parent(path) != path {
        make_folder(parent(path), mode)?;
    }
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent(path))?.sync_all(),
    }
}

fn parent(path: &Path) -> &Path {
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    parent.unwrap_or(Path::new("."))
}

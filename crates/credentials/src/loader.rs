//! What one load notes on its way through the files.

use crate::watched::{Stamp, WatchedFiles};
use anyhow::{Error, Result};
use std::path::{Path, PathBuf};

/// A load under way. `check` loads too, so a load starts nothing and writes nothing.
#[derive(Default)]
pub struct Loader {
    /// Whether the configuration is the one in force, and only some of its files have changed.
    pub is_refresh: bool,
    /// For the operator.
    pub warnings: Vec<String>,
    /// What [`Self::tolerate`] let pass.
    pub faults: Vec<String>,
    /// What [`Self::watch`] was given.
    pub files: WatchedFiles,
    /// What [`Self::keep_secret`] was given.
    pub secret_files: Vec<PathBuf>,
}

impl Loader {
    /// Has a change of this file or folder bring about a refresh. Call it before reading. While
    /// the stamp stays the same, keep what was read before: it may no longer be readable.
    pub fn watch(&mut self, path: &Path) -> Stamp {
        self.files.add(path)
    }

    /// Keeps the file from being served, under any name.
    pub fn keep_secret(&mut self, path: &Path) {
        self.secret_files.push(path.into());
    }

    /// What has just been read, or if that is a fault that can be tolerated, `last_good`.
    pub fn or_last_good<T: Clone>(&mut self, read: Result<T>, last_good: Option<&T>) -> Result<T> {
        match (read, last_good) {
            (Err(error), Some(last_good)) => self.tolerate(error).map(|()| last_good.clone()),
            (read, _) => read,
        }
    }

    /// For a file that was good and is now bad. In a refresh, which must not let one site's file
    /// hold up another's, this notes the fault and the caller keeps what it had. Otherwise it fails.
    pub fn tolerate(&mut self, error: Error) -> Result<()> {
        if !self.is_refresh {
            return Err(error);
        }
        self.faults.push(format!("{error:#}"));
        Ok(())
    }
}

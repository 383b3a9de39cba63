//! The last good contents of watched files.

use super::Loading;
use crate::watched::Stamp;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Each file is read once, however many sites name it.
pub struct Kept<T>(HashMap<PathBuf, (Stamp, Arc<T>)>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Kept<T> {
    /// Reads `path` only if it has changed since `earlier`. If it has gone bad, a refresh keeps
    /// what it held.
    pub fn get(
        &mut self,
        path: &Path,
        earlier: Option<&Self>,
        loading: &mut Loading<'_>,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(contents) = self.held(path) {
            return Ok(contents.clone());
        }
        let stamp = loading.watch(path);
        let entry = match earlier.and_then(|earlier| earlier.0.get(path)) {
            Some(entry) if entry.0 == stamp => entry.clone(),
            Some(entry) => match read(path) {
                Ok(contents) => (stamp, contents.into()),
                Err(error) => loading.tolerate(error).map(|()| entry.clone())?,
            },
            None => (stamp, read(path)?.into()),
        };
        Ok(self.0.entry(path.into()).or_insert(entry).1.clone())
    }

    /// What has been read from `path`.
    pub fn held(&self, path: &Path) -> Option<&Arc<T>> {
        self.0.get(path).map(|(_, contents)| contents)
    }
}

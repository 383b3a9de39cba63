//! The last good contents of watched files.

use crate::loader::Loader;
use crate::watched::Stamp;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Each file is read once, however many sites name it.
pub struct FileCache<T>(HashMap<PathBuf, (Stamp, Arc<T>)>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> FileCache<T> {
    /// Reads `path` only if it has changed since `earlier`. If it has gone bad, a refresh keeps
    /// what it held.
    pub fn get(
        &mut self,
        path: &Path,
        earlier: Option<&Self>,
        loader: &mut Loader,
        read: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(contents) = self.held(path) {
            return Ok(contents.clone());
        }
        let stamp = loader.watch(path);
        let entry = match earlier.and_then(|earlier| earlier.0.get(path)) {
            Some(entry) if entry.0 == stamp => entry.clone(),
            last_good => {
                loader.or_last_good(read(path).map(|new| (stamp, new.into())), last_good)?
            }
        };
        Ok(self.0.entry(path.into()).or_insert(entry).1.clone())
    }

    /// What has been read from `path`.
    pub fn held(&self, path: &Path) -> Option<&Arc<T>> {
        self.0.get(path).map(|(_, contents)| contents)
    }
}

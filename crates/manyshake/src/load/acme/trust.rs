//! Who may vouch for the authority's server.

use crate::load::Loading;
use anyhow::Result;
use manyshake_credentials::Stamp;
use manyshake_upstream::roots::{self, Roots};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
pub struct Trust {
    pub roots: Arc<Roots>,
    /// `None` for the system's.
    file: Option<(PathBuf, Stamp)>,
}

impl Trust {
    pub fn load(
        ca: Option<PathBuf>,
        earlier: Option<&Self>,
        loading: &mut Loading<'_>,
    ) -> Result<Self> {
        let file = ca.as_ref().map(|path| (path.clone(), loading.watch(path)));
        if let Some(earlier) = earlier.filter(|earlier| file.is_some() && earlier.file == file) {
            return Ok(earlier.clone());
        }
        let roots = roots::read(ca.as_deref(), "directory_ca").map(Arc::new);
        loading.or_last_good(roots.map(|roots| Self { roots, file }), earlier)
    }
}

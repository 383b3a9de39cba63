//! Who may vouch for the authority's server.

use crate::server::Loading;
use crate::watched::Stamp;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::rustls::RootCertStore;

#[derive(Clone)]
pub struct Trust {
    pub roots: Arc<RootCertStore>,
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
        match (read(ca.as_deref()), earlier) {
            (Ok(roots), _) => Ok(Self { roots, file }),
            (Err(error), Some(earlier)) => loading.tolerate(error).map(|()| earlier.clone()),
            (Err(error), None) => Err(error),
        }
    }
}

fn read(ca: Option<&Path>) -> Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(path) => Vec::from_iter(
            manyshake_keyfiles::read_certificates(path)?
                .into_iter()
                .map(Into::into),
        ),
        None => rustls_native_certs::load_native_certs().certs,
    });
    match ca {
        _ if !roots.is_empty() => Ok(roots.into()),
        Some(path) => bail!("{} holds no certificate of an authority", path.display()),
        None => {
            bail!("this system trusts no authority; install ca-certificates, or set `directory_ca`")
        }
    }
}

//! The authorities that may vouch for a server that we connect to.

use anyhow::{Result, bail};
use std::path::Path;
use tokio_rustls::rustls::RootCertStore;

/// Those in `file`, or else the system's. `setting` is the one that names such a file.
pub fn read(file: Option<&Path>, setting: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match file {
        Some(path) => {
            let certificates = manyshake_keyfiles::read_certificates(path)?;
            roots.add_parsable_certificates(certificates.into_iter().map(Into::into))
        }
        None => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    };
    match file {
        _ if !roots.is_empty() => Ok(roots),
        Some(path) => bail!("{} holds no certificate of an authority", path.display()),
        None => {
            bail!("this system trusts no authority; install ca-certificates, or set `{setting}`")
        }
    }
}

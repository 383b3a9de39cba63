//! The certificate that is served for a name: the stored one, or a stand-in until that arrives.

use crate::identity::Identity;
use crate::loader::Loader;
use crate::watched::Stamp;
use anyhow::{Context, Result, anyhow};
use manyshake_acme::{AcmeStore, IssuedCertificate, StoreError};
use manyshake_batch::{Algorithm, PrivateKey};
use manyshake_tls::{Certificate, Pattern};
use std::path::Path;
use std::sync::Arc;

/// What one load found for a name.
pub struct AcmeCertificate {
    /// What is served.
    pub identity: Identity,
    /// Of the file, if this is what it has.
    stamp: Option<Stamp>,
}

impl AcmeCertificate {
    /// While the file is missing or damaged, the `earlier` certificate goes on serving.
    pub fn load(
        name: &str,
        store: &AcmeStore,
        stand_in: Algorithm,
        earlier: Option<&Arc<Self>>,
        loader: &mut Loader,
    ) -> Result<Arc<Self>> {
        let path = store.certificate_path(name);
        let stamp = Some(loader.watch(&path));
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(earlier.clone());
        }
        let names = vec![Pattern::new(name).map_err(|why| anyhow!(why))?];
        match store.certificate(name) {
            Ok(Some(issued)) => {
                let identity = identity(issued, names, &path)?;
                return Ok(Arc::new(Self { identity, stamp }));
            }
            Ok(None) => {}
            // The ACME client replaces it, so it must not keep the server from starting.
            Err(error @ StoreError::Damaged { .. }) => loader.warnings.push(error.to_string()),
            Err(error) => loader.tolerate(error.into())?,
        }
        if let Some(earlier) = earlier {
            return Ok(earlier.clone());
        }
        let description = format!("made up until the authority issues one for {name}");
        let identity = Identity::made_up(&names, stand_in, description)?;
        let stamp = None;
        Ok(Arc::new(Self { identity, stamp }))
    }
}

fn identity(issued: IssuedCertificate, names: Vec<Pattern>, path: &Path) -> Result<Identity> {
    let key = PrivateKey::from_pkcs8(&issued.key).with_context(|| path.display().to_string())?;
    let not_after = issued.not_after();
    let certificate = Certificate {
        chain: issued.chain,
        key: Arc::new(key),
        names,
    };
    Ok(Identity::from_files(
        certificate,
        not_after,
        path.into(),
        path.into(),
    ))
}

//! TLS to `https://` backends, which are always verified.

use crate::roots::{self, Roots};
use crate::settings::BackendTls;
use crate::url::BackendUrl;
use anyhow::{Context, Result, anyhow, bail};
use manyshake_credentials::{Loader, Stamp};
use manyshake_http::Transport;
use manyshake_keyfiles::{Secret, Sources};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::{PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};

/// The files of one load, each read once.
#[derive(Clone, Default)]
pub(crate) struct BackendTlsFiles {
    /// The authorities in each CA file, and the system's.
    roots: HashMap<Option<PathBuf>, Arc<Roots>>,
    /// By the certificate's file and then the key's.
    certificates: HashMap<Vec<PathBuf>, (Vec<Stamp>, Arc<CertifiedKey>)>,
}

impl BackendTlsFiles {
    pub(crate) fn client(
        &mut self,
        url: &BackendUrl,
        settings: &BackendTls,
        earlier: &Self,
        loader: &mut Loader,
    ) -> Result<TlsClient> {
        // A refresh does not read the authorities again.
        let kept = earlier
            .roots
            .get(&settings.ca)
            .filter(|_| loader.is_refresh);
        let roots = match self.roots.get(&settings.ca).or(kept) {
            Some(roots) => roots.clone(),
            None => Arc::new(roots::read(settings.ca.as_deref(), "backend_ca")?),
        };
        self.roots.insert(settings.ca.clone(), roots.clone());
        let (mut config, mut digest) = (roots.client_config()?, DefaultHasher::new());
        roots.digest().hash(&mut digest);
        let paths: Vec<_> = settings.cert.iter().chain(&settings.key).cloned().collect();
        if !paths.is_empty() {
            let certificate = self.certificate(paths, earlier, loader)?;
            (certificate.cert.iter()).for_each(|der| der[..].hash(&mut digest));
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
        }
        let name = settings.server_name.as_deref().unwrap_or(url.host());
        let name = ServerName::try_from(name.to_owned());
        Ok(TlsClient {
            connector: Arc::new(config).into(),
            name: name.context("`backend_name` is not a host's name")?,
            is_http1_only: settings.is_http1_only,
            digest: digest.finish(),
        })
    }

    fn certificate(
        &mut self,
        paths: Vec<PathBuf>,
        earlier: &Self,
        loader: &mut Loader,
    ) -> Result<Arc<CertifiedKey>> {
        if let Some((_, certificate)) = self.certificates.get(&paths) {
            return Ok(certificate.clone());
        }
        let stamps: Vec<_> = paths.iter().map(|path| loader.watch(path)).collect();
        let (certs, keys) = paths.split_at(1);
        // Either may hold a key.
        paths.iter().for_each(|path| loader.keep_secret(path));
        let entry = match earlier.certificates.get(&paths) {
            Some(entry) if entry.0 == stamps => entry.clone(),
            last_good => {
                let read = read_certificate(certs, keys, loader).map(|new| (stamps, new.into()));
                loader.or_last_good(read, last_good)?
            }
        };
        Ok(self.certificates.entry(paths).or_insert(entry).1.clone())
    }
}

fn read_certificate(
    certs: &[PathBuf],
    keys: &[PathBuf],
    loader: &mut Loader,
) -> Result<CertifiedKey> {
    if let Some(folder) = certs.iter().chain(keys).find(|path| path.is_dir()) {
        bail!(
            "{} is a folder; `backend_cert` and `backend_key` take a file",
            folder.display()
        );
    }
    let password_file = None;
    let sources = Sources {
        certs,
        keys,
        password_file,
    };
    let loaded = manyshake_keyfiles::load(&sources, SystemTime::now())?;
    loader.warnings.extend(loaded.warnings);
    let several = |_| anyhow!("`backend_cert` holds more than one certificate with a key");
    let [identity] = <[_; 1]>::try_from(loaded.identities).map_err(several)?;
    let Secret::Pkcs8(key) = identity.key else {
        bail!("the key of `backend_cert` must be in a file");
    };
    let chain = identity.chain.into_iter().map(Into::into).collect();
    let key = PrivateKeyDer::Pkcs8(key.to_vec().into());
    let key = default_provider().key_provider.load_private_key(key)?;
    Ok(CertifiedKey::new(chain, key))
}

#[derive(Clone)]
pub(crate) struct TlsClient {
    connector: TlsConnector,
    name: ServerName<'static>,
    pub(crate) is_http1_only: bool,
    /// Changes with the authorities, and with our certificate.
    pub(crate) digest: u64,
}

impl TlsClient {
    /// Also returns whether the backend chose HTTP/2.
    pub(crate) async fn connect<T: Transport>(
        &self,
        stream: T,
        offers_h2: bool,
    ) -> io::Result<(TlsStream<T>, bool)> {
        let offers = ["h2", "http/1.1"]
            .into_iter()
            .skip(usize::from(!offers_h2))
            .map(Vec::from);
        let stream = self
            .connector
            .with_alpn(offers.collect())
            .connect(self.name.clone(), stream)
            .await?;
        let is_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((stream, is_h2))
    }
}

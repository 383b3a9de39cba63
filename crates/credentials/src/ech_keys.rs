//! ECH key files: a PKCS#8 key and an ECHConfigList in PEM, as OpenSSL has them.

use crate::file_cache::FileCache;
use crate::identity::SiteIdentities;
use crate::loader::Loader;
use anyhow::{Context, Result, anyhow, bail};
use base64ct::{Base64, Encoding};
use manyshake_tls::ech::EchKey;
use manyshake_tls::{Pattern, Sites};
use rustls::pki_types::pem::{PemObject, SectionKind};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use zeroize::Zeroizing;

const HINT: &str = "`manyshake ech-key` makes such a file";

/// The configured keys, in their order.
pub struct EchKeys {
    listed: Vec<(PathBuf, Arc<EchKey>)>,
    files: FileCache<EchKey>,
}

impl EchKeys {
    /// Reads those of `paths` that have changed since `earlier`.
    pub fn load(paths: &[PathBuf], earlier: Option<&Self>, loader: &mut Loader) -> Result<Self> {
        let earlier = earlier.map(|earlier| &earlier.files);
        let (mut listed, mut files) = (Vec::new(), FileCache::default());
        for path in paths {
            loader.keep_secret(path);
            listed.push((path.clone(), files.get(path, earlier, loader, read)?));
        }
        Ok(Self { listed, files })
    }

    /// For the TLS layer.
    pub fn keys(&self) -> Vec<Arc<EchKey>> {
        self.listed.iter().map(|(_, key)| key.clone()).collect()
    }

    /// A client with an old key takes a new one only from a server that proves the public name.
    pub fn warnings(&self, sites: &Sites, all: &[SiteIdentities]) -> Vec<String> {
        let configs = self.listed.iter().flat_map(|(_, key)| key.configs());
        let names: BTreeSet<_> = configs.map(|(_, name)| name).collect();
        let is_certified = |name: &str| {
            let site = all.get(sites.answering(Some(name))?)?;
            Some(site.is_certified(&Pattern::new(name).ok()?))
        };
        let warn = |name| {
            format!(
                "no site answers the ECH public name {name} with a certificate for it, so \
                 clients with an old ECH key cannot connect"
            )
        };
        let uncertified = names
            .into_iter()
            .filter(|name| is_certified(name) != Some(true));
        uncertified.map(warn).collect()
    }

    /// A line for each key.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.listed.iter().map(|(path, key)| {
            let configs = key.configs().map(|(id, name)| format!("{name} (id {id})"));
            let configs = configs.collect::<Vec<_>>().join(", ");
            let value = dns_value(&key.config_list());
            format!("{}: {configs}; {value}", path.display())
        })
    }
}

/// The parameter of an HTTPS record.
pub fn dns_value(list: &[u8]) -> String {
    format!("ech={}", Base64::encode_string(list))
}

/// The text of a key file.
pub fn to_pem(pkcs8: &[u8], list: &[u8]) -> Zeroizing<Vec<u8>> {
    const BYTES_PER_LINE: usize = 48;
    // With room to spare, since growing would leave a copy behind.
    let mut text = Zeroizing::new(Vec::with_capacity(2 * (pkcs8.len() + list.len()) + 128));
    for (label, bytes) in [("PRIVATE KEY", pkcs8), ("ECHCONFIG", list)] {
        text.extend(format!("-----BEGIN {label}-----\n").bytes());
        for line in bytes.chunks(BYTES_PER_LINE) {
            text.extend(Zeroizing::new(Base64::encode_string(line)).bytes());
            text.push(b'\n');
        }
        text.extend(format!("-----END {label}-----\n").bytes());
    }
    text
}

fn read(path: &Path) -> Result<EchKey> {
    let text = manyshake_keyfiles::read_text(path)?;
    parse(&text).with_context(|| path.display().to_string())
}

fn parse(text: &str) -> Result<EchKey> {
    let (mut keys, mut lists) = (Vec::new(), Vec::new());
    for block in <(SectionKind, Vec<u8>)>::pem_slice_iter(text.as_bytes()) {
        // The library's error may quote the file.
        let (kind, bytes) = block.map_err(|_| anyhow!("a PEM block is damaged or cut short"))?;
        let bytes = Zeroizing::new(bytes);
        match kind {
            SectionKind::PrivateKey => keys.push(bytes),
            SectionKind::EchConfigList => lists.push(bytes),
            _ => {}
        }
    }
    match (&keys[..], &lists[..]) {
        ([key], [list]) => Ok(EchKey::new(key, list)?),
        (_, []) => bail!("it has no ECHCONFIG block; {HINT}"),
        ([], _) => bail!("it has no PRIVATE KEY block, or an encrypted one; {HINT}"),
        _ => bail!("it holds several keys; give each a file of its own"),
    }
}

//! The files that a configuration names for the server to load, as the privileged reader sees them.
//!
//! It passes over every other setting, so that it goes on working after an upgrade has added some.

use crate::forward_auth::ForwardAuth;
use crate::rules::{BasicAuth, Switch};
use crate::script::Script;
use crate::source::{Included, Source};
use crate::values::{Key, List};
use anyhow::Result;
use manyshake_os::reader::Grant;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The file's top level, `[acme]`, a site or a route.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Table {
    cert: List<PathBuf>,
    key: List<Key>,
    key_password_file: List<PathBuf>,
    ocsp: List<PathBuf>,
    client_ca: List<PathBuf>,
    client_crl: List<PathBuf>,
    backend_ca: List<PathBuf>,
    backend_cert: List<PathBuf>,
    backend_key: List<PathBuf>,
    basic_auth: Option<Switch<BasicAuth>>,
    forward_auth: Option<Switch<ForwardAuth>>,
    script: Option<Switch<Script>>,
    error_pages: BTreeMap<String, PathBuf>,
    ticket_key: List<PathBuf>,
    ech_key: List<PathBuf>,
    directory_ca: List<PathBuf>,
    acme: Option<Box<Table>>,
    site: Vec<Table>,
    route: Vec<Table>,
}

/// Each path as the server spells it. Those of an included file count only if `admit` takes that.
pub fn named_files(
    config: &Path,
    admit: &mut dyn FnMut(Included<'_>) -> bool,
) -> Result<Vec<(PathBuf, Grant)>> {
    let mut named = Vec::new();
    let table: Table = Source::read(config, admit)?.parse()?;
    table.collect(&mut named);
    // An empty one would stand for the configuration's folder.
    named.retain(|(path, _)| !path.as_os_str().is_empty());
    let folder = config.parent().unwrap_or(Path::new(""));
    for (path, _) in &mut named {
        *path = folder.join(&*path);
    }
    Ok(named)
}

impl Table {
    fn collect(self, named: &mut Vec<(PathBuf, Grant)>) {
        let certs = self.cert.0.into_iter();
        named.extend(certs.map(|path| (path, Grant::FileOrFolder)));
        named.extend(self.key.0.iter().filter_map(|key| key.0.named_file()));
        let lists = [
            self.key_password_file,
            self.ocsp,
            self.client_ca,
            self.client_crl,
            self.backend_ca,
            self.backend_cert,
            self.backend_key,
            self.ticket_key,
            self.ech_key,
            self.directory_ca,
        ];
        let passwords = self.basic_auth.and_then(|rule| rule.0).map(|on| on.file);
        let files = lists.into_iter().flat_map(|list| list.0).chain(passwords);
        let files = files.chain(self.error_pages.into_values());
        named.extend(files.map(|path| (path, Grant::File)));
        let authority = self.forward_auth.and_then(|rule| rule.0?.ca);
        let script = self.script.and_then(|script| Some(script.0?.file));
        named.extend(
            authority
                .into_iter()
                .chain(script)
                .map(|path| (path, Grant::File)),
        );
        let tables = self.site.into_iter().chain(self.route);
        for table in tables.chain(self.acme.map(|acme| *acme)) {
            table.collect(named);
        }
    }
}

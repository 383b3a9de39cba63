//! ACME, against a Pebble that each test starts for itself.

mod crashes;
mod faults;
mod front;
mod orders;
mod pebble;
mod upgrade;

use crate::support::*;
use front::Front;
use pebble::{HTTP_PORT, Pebble, TLS_PORT};
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

const NEW_ACCOUNT: &str = "/sign-me-up";
const NEW_ORDER: &str = "/order-plz";
const FINALIZE: &str = "/finalize-order/";

/// What outlasts the runs of a server: its authority and its store.
struct World<'a> {
    pebble: &'a Pebble,
    front: Front,
    folder: TempDir,
}

impl<'a> World<'a> {
    fn new(pebble: &'a Pebble) -> Self {
        Self {
            pebble,
            front: Front::new(pebble.api()),
            folder: TempDir::new().unwrap(),
        }
    }

    /// `before` are settings of the server, and `after` those of `[acme]` and then the sites.
    fn config(&self, before: &str, after: &str) -> String {
        let (front, store) = (self.front.address, self.store());
        format!(
            "{before}\n[acme]\ndirectory = 'https://{front}/dir'\ndirectory_ca = 'ca.pem'\n\
             agree_to_terms = true\nstore = {store:?}\n{after}\n"
        )
    }

    /// Listens where Pebble validates TLS-ALPN-01.
    fn setup(&self, before: &str, after: &str) -> Setup {
        let address = format!("{}:{TLS_PORT}", self.pebble.ip);
        let setup = Setup::new().config(self.config(before, after));
        setup.args(["--listen", &address])
    }

    /// The setting that listens where Pebble validates HTTP-01.
    fn listen_http(&self) -> String {
        format!("listen_http = '{}:{HTTP_PORT}'", self.pebble.ip)
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    /// A path in the authority's part of the store.
    fn file(&self, path: &str) -> PathBuf {
        let mut entries = fs::read_dir(self.store()).unwrap().flatten();
        let authority = entries.find(|entry| entry.path().is_dir());
        authority.unwrap().path().join(path)
    }

    /// Stands for the passing of two thirds of the certificate's life. No server may be running.
    fn make_due(&self, name: &str) {
        let path = self.file(&format!("names/{name}/state.json"));
        let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let renew_at = state.pointer_mut("/schedule/renewal/renew_at");
        *renew_at.unwrap() = 1.into();
        fs::write(path, state.to_string()).unwrap();
    }

    /// A client that trusts only Pebble, and never resumes.
    fn client(&self, name: &str) -> Tls {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.pebble.root.clone()).unwrap();
        let provider = default_provider().into();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let mut tls = Tls::new().name(name);
        (tls.config.dangerous()).set_certificate_verifier(verifier.build().unwrap());
        tls.config.resumption = Resumption::disabled();
        tls
    }

    /// The certificate that `server` shows for `name`, if it is valid.
    fn served(&self, server: &Server, name: &str) -> Option<Vec<u8>> {
        let mut client = self.client(name).over(dial(server.address));
        client.handshake_but_for_last_flight().ok()?;
        Some(client.tls.peer_certificates()?[0].to_vec())
    }

    #[track_caller]
    fn wait_for_first(&self, server: &Server, name: &str) -> Vec<u8> {
        poll("a valid certificate is served", || {
            self.served(server, name)
        })
    }

    /// Every handshake until then must show a valid certificate too.
    #[track_caller]
    fn wait_for_next(&self, server: &Server, name: &str, old: &[u8]) -> Vec<u8> {
        poll("a new certificate is served", || {
            Some(self.served(server, name).expect("it is valid")).filter(|new| new != old)
        })
    }
}

fn site(name: &str) -> String {
    format!("[[site]]\nnames = '{name}'\n")
}

/// Like [`wait_until`], for what takes seconds and is costly to look at.
#[track_caller]
fn poll<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    wait_until(what, || {
        found = look();
        if found.is_none() {
            std::thread::sleep(Duration::from_millis(400));
        }
        found.is_some()
    });
    found.unwrap()
}

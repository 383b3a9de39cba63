//! Makes the files that an example names, and replaces what only the reader's machine has.

use crate::pkcs11::hsm::{Hsm, PIN};
use crate::program::Program;
use crate::support::*;
use std::collections::HashSet;
use std::net::IpAddr;
use std::path::Path;

const NAMES: [&str; 2] = ["example.com", "*.example.com"];

pub struct StandIns {
    setup: Setup,
    hsm: Option<Hsm>,
    /// Each gets a name of its own, so that every site can be reached.
    certificates: HashSet<String>,
}

impl StandIns {
    pub fn new() -> Self {
        Self {
            setup: Setup::new(),
            hsm: None,
            certificates: HashSet::new(),
        }
    }

    /// Provides for one value of a setting or a flag. Returns what to write in its place, if
    /// anything. `setting` is dotted, and leaves out `site` and `route`.
    pub fn stand_in(&mut self, setting: &str, value: &str) -> Option<String> {
        if value.contains("${") {
            return None;
        }
        // Nothing is written outside the test's folder.
        let path = value.trim_start_matches(['/', '.']);
        match setting {
            "to" | "to.url" => return on_loopback(value),
            "user" => return Some("nobody".into()),
            "key" if value.starts_with("pkcs11:") => return Some(self.token(value)),
            "key" | "backend_key" => self.write(path, key_for(path).key_pem()),
            "cert" | "backend_cert" => self.certificate(path),
            "key_password_file" => self.write(path, "password"),
            "acme.store" => {}
            "acme.directory" => return Some("https://127.0.0.1:9/directory".into()),
            "config" => self.write(path, "[[site]]"),
            "root" => self.write(&format!("{path}/index.html"), ""),
            "script" | "script.file" => self.write(path, "function on_request() end"),
            _ if setting.starts_with("error_pages.") => self.write(path, "an error"),
            "backend_ca" | "client_ca" | "forward_auth.ca" | "acme.directory_ca" => {
                self.shell(path, "cp ca.pem $out")
            }
            "ech_key" => self.shell(
                path,
                "$manyshake ech-key --public-name example.com --out $out",
            ),
            "client_crl" => self.write(path, crate::authority::any_list()),
            "ocsp" => self.write(path, crate::authority::any_response()),
            "ticket_key" => self.write(path, random_bytes(1, 48)),
            "basic_auth" | "basic_auth.file" => self.shell(path, "htpasswd -nbs a b >$out"),
            "log.access" | "access_log" if value != "-" => self.write(path, ""),
            _ => return None,
        }
        Some(path.into())
    }

    pub fn setup(self) -> Setup {
        match self.hsm {
            Some(hsm) => {
                let (from, to) = (hsm.path(""), self.setup.path(""));
                let (from, to) = (from.display(), to.display());
                hsm.shell(&format!("cp -r {from}/tokens {to}/tokens"));
                self.setup
                    .file(
                        "softhsm2.conf",
                        format!("directories.tokendir = {to}/tokens\n"),
                    )
                    .after("export SOFTHSM2_CONF=softhsm2.conf")
            }
            None => self.setup,
        }
    }

    fn certificate(&mut self, path: &str) {
        self.certificates.insert(path.into());
        let own_name = format!("site{}.test", self.certificates.len());
        let key = key_for(path);
        let pem = key.cert_pem(&[NAMES[0], NAMES[1], &own_name]) + &key.key_pem();
        match Path::new(path).extension().and_then(|name| name.to_str()) {
            _ if path.contains("intermediate") => self.shell(path, "cp ca.pem $out"),
            Some("pem" | "crt") => self.write(path, pem),
            Some("pfx" | "p12") => {
                self.write("both.pem", pem);
                let export = "openssl pkcs12 -export -in both.pem -passout pass:password -out $out";
                self.shell(path, export);
            }
            _ => self.write(&format!("{path}/site.pem"), pem),
        }
    }

    /// Puts the key where the URI says, and keeps all of the URI but the module's path.
    fn token(&mut self, uri: &str) -> String {
        let attribute = |name: &str| {
            let mut attributes = uri.split([':', ';', '?', '&']);
            attributes.find_map(|attribute| attribute.strip_prefix(name)?.strip_prefix('='))
        };
        let (token, object) = (attribute("token").unwrap(), attribute("object").unwrap());
        let hsm = Hsm::new().token(token).key(token, object, key_for(""));
        let pin_file = attribute("pin-source").unwrap();
        self.write(pin_file.trim_start_matches('/'), PIN);
        let module = hsm.module.to_str().unwrap();
        let uri = uri.replace(attribute("module-path").unwrap(), module);
        self.hsm = Some(hsm);
        uri.replace("pin-source=/", "pin-source=")
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.setup.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// Runs `line`, which is to write the file `$out`. It may run `$manyshake`.
    fn shell(&self, path: &str, line: &str) {
        const BINARY: &str = concat!("'", env!("CARGO_BIN_EXE_manyshake"), "'");
        if self.setup.path(path).exists() {
            return;
        }
        std::fs::create_dir_all(self.setup.path(path).parent().unwrap()).unwrap();
        let line = line.replace("$out", path).replace("$manyshake", BINARY);
        let program = Program::start(&self.setup.path(""), &line);
        program.finish().succeeds();
    }
}

fn key_for(path: &str) -> Key {
    match path.contains("rsa") {
        true => Key::Rsa2048,
        false => Key::P256,
    }
}

/// A backend's name would have to resolve.
fn on_loopback(url: &str) -> Option<String> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let host = rest.split([':', '/']).next()?;
    let is_name = host != "unix" && !host.starts_with('[') && host.parse::<IpAddr>().is_err();
    is_name.then(|| url.replacen(rest, &rest.replacen(host, "127.0.0.1", 1), 1))
}

//! A SoftHSM store for each test, and the shim that makes it misbehave.

use crate::support::*;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Every PIN in these tests has this in it, so that one search finds any of them.
const MARK: &str = "s3cret";
pub const PIN: &str = "first-s3cret";
/// What the shim's `change-pin` sets.
pub const NEW_PIN: &str = "second-s3cret";

/// Has a token called `main`.
pub struct Hsm {
    folder: TempDir,
    pub module: PathBuf,
}

impl Hsm {
    pub fn new() -> Self {
        let places = ["/usr/lib/softhsm", "/usr/lib64/pkcs11", "/usr/lib/pkcs11"];
        let modules = places.map(|place| Path::new(place).join("libsofthsm2.so"));
        let module = modules.into_iter().find(|module| module.exists());
        let hsm = Self {
            folder: TempDir::new().unwrap(),
            module: module.expect("SoftHSM 2 is not installed"),
        };
        let tokens = hsm.path("tokens");
        fs::create_dir(&tokens).unwrap();
        let settings = format!("directories.tokendir = {}\n", tokens.display());
        fs::write(hsm.path("softhsm2.conf"), settings).unwrap();
        hsm.token("main")
    }

    /// Reached through `shim.c`.
    pub fn with_shim() -> Self {
        let mut hsm = Self::new();
        fs::write(hsm.path("shim.c"), include_str!("shim.c")).unwrap();
        let (real, flags) = (&hsm.module, "-shared -fPIC -Wall -Werror -o shim.so");
        hsm.shell(&format!(
            "cc {flags} -DREAL='{real:?}' -DPIN='{PIN:?}' -DNEW_PIN='{NEW_PIN:?}' shim.c -ldl"
        ));
        hsm.module = hsm.path("shim.so");
        hsm
    }

    pub fn token(self, label: &str) -> Self {
        self.shell(&format!(
            "softhsm2-util --init-token --free --label '{label}' --pin {PIN} --so-pin officer"
        ));
        self
    }

    /// Imports `key` alone, without its public half. Its `id` is its place in [`Key`].
    pub fn key(self, token: &str, label: &str, key: Key) -> Self {
        fs::write(self.path("key.pem"), key.key_pem()).unwrap();
        self.shell(&format!(
            "softhsm2-util --import key.pem --no-public-key --token '{token}' --label '{label}' \
             --id {:02x} --pin {PIN}",
            key as u8
        ));
        self
    }

    /// The URI with these attributes before the `?`, and the right PIN.
    pub fn uri(&self, attributes: &str) -> String {
        self.uri_with(attributes, &format!("pin-value={PIN}"))
    }

    pub fn uri_with(&self, attributes: &str, pin: &str) -> String {
        let module = self.module.display();
        format!("pkcs11:{attributes}?module-path={module}&{pin}")
    }

    /// A run that can see the tokens.
    pub fn setup(&self) -> Setup {
        Setup::new().after(&self.exports())
    }

    /// Serves `localhost` with a certificate for `key`, and the key that `uri` names.
    pub fn serving(&self, key: Key, uri: &str) -> Setup {
        let setup = self.setup().file("site.crt", key.cert_pem(&["localhost"]));
        setup.args(["--cert", "site.crt", "--key", uri])
    }

    /// A site for each name and key, which is in the token if it has a URI.
    pub fn sites(&self, top: &str, sites: &[(&str, Key, Option<&str>)]) -> Setup {
        let (mut setup, mut config) = (self.setup(), format!("{top}\n"));
        for &(name, key, uri) in sites {
            config += &format!("[[site]]\ncert = '{name}.pem'\n");
            let mut pem = key.cert_pem(&[name]);
            match uri {
                Some(uri) => config += &format!("key = '{uri}'\n"),
                None => pem += &key.key_pem(),
            }
            setup = setup.file(&format!("{name}.pem"), pem);
        }
        setup.config(config)
    }

    /// Makes a request of the shim.
    pub fn ask(&self, request: &str) {
        fs::write(self.path(request), "").unwrap();
    }

    pub fn stop(&self, request: &str) {
        fs::remove_file(self.path(request)).unwrap();
    }

    /// How often the shim has noted `call`.
    pub fn count(&self, call: &str) -> usize {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        calls.lines().filter(|line| *line == call).count()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn shell(&self, command: &str) {
        let output = Command::new("sh")
            .args(["-c", &format!("{} && {command}", self.exports())])
            .current_dir(&self.folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
    }

    fn exports(&self) -> String {
        let folder = self.folder.path().display();
        format!(
            "export SHIM_FOLDER='{folder}' STATE_DIRECTORY='{folder}/state' SOFTHSM2_CONF='{folder}/softhsm2.conf'"
        )
    }
}

#[track_caller]
pub fn assert_no_pin(output: &str) {
    assert!(!output.contains(MARK), "a PIN is in:\n{output}");
}

/// The run ends with status 1, says all of `parts`, and shows no PIN.
#[track_caller]
pub fn assert_refused(setup: Setup, command: &str, parts: &[&str]) {
    let outcome = setup.run(command);
    outcome.fails(1, parts);
    assert_no_pin(&outcome.stderr);
}

/// A client that has sent its hello.
pub fn begin(server: &Server, name: &str) -> Client {
    let mut client = Tls::new().name(name).over(dial(server.address));
    client.flush().unwrap();
    client
}

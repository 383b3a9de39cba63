//! Client certificates, revocation lists and OCSP responses, as OpenSSL makes and checks them.

mod clients;
mod ocsp;
mod signatures;

use crate::program::Program;
use crate::support::*;
use std::path::Path;

const CONFIGURATION: &str = "[ca]\ndefault_ca = own\n[own]\ndatabase = index\nserial = serial
new_certs_dir = .\ncertificate = root.pem\nprivate_key = root.key\ndefault_md = sha256
default_days = 30\ndefault_crl_days = 30\npolicy = any\nunique_subject = no\npreserve = yes
copy_extensions = copy\ncrlnumber = number\n[any]\ncommonName = optional\n";
const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// A revocation list of an authority that nobody knows.
pub fn any_list() -> String {
    let setup = with_authority(Setup::new());
    openssl(&setup.path(""), "ca -config ca.cnf -gencrl")
}

/// An OCSP response on a certificate that nobody serves.
pub fn any_response() -> Vec<u8> {
    let setup = with_authority(Setup::new());
    let responder = "-index index -CA root.pem -rsigner root.pem -rkey root.key";
    openssl(
        &setup.path(""),
        "ocsp -issuer root.pem -serial 1 -reqout query",
    );
    openssl(
        &setup.path(""),
        &format!("ocsp {responder} -reqin query -respout response"),
    );
    std::fs::read(setup.path("response")).unwrap()
}

/// Runs `openssl` in `folder`. It must succeed.
#[track_caller]
fn openssl(folder: &Path, line: &str) -> String {
    Program::start(folder, &format!("openssl {line}"))
        .finish()
        .succeeds()
}

/// Adds an authority for `openssl ca`, whose certificate is `root.pem`.
fn with_authority(setup: Setup) -> Setup {
    let setup = setup
        .file("ca.cnf", CONFIGURATION)
        .file("index", "")
        .file("number", "01\n")
        .file("serial", "80\n");
    let line = format!("req -x509 {NEW_KEY} -subj /CN=root -keyout root.key -out root.pem");
    openssl(&setup.path(""), &line);
    setup
}

/// Makes `NAME.key` and `NAME.crt`. `request` has more flags for `openssl req`.
fn issue(folder: &Path, name: &str, request: &str) {
    let always = "-utf8 -addext basicConstraints=CA:FALSE -out request";
    openssl(
        folder,
        &format!("req {NEW_KEY} {always} -keyout {name}.key {request}"),
    );
    openssl(
        folder,
        &format!("ca -config ca.cnf -batch -notext -in request -out {name}.crt"),
    );
}

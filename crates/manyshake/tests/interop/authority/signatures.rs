//! The algorithms that an authority may sign its lists and responses with.

use super::*;
use manyshake_keyfiles::{
    Authorities, ClientTrust, OcspResponse, RevocationLists, read_certificates,
};
use std::fs;
use std::time::SystemTime;

const PSS: &str = "rsa_padding_mode:pss";

#[test]
fn a_wrong_signature_is_found_at_load_whatever_its_algorithm() {
    let setup = with_authority(Setup::new()).file("rsa", Key::Rsa2048.key_pem());
    let folder = &setup.path("");
    for curve in ["P-256", "P-384", "P-521"] {
        let kind = format!("-algorithm ec -pkeyopt ec_paramgen_curve:{curve}");
        openssl(folder, &format!("genpkey {kind} -out {curve}"));
    }
    openssl(folder, "genpkey -algorithm RSA-PSS -out pss");
    for (key, hash, options, suits_handshakes) in [
        ("rsa", "sha1", &[][..], false),
        ("rsa", "sha256", &[PSS, "rsa_pss_saltlen:digest"], true),
        ("rsa", "sha384", &[PSS, "rsa_pss_saltlen:max"], false),
        ("rsa", "sha512", &[PSS, "rsa_pss_saltlen:20"], false),
        ("pss", "sha256", &["rsa_pss_saltlen:digest"], false),
        ("P-256", "sha1", &[], false),
        ("P-256", "sha512", &[], true),
        ("P-384", "sha512", &[], true),
        ("P-521", "sha512", &[], true),
    ] {
        fs::copy(folder.join(key), folder.join("root.key")).unwrap();
        sign_both(folder, hash, options);
        let case = format!("{key} {hash} {options:?}");
        let warnings = load_list(folder).expect(&case);
        assert_eq!(warnings.is_empty(), suits_handshakes, "{case}");
        assert_eq!(load_response(folder), Ok(true), "{case}");

        // Each ends with its signature.
        for file in ["list", "response"].map(|name| folder.join(name)) {
            let mut bytes = fs::read(&file).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(file, bytes).unwrap();
        }
        assert_contains(&load_list(folder).expect_err(&case), "is not signed by");
        assert_contains(&load_response(folder).expect_err(&case), "is not signed by");
    }
}

/// Writes a new `root.pem`, its `list`, and a `response` about itself.
fn sign_both(folder: &Path, hash: &str, options: &[&str]) {
    let flags = |flag| String::from_iter(options.iter().map(|each| format!(" -{flag} {each}")));
    let (for_list, for_response) = (flags("sigopt"), flags("rsigopt"));
    let responder = "-index index -CA root.pem -rsigner root.pem -rkey root.key -resp_no_certs";
    for line in [
        "req -x509 -key root.key -subj /CN=root -out root.pem",
        &format!("ca -config ca.cnf -gencrl -md {hash}{for_list} -out list.pem"),
        "crl -in list.pem -outform der -out list",
        "ocsp -issuer root.pem -cert root.pem -reqout query",
        &format!("ocsp {responder} -rmd {hash}{for_response} -reqin query -respout response"),
    ] {
        openssl(folder, line);
    }
}

/// Returns the warnings.
fn load_list(folder: &Path) -> Result<Vec<String>, String> {
    let authorities = Authorities::read(&folder.join("root.pem")).unwrap();
    let lists = RevocationLists::read(&folder.join("list")).unwrap();
    let trust = ClientTrust::new(&[&authorities], &[&lists], SystemTime::now());
    Ok(trust.map_err(|error| error.to_string())?.warnings)
}

/// Returns whether it is about the certificate.
fn load_response(folder: &Path) -> Result<bool, String> {
    let root = read_certificates(&folder.join("root.pem")).unwrap();
    let response = OcspResponse::read(&folder.join("response")).unwrap();
    let status = response.status(&[root.clone(), root].concat());
    Ok(status.map_err(|error| error.to_string())?.is_some())
}

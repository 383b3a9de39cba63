use std::path::{Path, PathBuf};

use manyshake_keyfiles::{Sources, load, read_text};
use rcgen::KeyPair;

use crate::support::*;

#[test]
fn a_file_of_the_wrong_kind_is_named() {
    let (site, folder) = (Site::new(), Folder::new());
    let server = &site.server;
    let request = server.params.serialize_request(&server.key).unwrap();
    let p521 = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    let cases: [(Vec<u8>, &str); _] = [
        ("".into(), "is empty"),
        (
            "<html>404</html>".into(),
            "holds no certificate or private key",
        ),
        (request.pem().unwrap().into(), "signing request"),
        (request.der().to_vec(), "signing request"),
        (server.key.public_key_pem().into(), "public key"),
        (pem("OPENSSH PRIVATE KEY", &[1; 90]).into(), "OpenSSH"),
        (p521.serialize_der(), "P-521"),
        (site.chain_pem().into(), "has no private key"),
        (server.key_pem().into(), "no certificate"),
        (
            site.combined().replacen("\nM", "\nM!", 1).into(),
            "line 1: the base64",
        ),
        (site.combined().split_off(30).into(), "no BEGIN line"),
    ];
    for (bytes, why) in cases {
        assert_says(&folder.load_one(bytes).unwrap_err(), &["site.pem", why]);
    }
    assert_says(
        &folder.load(&["gone.pem"], &[]).unwrap_err(),
        &["gone.pem", "no such file"],
    );
    assert_says(
        &folder.load(&["/dev/zero"], &[]).unwrap_err(),
        &["/dev/zero", "larger than"],
    );
}

#[test]
fn a_mismatch_names_both_files() {
    let (site, other, folder) = (Site::new(), Party::server("other.example"), Folder::new());
    folder
        .put("a.crt", site.chain_pem())
        .put("a.key", site.server.key_pem());
    folder
        .put("b.crt", other.self_signed())
        .put("b.key", other.key_pem());
    let error = |certs: &[&str], keys: &[&str]| folder.load(certs, keys).unwrap_err();
    assert_says(
        &error(&["a.crt"], &["b.key"]),
        &["a.crt", "b.key", "does not match"],
    );
    assert_says(
        &error(&["a.crt"], &["a.key", "b.key"]),
        &["b.key", "does not match"],
    );
    assert_says(
        &error(&["a.crt", "b.crt"], &["a.key"]),
        &["b.crt", "no private key"],
    );
}

#[test]
fn a_missing_password_differs_from_a_wrong_one() {
    let (site, folder) = (Site::new(), Folder::new());
    folder
        .put("cert", site.chain_pem())
        .put("key", site.server.encrypted_key("right"));
    let error = || folder.load(&["cert"], &["key"]).unwrap_err().to_string();
    assert_says(&error(), &["/key:", "--key-password-file"]);
    folder.put("password", "hunter2");
    assert_says(&error(), &["/key:", "wrong password"]);
    assert!(!error().contains("hunter2"));
}

#[test]
fn a_secret_given_as_a_path_is_not_printed() {
    let key = Party::server("example.com").key_pem();
    let body: Vec<_> = key.lines().filter(|line| !line.starts_with('-')).collect();
    for (value, secret, why) in [
        (key.clone(), body[1], "not shown"),
        (key.replace('\n', "\\n"), body[1], "not shown"),
        (body.concat(), body[1], "not shown"),
        (
            "pkcs11:token=a?module-path=/lib/p.so&pin-value=4711".into(),
            "4711",
            "only a key",
        ),
    ] {
        for path in [PathBuf::from(&value), Path::new("/etc").join(&value)] {
            let sources = Sources {
                certs: &[],
                keys: std::slice::from_ref(&path),
                password_file: None,
            };
            for error in [
                load(&sources, now()).unwrap_err(),
                read_text(&path).unwrap_err(),
            ] {
                assert_says(&error, &[why]);
                assert!(!format!("{error} {error:?}").contains(secret));
            }
        }
    }
}

#[test]
fn a_password_given_as_its_file_is_not_printed() {
    let error = |name: &str| {
        let sources = Sources {
            certs: &[],
            keys: &[],
            password_file: Some(Path::new(name)),
        };
        load(&sources, now()).unwrap_err().to_string()
    };
    assert!(!error("hunter2").contains("hunter2"));
    assert_says(&error("gone.txt"), &["gone.txt", "no such file"]);
}

#[test]
fn debug_prints_no_key() {
    let loaded = Folder::new().load_one(Site::new().combined()).unwrap();
    let text = format!("{loaded:?}");
    assert_says(&text, &["example.com"]);
    assert!(!text.contains(" key:") && !text.contains("48, "));
}

//! Making, checking and rotating keys.

use super::{offered_to, visit};
use crate::support::ech::*;
use crate::support::*;
use rustls::HandshakeKind::Resumed;
use rustls::client::EchStatus::Accepted;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

fn ech_key(name: &str, out: &Path) -> Outcome {
    let flags = ["--public-name", name, "--out", out.to_str().unwrap()];
    Setup::new().after("umask 0").args(flags).run("ech-key")
}

#[test]
fn a_new_key_is_private_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link, absent] = ["a", "b", "c"].map(|name| folder.path().join(name));
    let record = ech_key("Public.Test.", &path).succeeds();
    let key = EchKey(fs::read_to_string(&path).unwrap());
    let expected = format!("public.test. 300 IN HTTPS 1 . ech={}\n", key.base64());
    assert_eq!(record, expected);
    assert!(key.0.starts_with("-----BEGIN PRIVATE KEY-----\n"));
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    symlink(&absent, &link).unwrap();
    for taken in [&path, &link] {
        ech_key(PUBLIC, taken).fails(1, &["exists", "another name"]);
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), key.0);
    ech_key(PUBLIC, &absent.join("a")).fails(1, &["cannot write"]);
    ech_key("192.0.2.1", &absent).fails(2, &["--public-name", "no address"]);
    assert!(!absent.exists());
}

#[test]
fn a_key_of_the_first_release_opens() {
    let (backend, key) = (Backend::echo(), EchKey(FIRST_RELEASE.into()));
    let server = setup(&[&key], Key::P256, backend.url(), "").start();
    assert_eq!(visit(&server, &key.client()).0, Accepted);
}

/// Operators have files like this one. It protects nothing.
const FIRST_RELEASE: &str = "\
-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VuBCIEIGEgdGVzdCBrZXkgdGhhdCBwcm90ZWN0cyBub3RoaW5n
-----END PRIVATE KEY-----
-----BEGIN ECHCONFIG-----
AEL+DQA+BwAgACDB0uaQ5RhIeZ5EVXH3rA7H1CaQ7sYDgevvfWIyMMQvWwAIAAEA
AQABAAOAC3B1YmxpYy50ZXN0AAA=
-----END ECHCONFIG-----
";

#[test]
fn check_shows_the_keys_and_warns_of_a_public_name_with_no_certificate() {
    let keys = [1, 2].map(|id| EchKey::new().with_id(id));
    let config = "ech_key = ['a.pem', 'b.pem']\n[[site]]\ncert = 'site.pem'";
    let check = |names: &[&str]| {
        let setup = Setup::new().file("etc/config.toml", config);
        (setup.cert("etc/site.pem", Key::P256, names))
            .file("etc/a.pem", &keys[0].0)
            .file("etc/b.pem", keys[1].0.replace('\n', "\r\n"))
            .args(["--config", "etc/config.toml"])
            .run("check")
    };
    let covered = check(&["*.test"]);
    assert_eq!(covered.stderr, "");
    let [a, b] = [&keys[0], &keys[1]].map(EchKey::base64);
    let lines = format!(
        "ech      etc/a.pem: public.test (id 1); ech={a}\n\
         ech      etc/b.pem: public.test (id 2); ech={b}\n"
    );
    assert_contains(&covered.succeeds(), &lines);

    let uncovered = check(&[HIDDEN]);
    let warnings = uncovered.stderr.matches("ECH public name public.test");
    assert_eq!((warnings.count(), uncovered.code), (1, Some(0)));
}

#[test]
fn a_bad_key_file_is_named_and_never_quoted() {
    let (EchKey(pem), EchKey(other)) = (EchKey::new(), EchKey::new());
    let middle = pem.find("-----BEGIN ECH").unwrap();
    let (private, list) = pem.split_at(middle);
    let secret = pem.lines().nth(1).unwrap();
    for (contents, message) in [
        (private.into(), "no ECHCONFIG block"),
        (list.into(), "no PRIVATE KEY block"),
        (other[..middle].to_owned() + list, "for the private key"),
        (Key::Ed25519.key_pem() + list, "not X25519"),
        (pem.clone() + &other, "a file of its own"),
        (pem[..middle + 60].into(), "cut short"),
        (pem.replacen("-----\n", "-----", 1), "damaged"),
    ] {
        let setup = Setup::new().file("bad.pem", contents);
        let outcome = setup.args(["--ech-key", "bad.pem"]).run("check");
        outcome.fails(1, &["bad.pem", message]);
        assert!(!outcome.stderr.contains(&secret[24..]));
    }
    let setup = Setup::new().args(["--ech-key", "absent.pem"]);
    setup.run("check").fails(1, &["absent.pem"]);
    let setup = Setup::new().args(["--ech-key", &pem]);
    let outcome = setup.run("check");
    assert!(outcome.code != Some(0) && !outcome.stderr.contains(&secret[24..]));
}

#[test]
fn keys_rotate_by_a_reload_and_by_a_change_of_their_file() {
    let (backend, [old, new, newest]) = (Backend::echo(), [(); 3].map(|()| EchKey::new()));
    let server = (setup(&[], Key::P256, backend.url(), ""))
        .file("old.pem", &old.0)
        .file("new.pem", &new.0)
        .start();
    let sites = fs::read_to_string(server.path("config.toml")).unwrap();
    let wait_for_offer = |key: &EchKey| {
        let stranger = EchKey::new().client();
        wait_until("the key is offered", || {
            // Each try costs a handshake.
            std::thread::sleep(std::time::Duration::from_millis(100));
            let error = stranger.over(dial(server.address)).handshake().err();
            let error = error.expect("it is rejected");
            !error.to_string().contains("(None)") && retry_configs(error) == key.list()
        });
    };
    let reload = |keys: &str, first: &EchKey| {
        let config = format!("ech_key = {keys}\n{sites}");
        fs::write(server.path("config.toml"), config).unwrap();
        server.signal("HUP");
        wait_for_offer(first);
    };

    reload("'old.pem'", &old);
    let early = old.client();
    assert_eq!(visit(&server, &early).0, Accepted);
    reload("['new.pem', 'old.pem']", &new);
    assert_eq!(visit(&server, &early), (Accepted, Resumed));
    assert_eq!(visit(&server, &new.client()).0, Accepted);

    fs::rename(server.path("new.pem"), server.path("old.pem")).unwrap();
    fs::write(server.path("new.pem"), &newest.0).unwrap();
    wait_for_offer(&newest);
    assert_eq!(visit(&server, &new.client()).0, Accepted);
    assert_eq!(offered_to(&server, &early), newest.list());
}

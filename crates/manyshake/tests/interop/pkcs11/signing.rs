//! Handshakes with a token that works.

use super::hsm::*;
use crate::support::*;
use rustls::SignatureScheme::*;
use rustls::version::{TLS12, TLS13};
use serde_json::Value;

#[test]
fn every_key_type_signs_with_every_scheme() {
    const RSA: &[rustls::SignatureScheme] = &[
        RSA_PSS_SHA256,
        RSA_PSS_SHA384,
        RSA_PSS_SHA512,
        RSA_PKCS1_SHA256,
        RSA_PKCS1_SHA384,
        RSA_PKCS1_SHA512,
    ];
    for (key, name, schemes, handshakes) in [
        (Key::P256, "ecdsa-p256", &[ECDSA_NISTP256_SHA256][..], 2),
        (Key::P384, "ecdsa-p384", &[ECDSA_NISTP384_SHA384], 2),
        (Key::Rsa2048, "rsa2048", RSA, 9),
        (Key::Rsa3072, "rsa3072", RSA, 9),
        (Key::Rsa4096, "rsa4096", RSA, 9),
    ] {
        let hsm = Hsm::new().key("main", "key", key);
        let setup = hsm.serving(key, &hsm.uri("token=main;object=key"));
        let server = setup.args(["--provider", "pkcs11"]).start();
        for &scheme in schemes {
            Tls::scheme(&TLS12, scheme).connect(&server);
            if !RSA[3..].contains(&scheme) {
                Tls::scheme(&TLS13, scheme).connect(&server);
            }
        }
        for family in ["signatures_total", "signature_batches_total"] {
            let by_token = format!("{family} provider=pkcs11 algorithm={name}");
            assert_eq!(server.metric(&by_token), handshakes);
            assert_eq!(server.metric(family), handshakes);
        }
        assert_eq!(server.metric("provider_faults_total"), 0);
        assert_no_pin(&(server.stdout() + &server.log() + &server.admin_get("/metrics")));
    }
}

#[test]
fn crowds_on_several_workers_share_one_login() {
    let hsm = Hsm::with_shim().key("main", "a", Key::P256);
    let hsm = hsm.key("main", "b", Key::Rsa2048);
    let (a, b) = (hsm.uri("object=a"), hsm.uri("object=b"));
    let sites = [
        ("a.test", Key::P256, Some(&*a)),
        ("b.test", Key::Rsa2048, Some(&*b)),
    ];
    let server = hsm.sites("", &sites).args(["--workers", "2"]).start();
    let names = ["a.test", "b.test"].repeat(20);
    let clients: Vec<_> = names.iter().map(|name| begin(&server, name)).collect();
    for client in clients {
        client.handshake().unwrap();
    }
    assert_eq!(server.metric("signatures_total provider=pkcs11"), 40);
    assert_eq!(hsm.count("login"), 1);
}

#[test]
fn paths_in_a_uri_start_at_the_configuration_file() {
    let hsm = Hsm::new().token("my token");
    let hsm = hsm
        .key("my token", "a;b", Key::P256)
        .key("my token", "a;b", Key::Rsa2048);
    let uri = |id| {
        let key = format!("token=my%20token;model=SoftHSM%20v2;object=a%3Bb;id=%{id:02x}");
        format!("pkcs11:{key};type=private?module-path=hsm.so&pin-source=file:pin")
    };
    let (ecdsa, rsa) = (uri(Key::P256 as u8), uri(Key::Rsa2048 as u8));
    let certs = [Key::Rsa2048, Key::P256].map(|key| key.cert_pem(&["localhost"]));
    let setup = (hsm.setup().file("etc/pin", format!("{PIN}\r\n")))
        .file("etc/both.crt", certs.concat())
        .file(
            "etc/site.toml",
            format!("[[site]]\ncert = 'both.crt'\nkey = ['{ecdsa}', '{rsa}']"),
        );
    std::os::unix::fs::symlink(&hsm.module, setup.path("etc/hsm.so")).unwrap();
    let server = setup.args(["--config", "etc/site.toml"]).start();
    assert!(server.connect().was_shown(Key::P256));
    let client = Tls::scheme(&TLS13, RSA_PSS_SHA256).connect(&server);
    assert!(client.was_shown(Key::Rsa2048));
}

#[test]
fn check_names_the_key_and_warns_of_a_copy_in_a_file() {
    let hsm = Hsm::new().key("main", "key", Key::P256);
    let uri = hsm.uri("token=main;object=key");
    let setup = hsm.setup().key(Key::P256);
    let outcome = setup
        .args(["--cert", "localhost.pem", "--key", &uri])
        .run("check");
    assert_no_pin(&format!("{outcome:?}"));
    assert_contains(&outcome.stderr, "localhost.pem: holds a copy of the key");
    let signer = "signed by pkcs11 (pkcs11:token=main;object=key)";
    assert_contains(&outcome.succeeds(), signer);
}

#[test]
fn a_token_without_pss_is_offered_only_what_it_can_sign() {
    let hsm = Hsm::with_shim().key("main", "key", Key::Rsa2048);
    hsm.ask("no-pss");
    let server = hsm.serving(Key::Rsa2048, &hsm.uri("")).start();
    assert_contains(&server.log(), "cannot sign with RSA-PSS");
    Tls::version(&TLS12).connect(&server);
    assert!(begin(&server, "localhost").handshake().is_err());
    assert_eq!(server.metric("provider_faults_total"), 0);
}

#[test]
fn a_hash_that_the_token_rejects_is_not_offered() {
    let hsm = Hsm::with_shim().key("main", "key", Key::Rsa2048);
    hsm.ask("no-pss-sha512");
    let server = hsm.serving(Key::Rsa2048, &hsm.uri("")).start();
    Tls::scheme(&TLS13, RSA_PSS_SHA384).connect(&server);
    let client = Tls::scheme(&TLS13, RSA_PSS_SHA512).over(dial(server.address));
    assert!(client.handshake().is_err());
    assert_eq!(server.metric("provider_faults_total"), 0);
}

#[test]
fn providers_lists_tokens_and_why_they_are_unusable() {
    let hsm = Hsm::with_shim();
    let devices = || {
        let module = hsm.module.to_str().unwrap();
        let flags = ["--json", "--module", module, "--module", "gone.so"];
        let text = hsm.setup().args(flags).run("providers").succeeds();
        let rows: Vec<Value> = serde_json::from_str(&text).unwrap();
        let row = rows.iter().find(|row| row["name"] == "pkcs11").unwrap();
        row["devices"].clone()
    };
    let listed = devices();
    assert_contains(&listed[0]["name"].to_string(), "pkcs11:token=main;serial=");
    assert_contains(&listed[0]["algorithms"].to_string(), "ecdsa-p384");
    assert_eq!([&listed[0]["usable"], &listed[1]["usable"]], [true, false]);
    assert_contains(&listed[1]["reason"].to_string(), "No such file");
    hsm.ask("final-try");
    assert_contains(&devices()[0]["reason"].to_string(), "would lock");
    assert_eq!(hsm.count("login"), 0);
}

//! The `[providers]` table, and `pkcs11:` URIs that never get as far as a token.

use crate::support::*;

const URI: &str = "pkcs11:token=a?module-path=gone.so&pin-value=s3cret";

fn rsa_with(switches: &str) -> Setup {
    let setup = Setup::new()
        .key(Key::Rsa2048)
        .args(["--cert", "localhost.pem"]);
    setup.config(format!("[providers]\n{switches}"))
}

#[test]
fn what_is_turned_off_signs_nothing() {
    for (switches, signer) in [
        ("simd = false", "scalar"),
        ("simd = { rsa2048 = false }", "scalar"),
        ("scalar = false", "simd"),
        ("[providers.scalar]\nrsa2048 = false", "simd"),
        ("scalar = false\nsimd.rsa4096 = false", "simd"),
    ] {
        if signer == "simd" && !machine::has_simd() {
            rsa_with(switches).run("check").fails(1, &["simd"]);
            continue;
        }
        let listed = rsa_with(switches).run("check").succeeds();
        assert_contains(&listed, &format!("signed by {signer}\n"));
        let server = rsa_with(switches).start();
        server.connect();
        assert_eq!(
            server.metric(&format!("signatures_total provider={signer}")),
            1
        );
        let page = server.admin_get("/metrics");
        let waited = |name| !page.contains(&format!("seconds_total{{provider=\"{name}\"}} 0.0\n"));
        assert!(waited(signer) && !waited("pkcs11"), "{page}");
    }
}

#[test]
fn a_key_needs_a_provider_that_is_on() {
    let parts = ["rsa2048 key (localhost.pem", "[providers] turns off"];
    let none_left = rsa_with("simd = false\nscalar.rsa2048 = false");
    none_left.run("check").fails(1, &parts);
    let named = rsa_with("scalar = false").args(["--provider", "scalar"]);
    named.run("check").fails(1, &parts);
    let in_a_file = rsa_with("").args(["--provider", "pkcs11"]);
    in_a_file
        .run("check")
        .fails(1, &["only with keys in a token"]);
}

#[test]
fn a_slip_in_the_table_has_its_line_and_the_nearest_name() {
    for (switches, line, why) in [
        ("scalar = true\nsmid = false", 3, "did you mean `simd`?"),
        (
            "[providers.simd]\n\nrsa4069 = false",
            4,
            "did you mean `rsa4096`?",
        ),
        ("simd.ed25519 = false", 2, "unknown simd algorithm"),
        ("simd = 'off'", 2, "true, false, or a table"),
        ("simd.rsa2048 = 0", 2, "boolean"),
    ] {
        let place = format!("config.toml:{line}: ");
        rsa_with(switches).run("check").fails(1, &[&place, why]);
    }
}

#[test]
fn a_pin_in_the_wrong_place_is_never_printed() {
    let flags = |flags: &[&str]| {
        let setup = Setup::new()
            .key(Key::P256)
            .args(["--cert", "localhost.pem"]);
        setup.args(flags.iter().copied())
    };
    let file = |text: &str| Setup::new().config(text.replace("URI", URI));
    for (setup, code, why) in [
        (flags(&["--key", URI]), 1, "gone.so"),
        (flags(&["--key", &URI.replace('&', ";")]), 1, "runs into"),
        (flags(&["--key", &URI[1..]]), 1, "start with pkcs11:"),
        (flags(&["--cert", URI]), 1, "only a key"),
        (flags(&["--config", URI]), 1, "only a key"),
        (flags(&["--key-password-file", URI]), 1, "not shown"),
        (flags(&[URI]), 2, "after --key"),
        (flags(&["--kye", URI]), 2, "after --key"),
        (
            flags(&["--key", "pkcs11:pin-value=my", "s3cret"]),
            2,
            "in quotes",
        ),
        (flags(&["--provider", URI]), 2, "--provider"),
        (flags(&[&format!("--no-tickets={URI}")]), 2, "--no-tickets"),
        (Setup::new().args(["--key", URI]), 2, "--cert"),
        (file("provider = 'URI'"), 1, "config.toml:1:"),
        (file("tickets = 'URI'"), 1, "config.toml:1:"),
        (file("[providers]\npkcs11 = 'URI'"), 1, "config.toml:2:"),
        (file("[[site]]\nkey = 'URI"), 1, "config.toml:2:"),
    ] {
        let outcome = setup.run("check");
        outcome.fails(code, &[why]);
        assert!(!outcome.stderr.contains("s3cret"), "{outcome:?}");
    }
    let outcome = Setup::new().run(URI);
    outcome.fails(2, &["after --key"]);
    assert!(!outcome.stderr.contains("s3cret"), "{outcome:?}");
}

//! The commands, their output and their exit status.

use crate::support::*;
use serde_json::Value;
use std::io::Write;

fn rows(setup: Setup, command: &str) -> Vec<Value> {
    serde_json::from_str(&setup.args(["--json"]).run(command).succeeds()).unwrap()
}

#[test]
fn serve_needs_no_file_and_prints_how_to_try_it() {
    let server = Setup::new().start();
    let url = format!("https://localhost:{}/", server.address.port());
    assert_contains(&server.stdout(), &format!("curl --insecure {url}"));
}

#[test]
fn without_a_backend_a_built_in_page_answers() {
    let server = Setup::new()
        .key(Key::P256)
        .args(["--cert", "localhost.pem"])
        .start();
    let mut client = server.connect();
    let request = b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    client.write_all(request).unwrap();
    let (page, end) = read_to_end(client);
    assert!(page.starts_with(b"HTTP/1.1 200 ") && has_bytes(&page, b"manyshake"));
    assert_eq!(end, End::Clean);
}

#[test]
fn the_admin_port_answers_health_checks_and_no_unknown_path() {
    let server = Setup::new().start();
    assert!(server.admin_get("/healthz").starts_with("HTTP/1.1 200 "));
    assert!(server.admin_get("/nothing").starts_with("HTTP/1.1 404 "));
}

#[test]
fn check_prints_what_would_be_served_and_binds_nothing() {
    let (backend, taken) = (Backend::dead(), Backend::tcp());
    let setup = Setup::proxy(&backend)
        .key(Key::Rsa2048)
        .args(["--listen", taken.url()]);
    let report = setup.run("check").succeeds();
    for part in [taken.url(), backend.url(), "localhost.pem", "rsa2048"] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_bad_file_exits_with_1_and_is_named() {
    for command in ["check", "serve"] {
        for flag in ["--cert", "--config"] {
            Setup::new()
                .args([flag, "missing"])
                .run(command)
                .fails(1, &["missing"]);
        }
        let mismatch = Setup::new()
            .file("site.crt", Key::P256.cert_pem(&["localhost"]))
            .file("other.key", Key::P384.key_pem())
            .args(["--cert", "site.crt", "--key", "other.key"]);
        mismatch.run(command).fails(1, &["other.key"]);
    }
}

#[test]
fn bad_usage_exits_with_2() {
    for (command, args, hint) in [
        ("srve", &[][..], "serve"),
        ("check", &["--lisen", "1"], "--listen"),
        ("check", &["--workers", "0"], "--workers"),
        ("check", &["--to", "ftp://127.0.0.1:21"], "HOST:PORT"),
        ("check", &["--provider", "smid"], "simd"),
        ("check", &["--key", "site.key"], "--cert"),
        ("speed", &["rsa2084"], "rsa2048"),
        ("speed", &["--seconds", "0"], "--seconds"),
    ] {
        Setup::new()
            .args(args.iter().copied())
            .run(command)
            .fails(2, &[hint]);
    }
}

#[test]
fn providers_says_what_is_usable_and_why_not() {
    let (rows, table) = (
        rows(Setup::new(), "providers"),
        Setup::new().run("providers").succeeds(),
    );
    for (name, is_usable) in [("scalar", true), ("simd", machine::has_simd())] {
        let row = rows.iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(row["usable"], is_usable);
        assert_eq!(row["reason"].is_null(), is_usable);
        assert!(
            row["algorithms"]
                .as_array()
                .unwrap()
                .contains(&"rsa2048".into())
        );
        assert_contains(&table, name);
    }
}

#[test]
fn speed_has_a_row_for_each_provider_and_length() {
    let setup = Setup::new().args(["rsa2048", "aes128gcm", "--seconds", "0.01"]);
    let rows = rows(setup, "speed");
    assert!(
        rows.iter()
            .all(|row| row["per_second"].as_f64() > Some(0.0))
    );
    let lengths = |algorithm: &str, provider: &str| -> Vec<_> {
        let is_wanted = |row: &&Value| row["algorithm"] == algorithm && row["provider"] == provider;
        let rows = rows.iter().filter(is_wanted);
        rows.map(|row| row.get("bytes").unwrap().as_u64()).collect()
    };
    assert_eq!(lengths("rsa2048", "scalar"), [None]);
    assert_eq!(lengths("rsa2048", "simd") == [None], machine::has_simd());
    assert_eq!(
        lengths("aes128gcm", "scalar"),
        [64, 256, 1200, 1440, 16384].map(Some)
    );
    assert_eq!(lengths("rsa4096", "scalar"), []);
}

#[test]
fn simd_has_chacha20_where_the_cpu_has_avx512() {
    let name = "chacha20poly1305";
    let providers = rows(Setup::new(), "providers");
    let simd = providers.iter().find(|row| row["name"] == "simd").unwrap();
    let is_listed = simd["algorithms"]
        .as_array()
        .unwrap()
        .contains(&name.into());
    assert_eq!(is_listed, machine::has_avx512_ciphers());
    let timed = rows(Setup::new().args([name, "--seconds", "0.01"]), "speed");
    let count = timed.iter().filter(|row| row["provider"] == "simd").count();
    assert_eq!(count, if is_listed { 5 } else { 0 });
}

#[test]
fn speed_prints_ratios_and_no_progress_bar_into_a_file() {
    let outcome = Setup::new()
        .args(["aes256gcm", "--seconds", "0.01"])
        .run("speed");
    assert_eq!(outcome.stderr, "");
    assert_contains(&outcome.succeeds(), "1.00x");
}

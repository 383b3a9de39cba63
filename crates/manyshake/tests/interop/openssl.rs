//! OpenSSL's `s_client`.

use crate::program::Program;
use crate::splitter::splitter;
use crate::support::*;
use fastrand::Rng;
use std::net::SocketAddr;

const TLS13_SUITES: [&str; 3] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
];
const TLS12_CIPHERS: [&str; 3] = [
    "AES128-GCM-SHA256",
    "AES256-GCM-SHA384",
    "CHACHA20-POLY1305",
];

/// It verifies the chain, and describes the connection on standard error.
fn s_client(server: &Server, address: SocketAddr, flags: &str) -> Program {
    let always = "-brief -CAfile ca.pem -verify_return_error";
    let line = format!("openssl s_client -connect {address} {always} {flags}");
    Program::start(&server.path(""), &line)
}

/// Echoes a line, and returns the description of the connection.
fn visit(server: &Server, flags: &str) -> String {
    let mut client = s_client(server, server.address, flags);
    client.assert_echoes(b"hello\n");
    let outcome = client.finish();
    assert_eq!(outcome.code, Some(0), "{outcome:#?}");
    outcome.stderr
}

/// Random bytes, but none that `s_client` would take for a command.
fn payload(rng: &mut Rng) -> Vec<u8> {
    let most = [100, 3000, 70_000][rng.usize(..3)];
    let mut bytes = random_bytes(rng.u64(..), rng.usize(1..most));
    for byte in bytes.iter_mut().filter(|byte| b"KkQR".contains(byte)) {
        *byte = 0;
    }
    bytes
}

fn assert_suite_carries_data(server: &Server, suite: &str, rng: &mut Rng) {
    let flags = match TLS13_SUITES.contains(&suite) {
        true => format!("-tls1_3 -ciphersuites {suite}"),
        false => format!("-tls1_2 -cipher {suite}"),
    };
    let relay = splitter(server.address, rng.u64(..));
    let mut client = s_client(server, relay.address(), &flags);
    for _ in 0..6 {
        client.assert_echoes(&payload(rng));
    }
    assert_contains(&client.stderr(), &format!("Ciphersuite: {suite}\n"));
    client.finish().succeeds();
}

fn usable_paths() -> impl Iterator<Item = &'static str> {
    let paths = machine::aes_gcm_paths().into_iter();
    paths.filter_map(|(path, is_present)| is_present.then_some(path))
}

#[test]
fn every_suite_and_key_type_carries_split_data_on_every_aes_gcm_path() {
    let (backend, mut rng) = (Backend::echo(), Rng::with_seed(1));
    for path in usable_paths() {
        for key in Key::EACH_TYPE {
            let server = Setup::proxy(&backend)
                .key(key)
                .args(["--aes-gcm", path])
                .start();
            let signature = if Key::RSA.contains(&key) {
                "RSA"
            } else {
                "ECDSA"
            };
            let tls12 = TLS12_CIPHERS.map(|cipher| format!("ECDHE-{signature}-{cipher}"));
            for suite in tls12.iter().map(String::as_str).chain(TLS13_SUITES) {
                assert_suite_carries_data(&server, suite, &mut rng);
            }
            assert_eq!(server.metric("bad_records_total"), 0);
        }
    }
}

#[test]
fn key_updates_are_followed_and_answered_only_on_request() {
    let (backend, mut rng) = (Backend::echo(), Rng::with_seed(2));
    for path in usable_paths() {
        let server = Setup::proxy(&backend).args(["--aes-gcm", path]).start();
        for suite in TLS13_SUITES {
            let relay = splitter(server.address, rng.u64(..));
            let flags = format!("-ciphersuites {suite} -msg -msgfile messages");
            let mut client = s_client(&server, relay.address(), &flags);
            client.assert_echoes(&payload(&mut rng));
            // A capital asks the server to update its key too.
            for (done, command) in ["k\n", "K\n", "K\n", "k\n", "k\n"].iter().enumerate() {
                client.send(command.as_bytes());
                client.wait_until("the command is taken", |client| {
                    client.stderr().matches("KEYUPDATE").count() > done
                });
                client.assert_echoes(&payload(&mut rng));
            }
            client.finish().succeeds();

            let messages = std::fs::read_to_string(server.path("messages")).unwrap();
            let updates = messages.lines().filter(|line| line.ends_with("KeyUpdate"));
            let directions: String = updates.map(|line| &line[..1]).collect();
            assert_eq!(directions, ">><><>>", "{path} {suite}");
        }
    }
}

#[test]
fn renegotiation_is_refused_with_its_alert() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).start();
    let mut client = s_client(&server, server.address, "-tls1_2");
    client.assert_echoes(b"hello\n");
    client.send(b"R\n");
    client.wait_until("it is refused", |client| {
        client.stderr().contains("no renegotiation")
    });
    server.wait_for_metric("open_connections", 0);
    assert_eq!(server.metric("handshakes_total"), 1);
    assert_eq!(server.metric("bad_records_total"), 0);
}

#[test]
fn versions_before_1_2_are_refused_with_an_alert() {
    let server = Setup::new().start();
    for version in ["-tls1", "-tls1_1"] {
        let flags = format!("{version} -cipher DEFAULT@SECLEVEL=0");
        let outcome = s_client(&server, server.address, &flags).finish();
        outcome.fails(1, &["alert protocol version"]);
    }
}

#[test]
fn a_session_resumes_but_not_under_another_name() {
    let backend = Backend::echo();
    for version in ["-tls1_2", "-tls1_3"] {
        let server = Setup::proxy(&backend).args(["--workers", "2"]).start();
        visit(
            &server,
            &format!("{version} -servername localhost -sess_out session"),
        );
        for name in ["localhost", "other.test", "localhost", "localhost"] {
            visit(
                &server,
                &format!("{version} -servername {name} -sess_in session"),
            );
        }
        assert_eq!(
            server.metric("handshakes_total resumed=true"),
            3,
            "{version}"
        );
    }
}

#[test]
fn every_classical_group_works_even_after_a_retry() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).key(Key::Rsa2048).start();
    for (group, shown) in [
        ("X25519", "X25519"),
        ("P-256", "prime256v1"),
        ("P-384", "secp384r1"),
    ] {
        // OpenSSL sends a share for its first group only.
        for flags in [
            "-tls1_2 -groups ",
            "-tls1_3 -groups ",
            "-tls1_3 -groups X448:",
        ] {
            assert_contains(&visit(&server, &format!("{flags}{group}")), shown);
        }
    }
}

#[test]
fn both_paddings_from_the_fastest_provider_verify() {
    let backend = Backend::echo();
    let provider = if machine::has_simd() {
        "simd"
    } else {
        "scalar"
    };
    for key in Key::RSA {
        let server = Setup::proxy(&backend)
            .key(key)
            .args(["--provider", provider])
            .start();
        for (version, padding) in [("1_2", "RSA"), ("1_2", "RSA-PSS"), ("1_3", "RSA-PSS")] {
            for hash in ["SHA256", "SHA384", "SHA512"] {
                let report = visit(&server, &format!("-tls{version} -sigalgs {padding}+{hash}"));
                assert_contains(
                    &report,
                    &format!("Hash used: {hash}\nSignature type: {padding}\n"),
                );
            }
        }
        assert_eq!(
            server.metric(&format!("signatures_total provider={provider}")),
            9
        );
    }
}

#[test]
fn odd_spellings_of_a_name_find_their_site() {
    let backends = ["first", "named"].map(Backend::saying);
    let [first, named] = backends.each_ref().map(Backend::url);
    let server = Setup::new()
        .key(Key::P256)
        .cert("named.pem", Key::P384, &["a.test", "*.a.test"])
        .config(format!(
            "site = [{{ cert = 'localhost.pem', to = '{first}' }},
                     {{ cert = 'named.pem', to = '{named}' }}]"
        ))
        .start();
    for (flags, site) in [
        ("-servername A.TEST", "named"),
        ("-servername a.test.", "named"),
        ("-servername WWW.a.Test.", "named"),
        ("-servername under_score.a.test", "named"),
        ("-servername xn--bcher-kva.a.test", "named"),
        ("-servername two.deep.a.test", "first"),
        ("-servername 127.0.0.1", "first"),
        ("-servername ::1", "first"),
        ("-noservername", "first"),
    ] {
        for version in ["-tls1_2", "-tls1_3"] {
            let name = if site == "named" {
                "a.test"
            } else {
                "localhost"
            };
            let flags = format!("{flags} {version} -ign_eof -verify_hostname {name}");
            let outcome = s_client(&server, server.address, &flags).finish();
            assert_eq!(
                (outcome.code, &*outcome.stdout),
                (Some(0), site),
                "{flags}: {outcome:#?}"
            );
        }
    }
}

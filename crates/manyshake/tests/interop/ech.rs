//! Encrypted Client Hello with Chromium, and with OpenSSL 4, which `.ci/interop` installs.

use crate::chromium::Chromium;
use crate::program::Program;
use crate::splitter::splitter;
use crate::support::ech::*;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;
use std::net::SocketAddr;
use std::path::Path;

fn openssl(folder: &Path, arguments: &str) -> Program {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/openssl4/bin/openssl");
    assert!(program.exists(), "run .ci/interop to install OpenSSL 4");
    Program::start(folder, &format!("'{}' {arguments}", program.display()))
}

/// Asks for the hidden site, and describes the connection on standard output.
fn s_client(server: &Server, address: SocketAddr, flags: &str) -> Program {
    let always = format!("-servername {HIDDEN} -CAfile ca.pem -verify_return_error");
    let arguments = format!("s_client -connect {address} {always} {flags}");
    openssl(&server.path(""), &arguments)
}

fn with_key(key: &EchKey, flags: &str) -> String {
    format!("-ech_config_list {} {flags}", key.base64())
}

/// Returns the description of a connection that has echoed a line.
#[track_caller]
fn visit(server: &Server, address: SocketAddr, flags: &str) -> String {
    let mut client = s_client(server, address, flags);
    client.send(b"an echo\n");
    client.wait_until("the echo has come", |client| {
        has_bytes(&client.stdout(), b"an echo\n")
    });
    client.finish().succeeds()
}

const ACCEPTED: &str = "ECH: success: 1";
/// Its only key share is for a group that the server lacks.
const NEEDING_A_RETRY: &str = "-groups P-521:X25519";

#[test]
fn it_is_accepted_and_resumes_with_and_without_a_retry_and_shows_no_inner_name() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let server = setup(&[&key], Key::Rsa2048, backend.url(), "").start();
    for groups in ["", NEEDING_A_RETRY] {
        for (session, kind) in [
            ("-sess_out", "New, TLSv1.3"),
            ("-sess_in", "Reused, TLSv1.3"),
        ] {
            let observer = Observer::before(server.address);
            let flags = with_key(&key, &format!("{groups} {session} session.pem"));
            let description = visit(&server, observer.address, &flags);
            assert_contains(&description, ACCEPTED);
            assert_contains(&description, kind);
            let seen = observer.capture().concat();
            assert_eq!(has_bytes(&seen, RETRY_RANDOM), !groups.is_empty());
            assert!(has_bytes(&seen, PUBLIC.as_bytes()) && !has_bytes(&seen, HIDDEN.as_bytes()));
        }
    }
    let relay = splitter(server.address, 1);
    let description = visit(&server, relay.address(), &with_key(&key, NEEDING_A_RETRY));
    assert_contains(&description, ACCEPTED);
    assert_eq!(server.metric("ech_hellos_total outcome=accepted"), 5);
}

#[test]
fn an_old_key_is_replaced_and_grease_connects() {
    let (backend, key, old) = (Backend::echo(), EchKey::new(), EchKey::new());
    let server = setup(&[&key], Key::P256, backend.url(), "").start();
    for groups in ["", NEEDING_A_RETRY] {
        let outcome = s_client(&server, server.address, &with_key(&old, groups)).finish();
        assert_offers(&outcome, &key);
        let description = visit(&server, server.address, &format!("-ech_grease {groups}"));
        assert_contains(&description, "GREASE");
    }
    assert_eq!(server.metric("ech_hellos_total outcome=rejected"), 4);
}

#[test]
fn under_quic_it_is_accepted_and_an_old_key_is_replaced() {
    let (key, old) = (EchKey::new(), EchKey::new());
    let backend = HttpBackend::new(Protocol::Http);
    let server = setup(&[&key], Key::Rsa2048, backend.url(), "").start();
    let connect =
        |key| s_client(&server, server.address, &with_key(key, "-quic -alpn h3")).finish();
    assert_contains(&connect(&key).stdout, ACCEPTED);
    assert_offers(&connect(&old), &key);
    for outcome in ["accepted", "rejected"] {
        assert_eq!(
            server.metric(&format!("ech_hellos_total outcome={outcome}")),
            1
        );
    }
}

#[track_caller]
fn assert_offers(outcome: &Outcome, key: &EchKey) {
    assert_contains(&outcome.stdout, "ECH: failed+retry-configs");
    assert_contains(&outcome.stdout, &key.public_hex());
}

#[test]
fn each_reads_the_keys_of_the_other() {
    let (backend, folder) = (
        Backend::echo(),
        Setup::new().file("ours.pem", EchKey::new().0),
    );
    let run = |arguments: &str| openssl(&folder.path(""), arguments).finish().succeeds();
    let description = run("ech -in ours.pem -text 2>&1");
    assert_contains(&description, "(has private key)");
    assert_contains(&description, PUBLIC);

    let keys = ["0x20,1,1", "0x20,1,3", "0x10,1,2", "0x11,2,2", "0x12,3,2"].map(|suite| {
        run(&format!(
            "ech -public_name {PUBLIC} -suite {suite} -out theirs.pem"
        ));
        EchKey(std::fs::read_to_string(folder.path("theirs.pem")).unwrap())
    });
    let server = setup(&keys.each_ref(), Key::P256, backend.url(), "").start();
    for key in &keys {
        assert_contains(
            &visit(&server, server.address, &with_key(key, "")),
            ACCEPTED,
        );
    }
}

#[test]
fn chromium_connects_with_grease() {
    let server = Setup::site("ech_key = 'ech.pem'", "");
    let server = server.file("ech.pem", EchKey::new().0).start();
    let url = format!("https://localhost:{}/", server.address.port());
    assert_contains(&Chromium::new(&server).dom(&url), "manyshake is working");
    assert_ne!(server.metric("ech_hellos_total outcome=rejected"), 0);
}

#[test]
fn chromium_finds_an_old_key_in_dns_and_retries_with_the_offered_one() {
    let (key, old) = (EchKey::new(), EchKey::new().list());
    let resolver = HttpBackend::new(Protocol::Http).answer(move |request| {
        Message::ok(dns_answer(&request.body, &old))
            .field("content-type", "application/dns-message")
    });
    let resolver = Setup::site("", &format!("to = '{}'", resolver.url())).start();
    let backend = HttpBackend::new(Protocol::Http).answer(|_| Message::ok("the hidden site"));
    let server = setup(&[&key], Key::P256, backend.url(), "").start();

    // It looks for keys only through DNS over HTTPS.
    let rules = format!("MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE {HIDDEN}");
    // Without this it waits only milliseconds longer for the record than for the address.
    let patience = "UseDnsHttpsSvcb:UseDnsHttpsSvcbEnforceSecureResponse/true";
    let flags = format!("--host-resolver-rules='{rules}' --enable-features={patience}");
    let browser = Chromium::new(&server).flags(&flags);
    let state = format!(
        r#"{{"dns_over_https": {{"mode": "secure", "templates": "https://localhost:{}/"}}}}"#,
        resolver.address.port()
    );
    let profile = browser.home.path().join("profile");
    std::fs::create_dir(&profile).unwrap();
    std::fs::write(profile.join("Local State"), state).unwrap();

    let url = format!("https://{HIDDEN}:{}/", server.address.port());
    assert_contains(&browser.dom(&url), "the hidden site");
    for outcome in ["rejected", "accepted"] {
        assert_ne!(
            server.metric(&format!("ech_hellos_total outcome={outcome}")),
            0
        );
    }
}

/// Every name is at 127.0.0.1, and has an HTTPS record that leads to [`HIDDEN`] with the keys in
/// `list`.
fn dns_answer(query: &[u8], list: &[u8]) -> Vec<u8> {
    let vector = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let name_len = query[12..].iter().position(|&byte| byte == 0).unwrap() + 1;
    let question = &query[12..][..name_len + 4];
    let data = match question[name_len + 1] {
        1 => vec![127, 0, 0, 1],
        65 => [b"\0\x01\x06hidden\x04test\0\0\x05", &vector(list)[..]].concat(),
        _ => vec![],
    };
    let header = [0x81, 0x80, 0, 1, 0, (!data.is_empty()).into(), 0, 0, 0, 0];
    let mut answer = [&query[..2], &header, question].concat();
    if !data.is_empty() {
        answer.extend([question, &[0, 0, 1, 0], &vector(&data)].concat());
    }
    answer
}

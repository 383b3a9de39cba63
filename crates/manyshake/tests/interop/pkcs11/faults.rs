//! A token that hangs, fails, leaves or changes its PIN while the server runs.

use super::hsm::*;
use crate::support::*;
use rustls::SignatureScheme::RSA_PSS_SHA512;
use rustls::version::TLS13;
use std::fs;

const FAULTS: &str = "provider_faults_total provider=pkcs11";
const SIGNATURES: &str = "signatures_total provider=pkcs11";
const THREADS: usize = 8;

fn start(key: Key) -> (Hsm, Server) {
    let hsm = Hsm::with_shim().key("main", "key", key);
    let server = hsm.serving(key, &hsm.uri("")).start();
    (hsm, server)
}

fn shakes_hands(server: &Server, name: &str) -> bool {
    begin(server, name).handshake().is_ok()
}

/// Clients whose signatures the token has started on, and will not finish while it is held.
fn hold(hsm: &Hsm, server: &Server, count: usize) -> Vec<Client> {
    let before = hsm.count("sign");
    hsm.ask("hold");
    let clients = (0..count).map(|_| begin(server, "localhost")).collect();
    wait_until("the token has them", || hsm.count("sign") == before + count);
    clients
}

#[test]
fn a_hung_token_holds_up_only_its_own_handshakes() {
    let hsm = Hsm::with_shim().key("main", "key", Key::P256);
    let other = Hsm::new().module;
    let hsm = hsm.token("spare").key("spare", "key", Key::P384);
    let (backend, uri) = (Backend::echo(), hsm.uri("token=main"));
    let spare = format!(
        "pkcs11:token=spare?module-path={}&pin-value={PIN}",
        other.display()
    );
    let sites = [
        ("localhost", Key::P256, Some(&*uri)),
        ("spare.test", Key::P384, Some(&*spare)),
        ("rsa.test", Key::Rsa2048, None),
    ];
    let setup = hsm.sites("", &sites);
    let config = fs::read_to_string(setup.path("config.toml")).unwrap();
    let config = config.replace("[[site]]", &format!("[[site]]\nto = '{}'", backend.url()));
    let server = setup.file("config.toml", config).start();
    let mut open = server.connect();

    let mut waiting = hold(&hsm, &server, THREADS);
    waiting.push(begin(&server, "localhost"));
    open.assert_echoes(b"an open connection");
    for name in ["rsa.test", "spare.test"] {
        Tls::new()
            .name(name)
            .connect(&server)
            .assert_echoes(b"another site");
    }
    assert_eq!(server.metric("signatures_total algorithm=ecdsa-p256"), 1);

    hsm.stop("hold");
    for client in waiting {
        client.handshake().unwrap().assert_echoes(b"at last");
    }
    assert_eq!(server.metric(FAULTS), 0);
}

#[test]
fn a_slow_token_signs_for_several_clients_at_once() {
    let (hsm, server) = start(Key::Rsa2048);
    hsm.ask("slow");
    let mut clients = hold(&hsm, &server, THREADS);
    clients.push(begin(&server, "localhost"));
    hsm.stop("hold");
    for client in clients {
        client.handshake().unwrap();
    }
    let page = server.admin_get("/metrics");
    let (_, rest) = page
        .split_once(r#"queue_seconds_total{provider="pkcs11"} "#)
        .unwrap();
    assert!(rest.lines().next().unwrap().parse::<f64>().unwrap() > 0.0);
}

#[test]
fn a_slow_token_takes_on_only_a_few_seconds_of_work() {
    let (hsm, server) = start(Key::P256);
    let crowd = |count| Vec::from_iter((0..count).map(|_| begin(&server, "localhost")));
    hsm.ask("slow");
    for client in crowd(2 * THREADS) {
        client.handshake().unwrap();
    }
    hsm.stop("slow");
    // The average is now at least 176 ms, at which 3 s are at most 18 jobs for each thread.
    let _held = hold(&hsm, &server, THREADS);
    let clients = crowd(20 * THREADS);
    wait_until("some are refused", || server.metric(FAULTS) >= 16);
    assert_contains(&server.log(), "too many handshakes wait");
    hsm.stop("hold");
    let served = clients.into_iter().flat_map(Client::handshake).count();
    assert!(served >= THREADS);
    server.wait_for_metric(FAULTS, (20 * THREADS - served) as _);
}

#[test]
fn nothing_is_signed_for_a_client_that_has_gone() {
    let (hsm, server) = start(Key::P256);
    let held = hold(&hsm, &server, THREADS);
    let before = hsm.count("sign");
    for _ in 0..5 {
        drop(begin(&server, "localhost"));
    }
    server.wait_for_metric("handshake_failures_total reason=abandoned", 5);
    hsm.stop("hold");
    for client in held {
        client.handshake().unwrap();
    }
    server.connect();
    assert_eq!(hsm.count("sign"), before + 1);
}

#[test]
fn a_hung_token_does_not_keep_the_server_from_exiting() {
    let (hsm, server) = start(Key::P256);
    let _held = hold(&hsm, &server, 1);
    server.signal("INT");
    server.wait().succeeds();
}

#[test]
fn jobs_share_the_sessions_that_the_token_grants() {
    let (hsm, server) = start(Key::P256);
    hsm.ask("no-more-sessions");
    let mut clients = hold(&hsm, &server, 1);
    clients.push(begin(&server, "localhost"));
    wait_until("a session is refused", || hsm.count("session-refused") > 0);
    hsm.stop("hold");
    for client in clients {
        client.handshake().unwrap();
    }
}

#[test]
fn a_lost_session_or_login_costs_no_handshake() {
    let (hsm, server) = start(Key::Rsa2048);
    for (request, logins) in [
        ("lose-sessions", 2),
        ("log-out", 3),
        ("fail-and-lose-sessions", 4),
    ] {
        hsm.ask(request);
        server.connect();
        assert_eq!(hsm.count("login"), logins);
    }
    assert_eq!((server.metric(FAULTS), hsm.count("initialize")), (0, 1));
}

#[test]
fn a_fault_fails_that_handshake_only() {
    for (key, request, why) in [
        (
            Key::Rsa2048,
            "corrupt",
            "wrong signature, which was withheld",
        ),
        (Key::P256, "corrupt", "wrong signature, which was withheld"),
        (Key::P256, "fail", "C_SignInit returned CKR_DEVICE_ERROR"),
    ] {
        let (hsm, server) = start(key);
        hsm.ask(request);
        // A wrong signature that got out would be the client's own error, and no alert.
        let error = begin(&server, "localhost").handshake().err().unwrap();
        assert!(matches!(End::from(error), End::Alert(_) | End::CutOff));
        assert_contains(&server.log(), why);
        assert_eq!(server.metric("signatures_total"), 0);
        hsm.stop(request);
        server.connect();
        assert_eq!([FAULTS, SIGNATURES].map(|name| server.metric(name)), [1, 1]);
    }
}

#[test]
fn tokens_that_come_back_are_used_again() {
    let hsm = Hsm::with_shim().key("main", "key", Key::P256);
    let hsm = hsm.token("spare").key("spare", "key", Key::P384);
    let (main, spare) = (hsm.uri("token=main"), hsm.uri("token=spare"));
    let sites = [
        ("a.test", Key::P256, Some(&*main)),
        ("b.test", Key::P384, Some(&*spare)),
    ];
    let server = hsm.sites("", &sites).start();
    // The second site has no client meanwhile, and so learns nothing by itself.
    hsm.ask("unplug");
    assert!(!shakes_hands(&server, "a.test"));
    assert_contains(&server.log(), "does not offer the token");
    hsm.stop("unplug");
    wait_until("the token signs", || shakes_hands(&server, "a.test"));
    assert!(shakes_hands(&server, "b.test"));
}

#[test]
fn a_hung_token_does_not_keep_another_of_its_module_from_logging_in() {
    let hsm = Hsm::with_shim().key("main", "key", Key::P256);
    let hsm = hsm.token("spare").key("spare", "key", Key::P384);
    let (main, spare) = (hsm.uri("token=main"), hsm.uri("token=spare"));
    let sites = [
        ("a.test", Key::P256, Some(&*main)),
        ("b.test", Key::P384, Some(&*spare)),
    ];
    let server = hsm.sites("", &sites).start();
    for request in ["hold-session-info", "fail-logins", "lose-sessions"] {
        hsm.ask(request);
    }
    let _stuck = begin(&server, "a.test");
    wait_until("the spare is probed", || hsm.count("session-info-held") > 0);
    assert!(!shakes_hands(&server, "a.test"));
    assert_eq!(hsm.count("session-info-held"), 1);
    hsm.stop("fail-logins");
    wait_until("the token signs", || shakes_hands(&server, "a.test"));
}

#[test]
fn a_changed_pin_is_tried_once_and_then_read_from_its_file() {
    let hsm = Hsm::with_shim().key("main", "a", Key::P256);
    let hsm = hsm.key("main", "b", Key::P384);
    let [a, b] = ["object=a", "object=b"].map(|key| hsm.uri_with(key, "pin-source=pin"));
    let sites = [
        ("a.test", Key::P256, Some(&*a)),
        ("b.test", Key::P384, Some(&*b)),
    ];
    let setup = hsm.sites("log.level = 'debug'", &sites).file("pin", PIN);
    let server = setup.args(["--workers", "2"]).start();

    hsm.ask("change-pin");
    assert!(!shakes_hands(&server, "a.test"));
    assert_contains(&server.log(), "wrong PIN");
    // This line comes only once the pause after a failure is over, and a login was due again.
    wait_until("it declines to try again", || {
        let crowd = ["a.test", "b.test"].repeat(8).into_iter();
        for client in crowd.map(|name| begin(&server, name)).collect::<Vec<_>>() {
            assert!(client.handshake().is_err());
        }
        server.log().contains("correct the file")
    });

    fs::write(server.path("pin"), NEW_PIN).unwrap();
    wait_until("the token signs", || shakes_hands(&server, "b.test"));
    assert!(shakes_hands(&server, "a.test"));
    assert_eq!(hsm.count("wrong-pin"), 1);
    assert_no_pin(&server.log());
}

#[test]
fn a_pin_file_for_root_alone_is_read_again_by_each_upgrade() {
    if !machine::is_root() {
        return machine::skip("it needs root");
    }
    let hsm = Hsm::with_shim().key("main", "key", Key::P256);
    hsm.shell("chown -R nobody .");
    let uri = hsm.uri_with("", "pin-source=roots/pin");
    let setup = hsm.sites("user = 'nobody'", &[("localhost", Key::P256, Some(&uri))]);
    let run = r#"chmod 755 . && chmod 700 roots && chmod 644 config.toml &&
        { ln "$0" program || cp "$0" program; } 2>/dev/null && exec ./program "$@""#;
    let server = setup.file("roots/pin", PIN).after(run).start();

    server.write("roots/pin", "wrong-s3cret");
    server.signal("USR2");
    server.wait_for_metric("upgrade_failures_total", 1);
    assert_contains(&server.log(), "wrong PIN");

    server.write("roots/pin", PIN);
    let _successor = Successor::of(&server, |name| server.signal(name));
    assert!(shakes_hands(&server, "localhost"));
    assert_no_pin(&server.log());
}

#[test]
fn a_pin_that_has_logged_in_outlasts_a_fault_at_login() {
    let (hsm, server) = start(Key::P256);
    hsm.ask("fail-login");
    hsm.ask("lose-sessions");
    server.connect();
    assert!(!hsm.path("fail-login").exists());
    assert_eq!(hsm.count("login"), 2);
}

#[test]
fn a_pin_that_has_logged_in_is_given_up_once_it_costs_a_try() {
    let (hsm, server) = start(Key::P256);
    hsm.ask("vague");
    hsm.ask("change-pin");
    assert!(!shakes_hands(&server, "localhost"));
    assert_contains(&server.log(), "not tried again");
    assert_eq!(hsm.count("wrong-pin"), 1);
}

#[test]
fn a_request_that_the_token_rejects_costs_no_login() {
    let (hsm, server) = start(Key::Rsa2048);
    hsm.ask("no-pss-sha512");
    let client = Tls::scheme(&TLS13, RSA_PSS_SHA512).over(dial(server.address));
    assert!(client.handshake().is_err());
    assert_contains(&server.log(), "C_Sign returned 0x80000000");
    server.connect();
    assert_eq!(["login", "initialize"].map(|call| hsm.count(call)), [1, 1]);
}

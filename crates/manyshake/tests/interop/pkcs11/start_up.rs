//! What stops the server from starting, and how it says so.

use super::hsm::*;
use crate::support::*;

fn hsm() -> Hsm {
    Hsm::with_shim().key("main", "key", Key::P256)
}

#[test]
fn a_wrong_module_is_named() {
    let hsm = Hsm::new();
    hsm.shell("echo 'int other;' | cc -shared -o other.so -xc -");
    let other = hsm.path("other.so");
    for (module, why) in [
        ("gone.so", "No such file"),
        ("site.crt", "ELF"),
        (other.to_str().unwrap(), "not a PKCS#11 module"),
    ] {
        let uri = format!("pkcs11:?module-path={module}&pin-value={PIN}");
        let parts = ["cannot load the module", module, why];
        assert_refused(hsm.serving(Key::P256, &uri), "check", &parts);
    }
}

#[test]
fn a_wrong_token_is_named_and_gets_no_pin() {
    let hsm = hsm().token("spare");
    for (attributes, why) in [
        ("token=mian", "pkcs11:token=mian: no such token"),
        ("token=main;serial=1", "no such token"),
        ("token=main;slot-id=999", "no such token"),
        ("token=main;library-version=9", "no such token"),
        ("object=key", "several tokens match"),
    ] {
        let parts = [why, "token=main;serial=", "token=spare;serial="];
        assert_refused(
            hsm.serving(Key::P256, &hsm.uri(attributes)),
            "check",
            &parts,
        );
    }
    assert_eq!(hsm.count("login"), 0);
}

#[test]
fn a_slot_that_is_out_of_order_is_named() {
    let hsm = hsm();
    hsm.ask("no-token-info");
    let parts = [
        "no token can be read",
        "C_GetTokenInfo returned CKR_DEVICE_ERROR",
    ];
    assert_refused(hsm.serving(Key::P256, &hsm.uri("")), "check", &parts);
}

#[test]
fn a_token_is_found_by_what_it_says_of_itself() {
    let hsm = hsm();
    hsm.shell("softhsm2-util --show-slots > slots");
    let slots = std::fs::read_to_string(hsm.path("slots")).unwrap();
    let after = |label| {
        slots
            .split_once(label)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
    };
    let (slot, serial) = (after("\nSlot "), after("Serial number:"));
    let uri = hsm.uri(&format!(
        "slot-id={slot};serial={serial};library-manufacturer=SoftHSM"
    ));
    hsm.serving(Key::P256, &uri).run("check").succeeds();
}

#[test]
fn a_wrong_key_is_named() {
    let hsm = hsm().key("main", "other", Key::P384);
    for (label, id, kind) in [
        ("p521", "aa", "EC -pkeyopt ec_paramgen_curve:P-521"),
        ("short", "bb", "RSA -pkeyopt rsa_keygen_bits:1024"),
    ] {
        hsm.shell(&format!(
            "openssl genpkey -algorithm {kind} -out key.pem && \
             softhsm2-util --import key.pem --token main --label {label} --id {id} --pin {PIN}"
        ));
    }
    for (attributes, parts) in [
        (
            "object=kye",
            ["object=kye: no such private key", "object=key;id=%03"],
        ),
        ("object=key;id=%77", ["no such private key", "object=other"]),
        ("token=main", ["several keys match", "object=other"]),
        (
            "object=other",
            ["object=other", "does not match any certificate"],
        ),
        ("object=p521", ["object=p521", "only RSA"]),
        ("object=short", ["object=short", "2048 to 8192 bits"]),
    ] {
        assert_refused(
            hsm.serving(Key::P256, &hsm.uri(attributes)),
            "check",
            &parts,
        );
    }
}

#[test]
fn a_wrong_pin_is_tried_once_for_all_sites() {
    let hsm = hsm();
    let (right, wrong) = (hsm.uri(""), hsm.uri_with("", "pin-value=wrong-s3cret"));
    let sites = |a, b| hsm.sites("", &[("a.test", Key::P256, a), ("b.test", Key::P256, b)]);
    let parts = ["config.toml:2:", "wrong PIN"];
    assert_refused(sites(Some(&wrong), Some(&wrong)), "serve", &parts);
    assert_eq!(hsm.count("wrong-pin"), 1);
    let parts = ["config.toml:5:", "PIN differs"];
    assert_refused(sites(Some(&right), Some(&wrong)), "serve", &parts);
    assert_eq!(hsm.count("wrong-pin"), 1);
}

#[test]
fn a_wrong_pin_is_tried_once_if_the_token_does_not_say_that_it_is_wrong() {
    let hsm = hsm();
    hsm.ask("vague");
    hsm.ask("no-count");
    let setup = hsm.serving(Key::P256, &hsm.uri_with("", "pin-value=wrong-s3cret"));
    assert_refused(setup, "check", &["CKR_FUNCTION_FAILED", "not tried again"]);
    assert_eq!(hsm.count("wrong-pin"), 1);
}

#[test]
fn restarts_do_not_use_up_the_tries_of_a_token_that_does_not_count_them_aloud() {
    let hsm = hsm();
    hsm.ask("no-count");
    let uri = hsm.uri_with("", &format!("pin-source={}", hsm.path("pin").display()));
    let write = |pin: &str| std::fs::write(hsm.path("pin"), pin).unwrap();
    let fails = |why, tries| {
        assert_refused(hsm.serving(Key::P256, &uri), "serve", &[why]);
        assert_eq!(hsm.count("wrong-pin"), tries);
    };
    write("wrong-s3cret");
    fails("wrong PIN", 1);
    fails("refused this PIN before", 1);
    write(PIN);
    hsm.serving(Key::P256, &uri).start().connect();

    // A file that is written anew for each start gets no further.
    for (why, tries) in [("wrong PIN", 2), ("wrong PIN", 3), ("two PINs in a row", 3)] {
        write("wrong-s3cret");
        fails(why, tries);
    }
    hsm.shell("! grep -r s3cret state && rm state/refused-pin-*");
    write(PIN);
    hsm.serving(Key::P256, &uri).run("check").succeeds();
}

#[test]
fn one_unexplained_failure_does_not_stop_the_next_start() {
    let hsm = hsm();
    hsm.ask("fail-login");
    let setup = || hsm.serving(Key::P256, &hsm.uri(""));
    assert_refused(setup(), "check", &["C_Login returned 0x80000000"]);
    setup().run("check").succeeds();
}

#[test]
fn a_server_that_cannot_note_a_refusal_waits_to_be_stopped() {
    let hsm = hsm();
    let stopper =
        "{ while kill -0 $$; do grep -q waiting stderr && kill $$ && break; sleep 0.05; done & }";
    let setup = hsm.serving(Key::P256, &hsm.uri_with("", "pin-value=wrong-s3cret"));
    let setup = setup
        .after("export STATE_DIRECTORY=site.crt")
        .after(stopper);
    let outcome = setup.run("serve");
    assert_eq!(outcome.code, None, "{outcome:?}");
    assert_contains(&outcome.stderr, "cannot note the refused PIN in site.crt");
}

#[test]
fn what_is_stored_of_a_refusal_does_not_depend_on_the_pin() {
    let hsm = hsm();
    for pin in ["a-s3cret", "other-s3cret"] {
        let setup = || hsm.serving(Key::P256, &hsm.uri_with("", &format!("pin-value={pin}")));
        assert_refused(setup(), "check", &["wrong PIN"]);
        assert_refused(setup(), "check", &["refused this PIN before"]);
        hsm.shell(&format!("mv state {pin}"));
    }
    hsm.shell("diff -r a-s3cret other-s3cret");
}

#[test]
fn a_token_without_read_only_sessions_signs() {
    let hsm = hsm();
    hsm.ask("no-read-only");
    let server = hsm.serving(Key::P256, &hsm.uri("")).start();
    let signatures = hsm.count("sign");
    hsm.ask("hold");
    let clients = [(); 2].map(|()| begin(&server, "localhost"));
    wait_until("two sessions sign", || hsm.count("sign") == signatures + 2);
    hsm.stop("hold");
    for client in clients {
        client.handshake().unwrap();
    }
}

#[test]
fn the_pin_file_is_not_served() {
    let hsm = hsm();
    let setup = hsm.serving(Key::P256, &hsm.uri_with("", "pin-source=pin"));
    let server = setup.file("pin", PIN).args(["--root", "."]).start();
    let status = |path| {
        http::Version::Http1
            .fetch(&server, &http::Message::get(path))
            .status
    };
    assert_eq!(["/pin", "/site.crt"].map(status), [404, 200]);
}

#[test]
fn a_pin_that_is_missing_or_could_lock_the_token_is_not_tried() {
    let hsm = hsm();
    for (pin, why) in [
        ("", "needs a PIN"),
        (&format!("pin-source={PIN}"), "No such file"),
        ("pin-source=empty", "PIN file empty"),
        ("pin-source=site.crt", "the PIN alone"),
    ] {
        let setup = hsm.serving(Key::P256, &hsm.uri_with("", pin));
        assert_refused(setup.file("empty", "\n"), "check", &[why]);
    }
    hsm.ask("final-try");
    assert_refused(
        hsm.serving(Key::P256, &hsm.uri("")),
        "check",
        &["would lock"],
    );
    assert_eq!(hsm.count("login") + hsm.count("wrong-pin"), 0);
}

#[test]
fn a_shortage_is_not_taken_for_a_missing_mechanism() {
    let hsm = Hsm::with_shim().key("main", "key", Key::Rsa2048);
    hsm.ask("no-memory");
    let setup = hsm.serving(Key::Rsa2048, &hsm.uri(""));
    assert_refused(setup, "check", &["CKR_HOST_MEMORY"]);
}

#[test]
fn only_pkcs11_can_sign_in_a_token() {
    let hsm = hsm();
    let serving = || hsm.serving(Key::P256, &hsm.uri(""));
    let parts = ["provider scalar", "site.crt", "in a token"];
    assert_refused(serving().args(["--provider", "scalar"]), "serve", &parts);
    for switch in ["pkcs11 = false", "pkcs11.ecdsa-p256 = false"] {
        let setup = serving().config(format!("[providers]\n{switch}"));
        assert_refused(setup, "serve", &["[providers] turns off"]);
    }
    let uri = hsm.uri("");
    let sites = [
        ("a.test", Key::P256, Some(&*uri)),
        ("b.test", Key::P384, None),
    ];
    let setup = hsm.sites("provider = 'pkcs11'", &sites);
    assert_refused(setup, "serve", &["b.test.pem", "only with keys in a token"]);
}

#[test]
fn the_user_must_be_able_to_reach_the_token() {
    let hsm = hsm();
    let uri = hsm.uri_with("", "pin-source=pin");
    let setup = || {
        let setup = hsm.sites("user = 'nobody'", &[("localhost", Key::P256, Some(&uri))]);
        let setup = setup.file("pin", PIN).after("chmod 600 pin");
        setup.args(["--listen", "127.0.0.1:0"])
    };
    if !machine::is_root() {
        return assert_refused(setup(), "serve", &["cannot become the user"]);
    }
    hsm.shell("chmod -R go-rwx .");
    assert_refused(setup(), "serve", &["not for the user nobody"]);

    hsm.shell("chown -R nobody .");
    let server = setup().start();
    let logins = hsm.count("login");
    hsm.ask("lose-sessions");
    server.connect();
    assert_eq!(hsm.count("login"), logins + 1);
}

//! Bad settings, and files of authorities and revocations that are bad or change.

use super::*;
use crate::support::http::Version;
use std::fs;

#[test]
fn settings_and_files_that_would_guard_nothing_are_errors() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let list = root.list(&[]).der().to_vec();
    let forged = Authority::new("root").list(&[]).der().to_vec();
    for settings in [
        "client_cert = 'required'",
        "client_crl = 'revoked.crl'",
        "client_ca = []",
    ] {
        let outcome = site(&backend, &root, "", settings).run("check");
        outcome.fails(1, &["config.toml:5", "set `client_ca`"]);
    }
    for (path, contents, why) in [
        ("clients.pem", Vec::new(), "holds no certificate"),
        ("revoked.crl", Vec::new(), "is empty"),
        ("revoked.crl", root.pem().into(), "holds no revocation list"),
        ("revoked.crl", root.issue("a").chain[0].to_vec(), "damaged"),
        ("revoked.crl", list[..list.len() - 1].into(), "cut short"),
        ("revoked.crl", forged, "is not signed by the authority"),
    ] {
        let setup = site(&backend, &root, "", WITH_LIST).file(path, contents);
        let place = format!("config.toml:{}:", 5 + usize::from(path == "revoked.crl"));
        setup.run("check").fails(1, &[&place, path, why]);
    }
}

#[test]
fn a_list_that_is_overdue_or_lacking_is_warned_of() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let outcome = site(&backend, &root, "", WITH_LIST)
        .file("clients.pem", root.pem() + &Authority::new("second").pem())
        .file("revoked.crl", root.list_made(now() - 2 * DAY, &[]).der())
        .run("check");
    assert_contains(&outcome.stderr, "revoked.crl: a revocation list expired");
    assert_contains(&outcome.stderr, "for second has no revocation list");
    assert_contains(&outcome.succeeds(), "client certificate required");
}

#[test]
fn changed_files_are_picked_up_and_a_bad_one_holds_up_no_other() {
    let (backend, root, second) = (mirror(), Authority::new("root"), Authority::new("second"));
    let others = format!(
        "{WITH_LIST}\n[[site]]\ncert = 'b.pem'\nto = '{}'\nclient_ca = 'b-clients.pem'",
        backend.url()
    );
    let server = site(&backend, &root, "", &others)
        .cert("b.pem", Key::P256, &["b.test"])
        .file("b-clients.pem", root.pem())
        .start();
    let handshake = Handshake::Tls13;
    let [alice, bob, carol] = [
        root.issue("alice"),
        root.issue("bob"),
        second.issue("carol"),
    ];
    fs::write(server.path("revoked.crl"), root.list(&["bob"]).der()).unwrap();
    wait_until("it is logged", || {
        server.log().contains("changed files are loaded")
    });
    assert_eq!(
        first_request(handshake, &server, &bob),
        Refused(CertificateRevoked)
    );

    fs::write(server.path("revoked.crl"), "<h1>404</h1>").unwrap();
    fs::write(server.path("b-clients.pem"), second.pem()).unwrap();
    wait_until("it is logged", || {
        server
            .log()
            .contains("revoked.crl: holds no revocation list")
    });
    wait_until("the other site has its new authority", || {
        handshake.request(&server, &carol.on(handshake.client().name("b.test"))) == full("CN=carol")
    });
    assert_eq!(first_request(handshake, &server, &alice), full("CN=alice"));
    assert_eq!(
        first_request(handshake, &server, &bob),
        Refused(CertificateRevoked)
    );
}

#[test]
fn a_site_whose_only_authority_is_revoked_admits_nobody() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let issuer = root.intermediate("issuer");
    let lists = |revoked| root.list(revoked).pem().unwrap() + &issuer.list(&[]).pem().unwrap();
    let setup = site(&backend, &issuer, "", WITH_LIST);
    let server = setup.file("revoked.crl", lists(&[])).start();
    let alice = issuer.issue("alice");
    assert_eq!(
        first_request(Handshake::Tls13, &server, &alice),
        full("CN=alice")
    );
    server.write("revoked.crl", lists(&["issuer"]));
    server.reload();
    for handshake in Handshake::each() {
        assert_eq!(
            first_request(handshake, &server, &alice),
            Refused(UnknownCA)
        );
    }
}

#[test]
fn a_list_that_expires_shuts_its_clients_out_until_it_is_replaced() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let issuer = root.intermediate("issuer");
    let setup =
        site(&backend, &root, "", WITH_LIST).file("clients.pem", root.pem() + &issuer.pem());
    let lists = |made| root.list_made(made, &[]).pem().unwrap() + &issuer.list(&[]).pem().unwrap();
    let server = setup.file("revoked.crl", lists(now())).start();
    let people = [root.issue("alice"), issuer.issue("alice")];
    let with_session = |(person, handshake): (&Person, Handshake)| {
        let tls = person.on(handshake.client());
        assert_eq!(handshake.request(&server, &tls), full("CN=alice"));
        (handshake, tls)
    };
    let all = people
        .iter()
        .flat_map(|person| Handshake::each().map(move |handshake| (person, handshake)));
    let clients: Vec<_> = all.map(with_session).collect();
    let mut open = Version::Http1.connect_as(&people[0].on(Tls::new()), server.address);
    assert_eq!(open.fetch(&Message::get("/")).status, 200);

    let end = now() + std::time::Duration::from_secs(4);
    server.write("revoked.crl", lists(end - DAY));
    server.wait_for_metric("client_crl_expiry_timestamp_seconds", end.as_secs());
    server.wait_for_log("a revocation list expired");
    wait_until("the open connection is refused", || {
        open.fetch(&Message::get("/")).status == 421
    });
    for (handshake, tls) in &clients {
        assert_eq!(handshake.request(&server, tls), Refused(UnknownCA));
    }
    server.write("revoked.crl", lists(now()));
    server.reload();
    for person in &people {
        assert_eq!(
            first_request(Handshake::Quic, &server, person),
            full("CN=alice")
        );
    }
}

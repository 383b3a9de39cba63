//! Ways into a guarded site that do without a valid certificate. Each must be shut.

use super::*;
use crate::support::http::{Connection, RawHttp1, Version};
use std::fs;
use std::time::Duration;

/// Changes the configuration, or another file, and reloads.
fn replace(server: &Server, path: &str, from: &str, to: &str) {
    let text = fs::read_to_string(server.path(path)).unwrap();
    assert_contains(&text, from);
    fs::write(server.path(path), text.replace(from, to)).unwrap();
    server.reload();
}

/// Each way of keeping sessions.
const RESUMPTION: [&str; 2] = ["", "early_data = true"];

/// A client for each handshake that has resumed once, and can again.
fn with_sessions(
    server: &Server,
    make: impl Fn(Tls) -> Tls,
    subject: &str,
) -> Vec<(Handshake, Tls)> {
    let prepare = |handshake: Handshake| {
        let tls = make(handshake.client());
        assert_eq!(handshake.request(server, &tls), full(subject));
        assert_eq!(handshake.request(server, &tls), resumed(subject));
        (handshake, tls)
    };
    Handshake::each().map(prepare).collect()
}

#[track_caller]
fn assert_refused(server: &Server, clients: &[(Handshake, Tls)], alert: rustls::AlertDescription) {
    for (handshake, tls) in clients {
        assert_eq!(
            handshake.request(server, tls),
            Refused(alert),
            "{handshake:?}"
        );
    }
}

#[test]
fn a_session_from_before_the_site_was_guarded_does_not_resume() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let optional = format!("{GUARD}\nclient_cert = 'optional'");
    for (global, before) in RESUMPTION
        .iter()
        .flat_map(|each| [(each, "# open"), (each, &optional)])
    {
        let server = site(&backend, &root, global, before).start();
        let clients = with_sessions(&server, |tls| tls, "nobody");
        replace(&server, "config.toml", before, GUARD);
        assert_refused(&server, &clients, CertificateRequired);
    }
}

#[test]
fn a_session_from_an_open_site_of_the_fleet_does_not_resume() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let [open, guarded] = ["", GUARD].map(|settings| {
        let setup = site(&backend, &root, "ticket_key = 'tickets'", settings);
        setup.file("tickets", random_bytes(1, 32)).start()
    });
    assert_refused(
        &guarded,
        &with_sessions(&open, |tls| tls, "nobody"),
        CertificateRequired,
    );
}

#[test]
fn a_certificate_that_is_revoked_or_no_longer_trusted_does_not_resume() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let (alice, bob) = (root.issue("alice"), root.issue("bob"));
    for global in RESUMPTION {
        let server = site(&backend, &root, global, WITH_LIST).start();
        let alices = with_sessions(&server, |tls| alice.on(tls), "CN=alice");
        let bobs = with_sessions(&server, |tls| bob.on(tls), "CN=bob");
        fs::write(server.path("revoked.crl"), root.list(&["bob"]).der()).unwrap();
        server.reload();
        assert_refused(&server, &bobs, CertificateRevoked);
        for (handshake, tls) in &alices {
            assert_eq!(handshake.request(&server, tls), resumed("CN=alice"));
        }
        replace(
            &server,
            "clients.pem",
            &root.pem(),
            &Authority::new("other").pem(),
        );
        assert_refused(&server, &alices, UnknownCA);
    }
}

#[test]
fn a_certificate_that_has_expired_does_not_resume() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let servers = RESUMPTION.map(|global| site(&backend, &root, global, GUARD).start());
    // On a slow machine a certificate may expire too early. The next one lives longer.
    let attempt = |seconds| {
        let end = now() + Duration::from_secs(seconds);
        let alice = root.issue_until("alice", end);
        let prepare = |server| {
            let prepare = |handshake: Handshake| {
                let tls = alice.on(handshake.client());
                handshake.request(server, &tls);
                (handshake.request(server, &tls) == resumed("CN=alice")).then_some((handshake, tls))
            };
            Handshake::each().map(prepare).collect::<Option<Vec<_>>>()
        };
        Some((
            end,
            servers.iter().map(prepare).collect::<Option<Vec<_>>>()?,
        ))
    };
    let (end, clients) = [2, 8, 40].into_iter().find_map(attempt).unwrap();
    wait_until("it has expired", || now().as_secs() > end.as_secs());
    for (server, clients) in servers.iter().zip(clients) {
        assert_refused(server, &clients, CertificateExpired);
    }
}

/// A guarded `localhost`, which is first, and an open site that shares its backend.
fn beside_an_open_site(backend: &HttpBackend, root: &Authority, global: &str) -> Server {
    let to = backend.url();
    let settings = format!(
        "names = ['localhost', 'secret.b.test']\n{GUARD}
         [[site.route]]\nhost = 'inner.test'\nto = '{to}'
         [[site]]\nnames = '*.b.test'\ncert = 'localhost.pem'\nto = '{to}'
         [[site.route]]\nhost = 'secret.b.test'\nto = '{to}'"
    );
    let names = ["localhost", "*.b.test", "unknown.test", "127.0.0.1"];
    site(backend, root, global, &settings)
        .cert("localhost.pem", Key::P256, &names)
        .start()
}

#[test]
fn no_name_in_the_handshake_or_the_request_leads_round_the_guard() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let server = beside_an_open_site(&backend, &root, "");
    // For an address, the client sends no name.
    for name in [
        "secret.b.test",
        "SECRET.b.test.",
        "unknown.test",
        "127.0.0.1",
    ] {
        let clients: Vec<_> = Handshake::each()
            .map(|handshake| (handshake, handshake.client().name(name)))
            .collect();
        assert_refused(&server, &clients, CertificateRequired);
    }
    for version in Version::each() {
        let mut connection = version.connect_as(&Tls::new().name("open.b.test"), server.address);
        let mut status = |host| connection.fetch(&Message::get("/").host(host)).status;
        assert_eq!(status("other.b.test"), 200);
        for host in [
            "localhost",
            "secret.b.test",
            "SECRET.B.test.:443",
            "inner.test",
            "127.0.0.1",
        ] {
            assert_eq!(status(host), 421, "{host}");
        }
    }
    let raw = RawHttp1::new(Tls::new().name("open.b.test").connect(&server));
    raw.write("GET https://secret.b.test/ HTTP/1.1\r\nHost: open.b.test\r\n\r\n");
    assert_eq!(raw.response().status, 421);
    raw.write("GET / HTTP/1.0\r\n\r\n");
    assert_eq!(raw.response().status, 421);
}

#[test]
fn a_ticket_under_a_replaced_key_is_not_traded_for_a_new_one() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let setup = site(&backend, &root, "ticket_key = 'tickets'", GUARD);
    let server = setup.file("tickets", random_bytes(1, 32)).start();
    let alice = root.issue("alice");
    let clients: Vec<_> = Handshake::each()
        .map(|handshake| (handshake, alice.on(handshake.client())))
        .collect();
    for key in [2, 3] {
        for (handshake, tls) in &clients {
            assert_eq!(handshake.request(&server, tls), full("CN=alice"));
            assert_eq!(handshake.request(&server, tls), resumed("CN=alice"));
        }
        server.write("tickets", random_bytes(key, 32));
        server.reload();
    }
}

#[test]
fn a_name_that_moves_to_a_guarded_site_takes_no_session_or_connection_along() {
    let (backend, root) = (mirror(), Authority::new("root"));
    for global in RESUMPTION {
        let server = beside_an_open_site(&backend, &root, global);
        let clients = with_sessions(&server, |tls| tls.name("open.b.test"), "nobody");
        let mut connections = open(&server, &Tls::new().name("open.b.test"));
        replace(
            &server,
            "config.toml",
            "names = '*.b.test'",
            "names = 'elsewhere.test'",
        );
        assert_refused(&server, &clients, CertificateRequired);
        assert_all(&mut connections, 421, None);
    }
}

/// A connection of each version, whose handshake the server has finished.
fn open(server: &Server, tls: &Tls) -> Vec<Connection> {
    let connect = |version: Version| {
        let mut connection = version.connect_as(tls, server.address);
        connection.fetch(&Message::get("/"));
        connection
    };
    Version::each().map(connect).collect()
}

#[track_caller]
fn assert_all(connections: &mut [Connection], status: u16, body: Option<&str>) {
    for connection in connections {
        let response = connection.fetch(&Message::get("/"));
        assert_eq!(
            (response.status, body.map(|_| response.text())),
            (status, body)
        );
    }
}

#[test]
fn an_open_connection_is_judged_again_after_a_reload() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let settings = format!("{WITH_LIST}\nclient_cert = 'optional'");
    let server = site(&backend, &root, "", &settings).start();
    let mut nobody = open(&server, &Tls::new());
    let [mut alice, mut bob] =
        ["alice", "bob"].map(|name| open(&server, &root.issue(name).on(Tls::new())));

    fs::write(server.path("revoked.crl"), root.list(&["bob"]).der()).unwrap();
    server.reload();
    assert_all(&mut bob, 421, None);
    assert_all(&mut nobody, 200, Some("nobody"));

    replace(&server, "config.toml", "client_cert = 'optional'", "");
    assert_all(&mut nobody, 421, None);
    assert_all(&mut alice, 200, Some("CN=alice"));

    // Nothing vouches for the certificate any more.
    replace(&server, "config.toml", WITH_LIST, "");
    assert_all(&mut alice, 200, Some("nobody"));
}

//! What is under way ends, and does not look whole, once its client would be refused.

use super::*;
use crate::support::http::{Cut, Version};
use crate::web::tunnels;
use std::time::Duration;

#[test]
fn a_relay_is_cut_when_its_client_is_revoked_or_denied() {
    let (backend, root) = (Backend::tcp(), Authority::new("root"));
    let settings = format!("to = '{}'\n{WITH_LIST}\n# deny", backend.url());
    let server = Setup::site("log.access = 'access.log'\nlog.format = '%s'", &settings)
        .file("clients.pem", root.pem())
        .file("revoked.crl", root.list(&[]).der())
        .start();
    let [mut alice, bob] = ["alice", "bob"].map(|name| {
        let client = root.issue(name).on(Tls::new()).connect(&server);
        (client, backend.accept())
    });
    let assert_cut = |(client, peer)| {
        assert_eq!(read_to_end(client).1, End::Alert(AccessDenied));
        assert_eq!(read_to_end(peer).1, End::Reset);
    };
    server.write("revoked.crl", root.list(&["bob"]).der());
    assert_cut(bob);
    std::io::Write::write_all(&mut alice.0, b"still in").unwrap();
    assert_eq!(read_exactly(&alice.1, 8), b"still in");

    server.edit("# deny", "deny = '127.0.0.1'");
    server.reload();
    assert_cut(alice);
    assert_eq!(crate::access_log::lines(&server, 2), ["403", "403"]);
}

#[test]
fn a_stream_is_cut_when_its_client_is_revoked() {
    let (backend, root) = (HttpBackend::new(Protocol::Http), Authority::new("root"));
    let log = "log.access = 'access.log'\nlog.format = '%s'";
    let server = site(&backend, &root, log, WITH_LIST).start();
    let [alices, bobs] = ["alice", "bob"].map(|name| {
        let tls = root.issue(name).on(Tls::new());
        let begin = |version: Version| {
            let mut connection = version.connect_as(&tls, server.address);
            let (mut front, mut back) = (connection.send(&Message::get("/")), backend.accept());
            back.start_response(&Message::response(200));
            front.head();
            (front, back, connection)
        };
        Version::each().map(begin).collect::<Vec<_>>()
    });
    server.write("revoked.crl", root.list(&["bob"]).der());
    server.reload();
    for (mut front, mut back, _connection) in bobs {
        back.wait_until_abandoned();
        assert_eq!(front.piece(), Err(Cut));
    }
    assert_eq!(crate::access_log::lines(&server, 3), ["403"; 3]);
    for (mut front, mut back, _connection) in alices {
        back.send("still in");
        front.assert_receives("still in");
    }
}

#[test]
fn a_tunnel_is_cut_when_its_site_comes_to_ask_for_certificates() {
    let backend = Backend::tcp();
    let setup = Setup::site("", &format!("to = 'http://{}'\n# guard", backend.url()));
    let server = setup.start();
    let (client, peer) = tunnels::open(&server, &backend);
    server.edit("# guard", "client_ca = 'ca.pem'");
    server.reload();
    assert_eq!(read_to_end(client).1, End::Alert(InternalError));
    assert_eq!(read_to_end(peer).1, End::Reset);
}

#[test]
fn a_stream_is_cut_when_an_address_rule_comes_to_refuse_it() {
    let backend = HttpBackend::new(Protocol::Http);
    let route = "[[site.route]]\npath = '/lifted'\nallow = '127.0.0.1'";
    for (rule, lifted_is_cut) in [("allow = '192.0.2.1'", false), ("deny = '127.0.0.1'", true)] {
        let server = Setup::site("", &format!("to = '{}'\n# rule\n{route}", backend.url())).start();
        let mut streams = Vec::new();
        for version in Version::each() {
            for (path, is_cut) in [("/", true), ("/lifted", lifted_is_cut)] {
                let mut connection = version.connect(&server);
                let (mut front, mut back) =
                    (connection.send(&Message::get(path)), backend.accept());
                back.start_response(&Message::response(200));
                front.head();
                streams.push((front, back, is_cut, connection));
            }
        }
        server.edit("# rule", rule);
        server.reload();
        for (mut front, mut back, is_cut, _connection) in streams {
            let _ = back.try_send("more");
            let wanted = if is_cut {
                Err(Cut)
            } else {
                Ok(Some(b"more".into()))
            };
            assert_eq!(front.piece(), wanted, "{rule}");
        }
    }
}

#[test]
fn a_connection_takes_no_request_once_its_certificate_has_expired() {
    let (backend, root) = (mirror(), Authority::new("root"));
    let server = site(&backend, &root, "", GUARD).start();
    let end = Duration::from_secs(now().as_secs() + 5);
    let (tls, request) = (
        root.issue_until("brief", end).on(Tls::new()),
        Message::get("/"),
    );
    let open = |version: Version| {
        let mut connection = version.connect_as(&tls, server.address);
        assert_eq!(connection.fetch(&request).text(), "CN=brief");
        connection
    };
    let (mut busy, idle) = (open(Version::Http1), Version::each().map(open));
    let idle: Vec<_> = idle.collect();
    let halfway = (now() + end) / 2;
    wait_until("half its time is up", || now() > halfway);
    let last = busy.fetch(&request);
    assert_eq!(
        (last.text(), last.fields.get("connection")),
        ("CN=brief", Some("close"))
    );
    wait_until("it has expired", || now().as_secs() > end.as_secs());
    for mut connection in idle {
        assert_eq!(connection.fetch(&request).status, 421);
    }
}

#[test]
fn a_relay_is_cut_when_its_revocation_list_expires() {
    let (backend, root) = (Backend::tcp(), Authority::new("root"));
    let list = root.list_made(now() - DAY + Duration::from_secs(4), &[]);
    let server = Setup::site("", &format!("to = '{}'\n{WITH_LIST}", backend.url()))
        .file("clients.pem", root.pem())
        .file("revoked.crl", list.der())
        .start();
    let client = root.issue("alice").on(Tls::new()).connect(&server);
    let peer = backend.accept();
    assert_eq!(read_to_end(client).1, End::Alert(AccessDenied));
    assert_eq!(read_to_end(peer).1, End::Reset);
}

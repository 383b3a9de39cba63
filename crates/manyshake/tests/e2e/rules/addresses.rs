//! `allow` and `deny`, and who the client is taken to be.

use super::*;
use rustls::AlertDescription;
use std::io::Write;

#[test]
fn deny_wins_and_allow_keeps_the_rest_out() {
    let site = "reply = 'in'\nallow = ['10.0.0.0/8', '2001:db8::/32']\ndeny = '10.0.0.5'";
    let server = Setup::site(TRUSTING, site).start();
    let rows = [
        ("10.0.0.4", 200),
        ("2001:db8::1", 200),
        ("10.0.0.5", 403),
        ("::ffff:10.0.0.5", 403),
        ("11.0.0.0", 403),
        ("2001:db9::", 403),
    ];
    assert_statuses(
        &server,
        &rows.map(|(client, status)| (get_from(client, "/"), status)),
    );
    let refusals = server.metric("rule_refusals_total rule=address");
    assert_eq!(refusals, 4 * Version::each().count() as u64);
}

#[test]
fn the_client_is_the_nearest_hop_that_is_not_trusted() {
    let site = "reply = 'in'\n[[site.route]]\npath = '/a'\nallow = '10.0.0.1'\n\
        [[site.route]]\npath = '/d'\ndeny = '10.0.0.1'";
    let server = Setup::site(TRUSTING, site).start();
    let mut rows = vec![(Message::get("/a"), 403), (Message::get("/d"), 200)];
    for (hops, allowed, denied) in [
        (&["9.9.9.9, 10.0.0.1, 172.16.0.1"][..], 200, 403),
        (&["junk,10.0.0.1:4711"], 200, 403),
        (&["10.0.0.1, 9.9.9.9"], 403, 200),
        (&["10.0.0.1", "[2001:db8::1]:80"], 403, 200),
        (&["10.0.0.1, unknown"], 403, 403),
    ] {
        for (path, status) in [("/a", allowed), ("/d", denied)] {
            let add = |request: Message, hop| request.field("x-forwarded-for", hop);
            rows.push((hops.iter().fold(Message::get(path), add), status));
        }
    }
    assert_statuses(&server, &rows);

    let server = Setup::site("", site).start();
    assert_statuses(
        &server,
        &[
            (get_from("10.0.0.1", "/a"), 403),
            (get_from("10.0.0.1", "/d"), 200),
        ],
    );
}

fn dial_as(client: &str, server: &Server) -> std::net::TcpStream {
    let mut socket = dial(server.address);
    let header = format!("PROXY TCP4 {client} 10.9.9.9 1 443\r\n");
    socket.write_all(header.as_bytes()).unwrap();
    socket
}

#[test]
fn a_proxy_header_names_the_client() {
    let site = "reply = 'in'\nallow = ['10.0.0.1', '127.0.0.1']";
    let server = Setup::site("accept_proxy_from = '127.0.0.1'", site).start();
    for version in [Version::Http1, Version::Http2] {
        for (client, status) in [("10.0.0.1", 200), ("10.0.0.2", 403)] {
            let mut client = version.over(&Tls::new(), dial_as(client, &server));
            assert_eq!(client.fetch(&Message::get("/")).status, status);
        }
    }
}

#[test]
fn a_tcp_site_refuses_with_an_alert_and_never_asks_its_backend() {
    let backend = Backend::tcp();
    let site = format!(
        "to = '{}'\nallow = '10.0.0.0/8'\ndeny = '10.0.0.2'\nrate_limit = '1/d'",
        backend.url()
    );
    let server = Setup::site("accept_proxy_from = '127.0.0.1'", &site).start();
    let connect = |client| {
        Tls::new()
            .over(dial_as(client, &server))
            .handshake()
            .unwrap()
    };
    let denied = (vec![], End::Alert(AlertDescription::AccessDenied));
    for client in ["10.0.0.2", "11.0.0.1"] {
        assert_eq!(read_to_end(connect(client)), denied);
    }
    let mut client = connect("10.0.0.1");
    client.write_all(b"first").unwrap();
    assert_eq!(read_exactly(backend.accept(), 5), b"first");
    assert_eq!(read_to_end(connect("10.0.0.1")), denied);
    assert_eq!(server.metric("rule_refusals_total rule=address"), 2);
    assert_eq!(server.metric("rule_refusals_total rule=rate_limit"), 1);
}

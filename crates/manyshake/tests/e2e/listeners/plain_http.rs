//! `tls = false`, with HTTP.

use super::{LOG, get, plain_clients, setup, site, unused_address, wait_for_access_line};
use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::io::Write;
use std::net::Shutdown;

fn plain(global: &str, site: &str) -> Setup {
    let config = format!("{global}\n[[site]]\nlisten = '127.0.0.1:0'\ntls = false\n{site}\n");
    Setup::new().config(config)
}

#[test]
fn it_needs_no_certificate_and_tells_the_backend_that_it_is_http() {
    let backend = HttpBackend::new(Protocol::Http).answer(|request| {
        let proto = request.fields.get("x-forwarded-proto").unwrap();
        Message::ok(&request.body).field("X-Proto", proto)
    });
    let server = plain("", &format!("to = '{}'", backend.url())).start();
    let body = random_bytes(1, 3 << 20);
    for mut client in plain_clients(server.address) {
        for body in [&body[..], b"again"] {
            let request = Message::post("/").field("X-Forwarded-Proto", "https");
            let response = client.fetch(&request.body(body));
            assert_same(&response.body, body);
            assert_eq!(response.fields.get("x-proto"), Some("http"));
            assert_eq!(response.fields.get("alt-svc"), None);
        }
    }
    assert_contains(&server.stdout(), "try: curl http://localhost:");
    assert!(!server.log().contains("cert"));
}

#[test]
fn a_large_file_reaches_a_client_that_has_closed_its_side() {
    let file = random_bytes(2, 12 << 20);
    let server = plain("", "root = 'www'").file("www/file", &file).start();
    let mut socket = dial(server.address);
    socket.write_all(b"GET /file HTTP/1.0\r\n\r\n").unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let (bytes, end) = read_to_end(socket);
    assert_same(&bytes[bytes.len() - file.len()..], &file);
    assert_eq!(end, End::Clean);
}

#[test]
fn each_request_finds_its_site_by_its_host() {
    let address = unused_address();
    let plain = |more: &str| format!("[[site]]\nlisten = '{address}'\ntls = false\n{more}\n");
    let sites = plain("names = 'a.test'\nreply = 'a'")
        + &plain("names = '*.b.test'\nreply = 'b'\ndeny = 'all'")
        + &site("c.test", "secret", "");
    let server = setup(&format!("{LOG}{sites}")).start();
    let assert_answers = |for_unknown: (u16, &str)| {
        for mut client in plain_clients(address) {
            assert_eq!(client.fetch(&get("A.test:80")).text(), "a");
            assert_eq!(client.fetch(&get("x.b.test")).status, 403);
            let response = client.fetch(&get("c.test"));
            assert_eq!(response.status, for_unknown.0);
            assert_contains(response.text(), for_unknown.1);
        }
    };
    assert_answers((200, "a"));
    wait_for_access_line(&server, "127.0.0.1 a.test 200 1");
    server.edit("log =", "refuse_unknown_names = true\nlog =");
    server.reload();
    assert_answers((421, "Misdirected"));
    server.edit(
        "'secret'",
        &format!("'secret'\n{}", plain("reply = 'rest'")),
    );
    server.reload();
    assert_answers((200, "rest"));
}

#[test]
fn a_site_shares_the_port_of_the_redirect() {
    let http = unused_address();
    let plain = |more: &str| format!("[[site]]\nlisten = '{http}'\ntls = false\n{more}\n");
    let sites = plain("names = 'a.test'\nreply = 'plain'") + &site("b.test", "b", "");
    let server = setup(&format!("listen_http = '{http}'\n{sites}# more")).start();
    let statuses = || {
        let mut client = Version::Http1.plain(dial(http));
        ["a.test", "b.test", "c.test"].map(|host| client.fetch(&get(host)).status)
    };
    assert_eq!(statuses(), [200, 301, 301]);
    server.edit("# more", &plain("reply = 418"));
    server.reload();
    assert_eq!(statuses(), [200, 301, 418]);
}

#[test]
fn the_protocol_is_told_however_the_first_bytes_come() {
    let server = plain("", "reply = 'hi'").start();
    let start = |bytes: &[u8]| {
        let socket = dial(server.address);
        trickle(&socket, bytes, 1);
        socket
    };
    for method in ["POST", "PRIVATE", "P"] {
        let socket = start(format!("{method} / HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes());
        assert_eq!(RawHttp1::new(socket).response().text(), "hi");
    }
    let socket = start(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
    assert_eq!(read_exactly(socket, 9)[3], 4, "SETTINGS");
    let mut tls = Tls::new().over(dial(server.address));
    tls.flush().unwrap();
    assert_eq!(RawHttp1::new(tls.socket).response().status, 400);
}

#[test]
fn a_response_that_is_cut_short_ends_with_a_reset_and_a_tunnel_runs_both_ways() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = plain("", &format!("to = '{}'", backend.url())).start();
    let mut socket = dial(server.address);
    socket
        .write_all(b"GET / HTTP/1.0\r\nHost: a\r\n\r\n")
        .unwrap();
    let mut exchange = backend.accept();
    exchange.start_response(&Message::response(200));
    exchange.send("half");
    drop(exchange);
    assert_eq!(read_to_end(socket).1, End::Reset);

    let backend = Backend::tcp();
    let server = plain("", &format!("to = 'http://{}'", backend.url())).start();
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let mut near = dial(server.address);
    write!(near, "GET / HTTP/1.1\r\nHost: a\r\n{upgrade}").unwrap();
    let skip_head = |mut socket: &mut dyn std::io::Read| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read_exactly(&mut socket, 1));
        }
    };
    let mut far = backend.accept();
    skip_head(&mut far);
    write!(far, "HTTP/1.1 101 Switching Protocols\r\n{upgrade}down").unwrap();
    skip_head(&mut near);
    near.write_all(b"up").unwrap();
    near.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_to_end(&far), (b"up".into(), End::Clean));
    drop(far);
    assert_eq!(read_to_end(near), (b"down".into(), End::Clean));
}

#[test]
fn a_proxy_header_is_read_and_one_is_sent() {
    let backend = Backend::tcp();
    let site = format!("to = 'http://{}'\nsend_proxy = 1", backend.url());
    let server = plain("accept_proxy_from = '127.0.0.1'", &site).start();
    let header = "PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\n";
    let socket = dial(server.address);
    (&socket)
        .write_all(format!("{header}GET / HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes())
        .unwrap();
    let wanted = format!("{header}GET / ");
    assert_eq!(
        read_exactly(backend.accept(), wanted.len()),
        wanted.as_bytes()
    );

    let server = plain(
        "accept_proxy_from = '127.0.0.1'",
        "reply = 'hi'\nallow = '192.0.2.1'",
    )
    .start();
    for version in Version::each().take(2) {
        let mut socket = dial(server.address);
        socket.write_all(header.as_bytes()).unwrap();
        assert_eq!(version.plain(socket).fetch(&get("a")).text(), "hi");
    }
}

#[test]
fn silent_and_stalled_clients_are_dropped() {
    let limits = "timeouts.first_request = '100ms'\ntimeouts.send = '200ms'";
    let server = plain(limits, "root = 'www'")
        .file("www/file", vec![0; 32 << 20])
        .start();
    let (silent, mut stalled) = (dial(server.address), dial(server.address));
    stalled
        .write_all(b"GET /file HTTP/1.1\r\nHost: a\r\n\r\n")
        .unwrap();
    assert_eq!(read_to_end(silent).0, b"");
    server.wait_for_metric("open_connections", 0);
    assert_eq!(read_to_end(stalled).1, End::Reset);
}

#[test]
fn a_client_beyond_the_limit_gets_503_and_a_shutdown_finishes_the_request_under_way() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = plain(
        "limits.connections = 1",
        &format!("to = '{}'", backend.url()),
    )
    .start();
    let mut client = Version::Http1.plain(dial(server.address));
    let (mut near, mut far) = (client.send(&get("a")), backend.accept());
    assert_eq!(RawHttp1::new(dial(server.address)).response().status, 503);
    server.signal("TERM");
    wait_until("it has stopped listening", || {
        std::net::TcpStream::connect(server.address).is_err()
    });
    far.respond(&Message::ok("late"));
    assert_eq!(near.response().text(), "late");
    drop((near, client));
    server.wait().succeeds();
}

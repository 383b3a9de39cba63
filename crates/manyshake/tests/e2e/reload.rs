//! SIGHUP: what changes, what stays, and what a bad file does.

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use socket2::{Domain, Socket, Type};
use std::net::{SocketAddr, TcpStream};

fn to(url: &str) -> String {
    format!("to = '{url}'")
}

#[test]
fn an_open_connections_next_request_takes_the_new_route() {
    let backends = ["old", "new"].map(HttpBackend::saying);
    let server = Setup::site("", &to(backends[0].url())).start();
    let mut open: Vec<_> = Version::each().map(|v| v.connect(&server)).collect();
    let mut assert_all_get = |text| {
        for connection in &mut open {
            assert_eq!(connection.fetch(&Message::get("/")).text(), text);
        }
    };
    assert_all_get("old");
    server.edit(backends[0].url(), backends[1].url());
    server.reload();
    assert_all_get("new");
    wait_until("the old pool is closed", || {
        backends[0].closed_connections() == backends[0].connections()
    });
}

#[test]
fn responses_tunnels_and_relays_outlive_their_sites() {
    let (web, echo) = (HttpBackend::new(Protocol::Http), Backend::echo());
    let sites = format!(
        "{}\n[[site]]\ncert = 'db.pem'\n{}",
        to(web.url()),
        to(echo.url())
    );
    let setup = Setup::site("", &sites).cert("db.pem", Key::P256, &["db.test"]);
    let server = setup.start();
    let mut relay = Tls::new().name("db.test").connect(&server);
    let head = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let raw = RawHttp1::send(&server, head);
    let (mut front, mut back) = (raw.exchange(), web.accept());
    let switch = Message::response(101).field("connection", "upgrade");
    back.respond(&switch.field("upgrade", "websocket"));
    assert_eq!(front.head().status, 101);
    let ask = |version: Version| {
        let mut connection = version.connect(&server);
        (
            connection.send(&Message::get("/")),
            web.accept(),
            connection,
        )
    };
    let waiting: Vec<_> = Version::each().map(ask).collect();

    server.edit(&sites, "");
    server.reload();
    relay.assert_echoes(b"still here");
    front.send("ping");
    back.assert_receives("ping");
    back.send("pong");
    front.assert_receives("pong");
    for (mut front, mut back, _connection) in waiting {
        back.respond(&Message::ok("late"));
        assert_eq!(front.response().text(), "late");
    }
}

#[test]
fn a_connection_follows_its_name_to_wherever_the_site_now_stands() {
    let [first, second] = ["first", "second"].map(HttpBackend::saying);
    let other = format!("[[site]]\ncert = 'other.pem'\n{}\n", to(first.url()));
    let own = format!("[[site]]\ncert = 'localhost.pem'\n{}\n", to(second.url()));
    let setup = Setup::new().key(Key::P256).config(format!("{other}{own}"));
    let server = setup.cert("other.pem", Key::P256, &["other.test"]).start();
    let mut connection = Version::Http1.connect(&server);
    server.edit(&format!("{other}{own}"), &format!("{own}{other}"));
    server.reload();
    assert_eq!(connection.fetch(&Message::get("/")).text(), "second");

    server.edit(second.url(), &second.url().replace("http", "tcp"));
    server.reload();
    let refusal = connection.fetch(&Message::get("/"));
    assert_eq!(refusal.status, 421);
    assert_eq!(refusal.fields.get("connection"), Some("close"));
}

#[test]
fn a_backend_that_stays_keeps_its_connections() {
    let [stays, comes] = ["stays", "comes"].map(HttpBackend::saying);
    let server = Setup::site("", &format!("to = ['{}']", stays.url())).start();
    let fetch = || Version::Http1.fetch(&server, &Message::get("/"));
    fetch();
    server.edit("to = [", &format!("to = ['{}', ", comes.url()));
    server.reload();
    let mut texts = [fetch(), fetch()].map(|response| response.text().to_string());
    texts.sort();
    assert_eq!(texts, ["comes", "stays"]);
    assert_eq!(stays.connections(), 1);
}

#[test]
fn a_bad_file_changes_nothing_and_shows_until_it_is_mended() {
    let (backend, taken) = (HttpBackend::saying("served"), Backend::tcp());
    let server = Setup::site("# global", &to(backend.url())).start();
    let on_a_taken_port = format!("listen_http = ['127.0.0.1:0', '{}']", taken.url());
    for (good, bad, complaint) in [
        (
            "# global",
            "tickts = false",
            "config.toml:4: unknown setting",
        ),
        ("'localhost.pem'", "'absent.pem'", "absent.pem"),
        ("# global", &on_a_taken_port, "in use"),
    ] {
        server.edit(good, bad);
        assert!(!server.try_reload());
        assert_contains(&server.logged("the old configuration stays"), complaint);
        assert_eq!(server.metric("configuration_stale"), 1);
        let response = Version::Http2.fetch(&server, &Message::get("/"));
        assert_eq!(response.text(), "served");
        server.edit(bad, good);
        server.reload();
        assert_eq!(server.metric("configuration_stale"), 0);
    }
}

#[test]
fn listeners_come_and_go_while_the_others_stay() {
    // No other test can take this address over once it is free.
    let extra = "listen_http = '127.0.0.3:0'";
    let setup = Setup::site("# global", "").args(["--workers", "2"]);
    let server = setup.start();
    server.edit("# global", extra);
    server.reload();
    let address: SocketAddr = server.logged("redirecting on ").parse().unwrap();
    let plain = RawHttp1::new(dial(address));
    let assert_redirects = || {
        plain.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        assert_eq!(plain.response().status, 301);
    };
    assert_redirects();
    server.edit(extra, "");
    server.reload();
    assert!(TcpStream::connect(address).is_err());
    assert_redirects();
    assert_eq!(
        Version::Http1.fetch(&server, &Message::get("/")).status,
        200
    );
}

#[test]
fn an_address_that_becomes_the_admin_port_answers_every_client() {
    let run = r#"exec "$0" serve --config config.toml --listen 127.0.0.1:0 --workers 4"#;
    let before = "admin = '127.0.0.1:0'\nlisten_http = '127.0.0.6:0'";
    let mut server = Setup::site(before, "").after(run).start();
    let stdout = server.stdout();
    let plain = (stdout.lines()).find_map(|line| line.strip_prefix("redirecting on "));
    server.admin = plain.unwrap().parse().unwrap();
    server.edit(before, &format!("admin = '{}'", server.admin));
    server.signal("HUP");
    server.wait_for_log("the configuration is reloaded");
    (0..20).for_each(|_| assert_contains(&server.admin_get("/healthz"), "200 OK"));
}

#[test]
fn a_change_in_what_a_port_takes_is_refused_and_says_that_it_needs_a_restart() {
    if !machine::has_ipv6() {
        return machine::skip("this host has no IPv6");
    }
    // Bound and not listening, it keeps the port from other tests and lets the server have it.
    let holder = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
    holder.set_only_v6(false).unwrap();
    holder.set_reuse_address(true).unwrap();
    let any: SocketAddr = "[::]:0".parse().unwrap();
    holder.bind(&any.into()).unwrap();
    let port = holder.local_addr().unwrap().as_socket().unwrap().port();
    let [v4, v6] = ["0.0.0.0", "[::]"].map(|ip| format!("'{ip}:{port}'"));
    let both = format!("{v4}, {v6}");
    for (old, new) in [(&v6, &v4), (&v4, &v6), (&both, &v6), (&v6, &both)] {
        let [old, new] = [old, new].map(|list| format!("listen_http = [{list}]"));
        let server = Setup::site(&old, "").start();
        server.reload();
        server.edit(&old, &new);
        assert!(!server.try_reload(), "{old} to {new}");
        assert_contains(&server.logged("configuration stays"), "needs a restart");
        server.signal("USR2");
        server.wait_for_metric("upgrade_failures_total", 1);
        dial(([127, 0, 0, 1], port).into());
    }
}

#[test]
fn a_setting_that_needs_a_restart_is_named_and_the_rest_applied() {
    let server = Setup::site("# global", "").start();
    dial(server.address);
    server.wait_for_metric("handshake_failures_total", 1);
    assert!(!server.log().contains("DEBUG"));
    server.edit("# global", "aes_gcm = 'library'\nlog.level = 'debug'");
    server.reload();
    assert_contains(&server.log(), "`aes_gcm` keeps its old value");
    dial(server.address);
    server.wait_for_log("DEBUG");
}

#[test]
fn the_last_of_many_quick_reloads_is_in_force() {
    let backends = ["even", "odd"].map(HttpBackend::saying);
    let server = Setup::site("", &to(backends[0].url())).start();
    let mut connection = Version::Http2.connect(&server);
    for turn in 0..25 {
        server.edit(backends[turn % 2].url(), backends[1 - turn % 2].url());
        server.signal("HUP");
        assert_eq!(connection.fetch(&Message::get("/")).status, 200);
    }
    wait_until("the last is in force", || {
        connection.fetch(&Message::get("/")).text() == "odd"
    });
    assert_eq!(server.metric("reloads_total result=failure"), 0);
}

#[test]
fn a_key_of_a_new_kind_is_signed_with_and_one_from_a_pipe_is_kept() {
    let backend = Backend::echo();
    let sites = format!("[[site]]\ncert = 'pipe'\n{}\n# more", to(backend.url()));
    let setup = Setup::new().key(Key::P256).config(sites);
    let setup = setup.cert("rsa.pem", Key::Rsa2048, &["rsa.test"]);
    let server = setup
        .after("mkfifo pipe && (cat localhost.pem > pipe &)")
        .start();
    let more = format!("[[site]]\ncert = 'rsa.pem'\n{}", to(backend.url()));
    server.edit("# more", &more);
    server.reload();
    assert!(server.connect().was_shown(Key::P256));
    let client = Tls::new().name("rsa.test").connect(&server);
    assert!(client.was_shown(Key::Rsa2048));
}

//! `rate_limit` and `max_body_bytes`.

use super::*;
use crate::support::http::{Cut, HttpBackend, Protocol, RawHttp1};

#[test]
fn a_clients_rate_is_counted_over_all_workers_and_routes() {
    let site = "reply = 'in'\nrate_limit = { rate = '1/d', burst = 12 }
        [[site.route]]\npath = '/same'\nreply = 'same'
        [[site.route]]\npath = '/own'\nrate_limit = '1/d'
        [[site.route]]\npath = '/free'\nrate_limit = false";
    let server = Setup::site(TRUSTING, site).args(["--workers", "4"]).start();
    for (version, number) in Version::each().zip(1..) {
        let fetch = |host, path| {
            version.fetch(
                &server,
                &get_from(&format!("2001:db8:{number}::{host}"), path),
            )
        };
        for host in 0..12 {
            assert_eq!(fetch(host, ["/", "/same"][host % 2]).status, 200);
        }
        let statuses = ["/same", "/own", "/own", "/free"].map(|path| fetch(0, path).status);
        assert_eq!(statuses, [429, 200, 429, 200]);
        let wait = fetch(0, "/")
            .fields
            .get("retry-after")
            .unwrap()
            .parse()
            .unwrap();
        assert!((80_000..=86_400).contains(&wait), "{wait}");
        assert_eq!(
            server.metric("rule_refusals_total rule=rate_limit"),
            3 * number
        );
    }
}

#[test]
fn a_reload_keeps_the_counts_of_an_unchanged_limit() {
    let site = "reply = 'before'\n[[site.route]]\npath = '/kept'\nrate_limit = '1/d'
        [[site.route]]\npath = '/changed'\nrate_limit = '1/2d'";
    let server = Setup::site("", site).start();
    let get = |path| Version::Http1.fetch(&server, &Message::get(path));
    let statuses = || ["/kept", "/changed"].map(|path| get(path).status);
    assert_eq!([statuses(), statuses()], [[200, 200], [429, 429]]);
    let file = server.path("config.toml");
    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(file, text.replace("before", "after").replace("2d", "3d")).unwrap();
    server.signal("HUP");
    wait_until("it has reloaded", || get("/").text() == "after");
    assert_eq!(statuses(), [429, 200]);
}

fn capped(protocol: Protocol) -> (Server, HttpBackend) {
    let backend = HttpBackend::new(protocol);
    let site = format!(
        "to = '{}'\nmax_body_bytes = '1KiB'\nearly_hints = '</a>'\n[[site.route]]\npath = '/big'\nmax_body_bytes = false",
        backend.url()
    );
    (Setup::site("", &site).start(), backend)
}

#[test]
fn an_announced_body_is_refused_before_any_100_continue() {
    let (server, backend) = capped(Protocol::Http);
    for version in Version::each() {
        let head = Message::post("/")
            .field("content-length", "1025")
            .field("expect", "100-continue");
        assert_eq!(version.connect(&server).start(&head).head().status, 413);
        for (path, len) in [("/", 1024), ("/big", 5000)] {
            let mut front = version
                .connect(&server)
                .send(&Message::post(path).body(vec![1; len]));
            let mut back = backend.accept();
            assert_eq!(back.whole_request().body.len(), len);
            back.respond(&Message::ok(""));
            assert_eq!(front.response().status, 200);
        }
    }
    let refusals = server.metric("rule_refusals_total rule=max_body_bytes");
    assert_eq!(refusals, Version::each().count() as u64);
}

#[test]
fn a_streamed_body_is_cut_off_at_the_limit() {
    for protocol in Protocol::each_plain() {
        let (server, backend) = capped(protocol);
        for (version, number) in Version::each().zip(1..) {
            for is_over in [false, true] {
                let mut front = version.connect(&server).start(&Message::post("/"));
                let mut back = backend.accept();
                front.send([1; 1024]);
                back.assert_receives([1; 1024]);
                if is_over {
                    front.send("a");
                    assert_eq!(back.piece(), Err(Cut));
                } else {
                    front.finish();
                    assert_eq!(back.body(), Ok(vec![]));
                    back.respond(&Message::ok(""));
                }
                assert_eq!(front.response().status, if is_over { 413 } else { 200 });
            }
            assert_eq!(
                server.metric("rule_refusals_total rule=max_body_bytes"),
                number
            );
        }
    }
}

#[test]
fn a_tunnel_has_no_limit() {
    let (server, backend) = capped(Protocol::Http);
    let raw = RawHttp1::send(
        &server,
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    );
    let mut back = backend.accept();
    back.whole_request();
    let switch = Message::response(101).field("connection", "upgrade");
    back.respond(&switch.field("upgrade", "websocket"));
    assert_eq!(raw.exchange().head().status, 101);
    raw.write([7; 5000]);
    back.assert_receives([7; 5000]);
}

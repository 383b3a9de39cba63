//! Which backend gets a request: backups, draining, slow starts and stickiness.

mod checks;
mod connections;
mod failover;
mod queue;

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::collections::BTreeSet;

fn start(site: &str) -> Server {
    Setup::site("", site).start()
}

/// `to`, with `second` as the backup.
fn with_backup(first: &str, second: &str) -> String {
    format!("to = ['{first}', {{ url = '{second}', backup = true }}]\n")
}

/// The bodies of the responses to `count` copies of `request`, sorted, with `!` for an error.
fn answers_to(server: &Server, request: &Message, count: usize) -> String {
    let mut client = Version::Http1.connect(server);
    let answer = |_| match client.fetch(request) {
        response if response.status == 200 => response.text().to_owned(),
        _ => "!".into(),
    };
    let mut texts: Vec<_> = (0..count).map(answer).collect();
    texts.sort();
    texts.concat()
}

fn answers(server: &Server, count: usize) -> String {
    answers_to(server, &Message::get("/"), count)
}

#[test]
fn a_backup_serves_only_while_the_others_are_out() {
    let (main, backup) = (Backend::saying("a"), Backend::saying("b"));
    let server = start(&with_backup(main.url(), backup.url()));
    let four = || [(); 4].map(|()| server.answer(&Tls::new())).concat();
    assert_eq!(four(), "aaaa");
    drop(main);
    assert_eq!(four(), "bbbb");

    let (main, backup) = (Backend::dead(), HttpBackend::saying("b"));
    let site = with_backup(&format!("http://{}", main.url()), backup.url());
    let server = start(&(site + "health_check.interval = '20ms'"));
    server.wait_for_line(&[main.url(), "is down"]);
    assert_eq!(answers(&server, 4), "bbbb");
    let _main = HttpBackend::on(main.listen(), Protocol::Http).answer(|_| Message::ok("a"));
    server.wait_for_log("up again");
    assert_eq!(answers(&server, 4), "aaaa");
}

#[test]
fn a_backend_with_weight_0_finishes_its_requests_and_gets_no_more() {
    let (a, b) = (HttpBackend::new(Protocol::Http), HttpBackend::saying("b"));
    let (first, second) = (a.url(), b.url());
    let server = start(&format!(
        "to = [{{ url = '{first}', weight = 9 }}, {{ url = '{second}', weight = 1 }}]"
    ));
    let mut front = Version::Http2.connect(&server).send(&Message::post("/"));
    let mut back = a.accept();
    server.edit("weight = 9", "weight = 0");
    server.reload();
    assert_eq!(answers(&server, 4), "bbbb");
    back.respond(&Message::ok("a"));
    assert_eq!(front.response().text(), "a");

    server.edit("weight = 1", "weight = 0");
    server.reload();
    assert_eq!(
        Version::Http1.fetch(&server, &Message::get("/")).status,
        503
    );
}

#[test]
fn a_backend_that_a_reload_adds_starts_slowly() {
    let [a, b] = ["a", "b"].map(HttpBackend::saying);
    let server = start(&format!("slow_start = '10h'\nto = ['{}',]", a.url()));
    server.edit(",]", &format!(", '{}']", b.url()));
    server.reload();
    assert_eq!(answers(&server, 21), "a".repeat(20) + "b");
    server.edit("10h", "1ms");
    server.reload();
    assert_eq!(answers(&server, 4), "aabb");
}

const STICKY: &str = "sticky_cookie = { name = 'srv', secret = '0123456789abcdef' }";

/// The backend that answered, and the cookie that it set.
fn visit(server: &Server, version: Version, cookie: &str) -> (String, Option<String>) {
    let request = Message::get("/").field("cookie", format!("other=1; {cookie}"));
    let response = version.fetch(server, &request);
    let cookie = response.fields.get("set-cookie");
    let pair = cookie.map(|it| it.strip_suffix("; Path=/; HttpOnly; Secure").unwrap());
    (response.text().into(), pair.map(Into::into))
}

#[test]
fn a_cookie_binds_a_client_through_a_drain_until_its_backend_fails() {
    let [a, b] = ["a", "b"].map(HttpBackend::saying);
    let (first, second) = (a.url(), b.url());
    let site = format!("to = [{{ url = '{first}', weight = 1 }}, '{second}']\n{STICKY}");
    let server = start(&site);
    let [of_a, of_b] = [("srv=forged", "a"), ("srv=", "b")].map(|(sent, name)| {
        let (answer, cookie) = visit(&server, Version::Http1, sent);
        assert_eq!(answer, name);
        cookie.unwrap()
    });
    server.edit("weight = 1", "weight = 0");
    server.reload();
    // Another server honours it if it has the same secret, and only then.
    for server in [&server, &start(&site)] {
        for version in Version::each() {
            assert_eq!(visit(server, version, &of_a), ("a".into(), None));
            assert_eq!(visit(server, version, &of_b), ("b".into(), None));
        }
    }
    let (_, other) = visit(
        &start(&site.replace("abcdef", "fedcba")),
        Version::Http1,
        &of_a,
    );
    assert_ne!(other.unwrap(), of_a);

    let dead = Backend::dead();
    let site = site.replace(first, &format!("http://{}", dead.url()));
    let listener = HttpBackend::on(dead.listen(), Protocol::Http).answer(|_| Message::ok("a"));
    let (_, of_dead) = visit(&start(&site), Version::Http1, "");
    drop(listener);
    let moved = visit(&start(&site), Version::Http1, &of_dead.unwrap());
    assert_eq!(moved, ("b".into(), Some(of_b)));
}

#[test]
fn a_cookie_binds_a_client_to_a_backup_only_while_the_others_are_out() {
    let (main, [b, c]) = (Backend::dead(), ["b", "c"].map(HttpBackend::saying));
    let (first, second, third) = (main.url(), b.url(), c.url());
    let server = start(&format!(
        "to = ['http://{first}', {{ url = '{second}', backup = true }}, {{ url = '{third}', backup = true }}]
         health_check.interval = '20ms'\n{STICKY}"
    ));
    server.wait_for_line(&[first, "is down"]);
    let (backup, cookie) = visit(&server, Version::Http1, "");
    let again = || visit(&server, Version::Http1, cookie.as_ref().unwrap());
    assert_eq!([again(), again()], [(); 2].map(|()| (backup.clone(), None)));

    let _main = HttpBackend::on(main.listen(), Protocol::Http).answer(|_| Message::ok("a"));
    server.wait_for_log("up again");
    let (answer, rebound) = again();
    assert_eq!((&*answer, rebound.is_some()), ("a", true));
}

#[test]
fn a_hash_keeps_each_key_at_one_backend_and_a_drain_moves_only_its_own() {
    let [a, b, c] = ["a", "b", "c"].map(HttpBackend::saying);
    let (a, b, c) = (a.url(), b.url(), c.url());
    type Keyed = fn(usize) -> Message;
    let keys: [(&str, Keyed); 4] = [
        ("request.path", |n| {
            Message::get(&format!("/{n}?{}", fastrand::u32(..)))
        }),
        ("header.x-user", |n| {
            Message::get("/").field("x-user", n.to_string())
        }),
        ("cookie.id", |n| {
            Message::get("/").field("cookie", format!("id={n}"))
        }),
        ("client.address", |n| {
            Message::get("/").field("x-forwarded-for", format!("10.0.0.{n}"))
        }),
    ];
    for (key, request) in keys {
        let site = format!(
            "to = ['{a}', '{b}', {{ url = '{c}', weight = 1 }}]\nbalance = {{ hash = '{key}' }}"
        );
        let server = Setup::site("trusted_proxies = '127.0.0.1'", &site).start();
        let spread = |version: Version| -> Vec<String> {
            let mut client = version.connect(&server);
            (0..50)
                .map(|n| client.fetch(&request(n)).text().into())
                .collect()
        };
        let before = spread(Version::Http1);
        assert_eq!(BTreeSet::from_iter(&before).len(), 3, "{key}");
        assert_eq!(spread(Version::Http3), before, "{key}");
        server.edit("weight = 1", "weight = 0");
        server.reload();
        for (before, after) in before.iter().zip(spread(Version::Http2)) {
            assert!(after != "c" && (before == "c" || *before == after), "{key}");
        }
    }
}

#[test]
fn a_tcp_client_stays_at_one_backend_by_its_address() {
    let [a, b] = ["a", "b"].map(Backend::saying);
    let to = [a.url(), b.url()];
    let server = start(&format!("to = {to:?}\nbalance.hash = 'client.address'"));
    let answers: BTreeSet<_> = (0..6).map(|_| server.answer(&Tls::new())).collect();
    assert_eq!(answers.len(), 1);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    const HTTP: &str = "to = 'http://127.0.0.1:1'\n";
    const TCP: &str = "to = '127.0.0.1:1'\n";
    for (to, more, hint) in [
        ("", "to = { url = 'a:1', max_queue = 5 }", "`max_requests`"),
        ("", "to = { url = 'a:1', max_requests = 0 }", "above zero"),
        (
            "",
            "slow_start = '1s'",
            "`slow_start` belongs beside a `to`",
        ),
        (HTTP, "balance = 'ip-hash'", "client.address"),
        (HTTP, "balance.hash = 'path'", "request.path"),
        (
            TCP,
            "balance.hash = 'request.path'",
            "only `client.address`",
        ),
        (TCP, STICKY, "`sticky_cookie` is for HTTP"),
        (HTTP, &STICKY.replace("0123", ""), "openssl rand"),
        (HTTP, &STICKY.replace("srv", "a=b"), "cookie's name"),
        (
            HTTP,
            "health_check = { path = '/', grpc = true }",
            "not both",
        ),
        (HTTP, "health_check.service = 'a'", "`grpc = true`"),
        ("to = 'unix:a'\n", "health_check.port = 1", "Unix socket"),
        (HTTP, "backend_cert = 'a.pem'", "https://"),
        (HTTP, "backend_http2 = false", "https://"),
        (
            "to = 'https://127.0.0.1'\n",
            "backend_key = 'a.pem'",
            "`backend_cert`",
        ),
        (
            "to = 'https://127.0.0.1'\n",
            "backend_ca = 'ca.pem'\nbackend_cert = 'ca.pem'",
            "key",
        ),
    ] {
        let setup = Setup::new().config(format!("[[site]]\n{to}{more}"));
        setup.run("check").fails(1, &["config.toml:", hint]);
    }
}

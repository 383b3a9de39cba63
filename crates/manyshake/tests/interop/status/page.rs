//! The status page in Chromium, on a phone and on a desk, while five things are wrong.

use super::{ODD_FILE, body};
use crate::chromium::Chromium;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const LONG: &str =
    "a-name-that-is-far-too-long-to-fit-on-the-screen-of-any-phone.customers.example.test";
/// A route's path may be any text.
const ODD_ROUTE: &str = "/<img/src=x>/";

#[test]
fn with_three_sites() {
    check(3);
}

#[test]
fn with_two_hundred_sites() {
    check(200);
}

fn check(sites: usize) {
    let backend = HttpBackend::new(Protocol::Http).answer(|request| match &*request.target {
        "/" => Message::response(500),
        _ => {
            std::thread::sleep(Duration::from_millis(1100));
            Message::ok("late")
        }
    });
    let dead = Backend::dead();
    let (to, dead_url) = (backend.url(), format!("http://{}", dead.address()));
    let site =
        |name: &str, rest: &str| format!("[[site]]\nnames = '{name}'\ncert = 'all.pem'\n{rest}\n");
    let mut config =
        format!("tickets = true\n[[site]]\ncert = {ODD_FILE:?}\nclient_ca = 'ca.pem'\n");
    config.extend((3..sites).map(|number| site(&format!("n{number}.test"), "reply = 'ok'")));
    config += &site(
        "shop.test",
        &format!("to = '{to}'\n[[site.route]]\npath = '{ODD_ROUTE}'"),
    );
    config += &site(LONG, &format!("to = '{dead_url}'"));
    let fillers = Vec::from_iter((3..sites).map(|number| format!("n{number}.test")));
    let names = Vec::from_iter(
        fillers
            .iter()
            .map(String::as_str)
            .chain(["shop.test", LONG]),
    );
    let setup = Setup::new().cert("all.pem", Key::P256, &names);
    let server = setup
        .cert(ODD_FILE, Key::P256, &["localhost"])
        .config(config)
        .start();

    let fetch = |name: &str, target: &str| {
        let mut client = Version::Http1.connect_as(&Tls::new().name(name), server.address);
        client.fetch(&Message::get(target).host(name)).status
    };
    assert_eq!(fetch("shop.test", "/%3Cimg/src=x%3E/"), 200);
    assert_eq!(fetch("shop.test", "/"), 500);
    wait_until("the backend is down", || {
        assert_eq!(fetch(LONG, "/"), 502);
        server.metric(&format!("backend_up backend={dead_url}")) == 0
    });
    let stranger = "openssl req -x509 -newkey ed25519 -nodes -keyout me.pem -out me.pem \
        -subj '/CN=<img src=x>' -addext basicConstraints=CA:FALSE";
    crate::program::run(&server, stranger);
    let curl = format!(
        "curl -4s --cacert ca.pem --cert me.pem https://localhost:{}/",
        server.address.port()
    );
    crate::program::Program::start(&server.path(""), &curl).finish();
    server.wait_for_metric("handshake_failures_total reason=tls", 1);
    server.edit("tickets", "tickts");
    assert!(!server.try_reload());
    wait_until("the history has a point with a request", || {
        let overview: Value =
            serde_json::from_str(body(&server.admin_get("/overview.json"))).unwrap();
        overview["history"].to_string().contains("median")
    });

    for width in [390, 1280] {
        // A site that has had no error for a minute has recovered.
        assert_eq!(fetch("shop.test", "/"), 500);
        let seen = browse(&server, width);
        let has = |list: &str, parts: &[&str]| {
            let mut texts = seen[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it.as_str().unwrap());
            let is_there = texts.any(|text| parts.iter().all(|part| text.contains(part)));
            assert!(is_there, "no {parts:?} among the {list} of {seen:#}");
        };
        has(
            "banners",
            &["shop.test is failing", "the backend answered 500", " · "],
        );
        has("banners", &[ODD_ROUTE, "shop.test is slow", to]);
        has("banners", &[&dead_url, "is down", "refused", LONG, " · "]);
        has(
            "banners",
            &[
                "Clients are refused",
                "not from client_ca",
                "img src=x",
                " · ",
            ],
        );
        has(
            "banners",
            &["The reload failed", "unknown setting tickts", " · "],
        );
        has("routes", &[ODD_ROUTE, "shop.test"]);
        has("totals", &["1 failed handshakes"]);
        has("certificates", &["valid localhost", "<img src=x>"]);
        has("filtered", &["idle localhost"]);
        has("lost", &["Not answering"]);
        has("lost", &["The server has not answered since"]);
        for chart in [
            "Requests",
            "Errors",
            "Latency",
            "Traffic",
            "Handshakes",
            "Batch",
        ] {
            has("curves", &[chart]);
        }
        assert_contains(seen["sites"][0].as_str().unwrap(), &format!("down {LONG}"));
        assert_contains(seen["sites"][1].as_str().unwrap(), "failing shop.test");
        let rest = ["state", "more", "outside", "overflow", "images"].map(|name| &seen[name]);
        assert_eq!(
            json!(rest),
            json!(["Needs attention", sites.min(50), [], 0, 0])
        );
    }
}

/// What `frame.html` sees. It comes from the admin port's own origin, by way of a proxy.
fn browse(server: &Server, width: u32) -> Value {
    let (admin, is_silent) = (server.admin, Arc::new(AtomicBool::new(false)));
    let front = Backend::tcp().serve(move |mut browser| {
        let lines = BufReader::new(&browser).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let Some(line) = head.first().filter(|_| !is_silent.load(Relaxed)) else {
            return Ok(());
        };
        is_silent.fetch_or(line.contains("/stop-answering"), Relaxed);
        if line.contains("/frame") {
            let page = include_str!("frame.html");
            return write!(
                browser,
                "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}"
            );
        }
        let mut admin = dial(admin);
        write!(admin, "{line}\r\nHost: a\r\nConnection: close\r\n\r\n")?;
        let response = String::from_utf8(read_to_end(admin).0).unwrap();
        let framable = response.replacen("frame-ancestors 'none'", "frame-ancestors 'self'", 1);
        browser.write_all(framable.as_bytes())
    });
    let browser = Chromium::new(server).flags("--virtual-time-budget=10000");
    let dom = browser.dom(&format!("http://{}/frame?{width}", front.address()));
    let json = dom
        .split_once("<pre>")
        .unwrap()
        .1
        .split_once("</pre>")
        .unwrap()
        .0;
    let json = json
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&");
    serde_json::from_str(&json).unwrap_or_else(|_| panic!("the frame did not finish: {dom}"))
}

//! `X-Accel-Redirect`.

use super::Proxy;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;

const ROUTES: &str = "[[site.route]]\npath = '/files/'\nroot = 'www'\ninternal = true\n\
    [[site.route]]\npath = '/files/shut/'\nroot = 'shut'\ninternal = true\ndeny = 'all'\n\
    [[site.route]]\npath = '/again'\ninternal = true";

fn proxy(site: &str) -> Proxy {
    let backend = HttpBackend::new(Protocol::Http);
    let setup = Setup::site("", &format!("to = '{}'\n{site}\n{ROUTES}", backend.url()));
    let setup = setup.file("www/a é.txt", "0123456789").file("shut/b", "b");
    let server = setup.start();
    Proxy { server, backend }
}

fn redirect(target: &str) -> Message {
    Message::ok("ignored").field("X-Accel-Redirect", target)
}

#[test]
fn a_file_is_sent_in_place_of_the_backends_response() {
    let answer = redirect("/files/a%20%C3%A9.txt?b")
        .field("etag", "\"backend\"")
        .field("x-other", "1");
    let kept = [
        ("content-type", "application/zip"),
        ("content-disposition", "attachment"),
        ("cache-control", "private"),
        ("set-cookie", "a=1"),
    ];
    let answer = (kept.iter()).fold(answer, |it, (name, value)| it.field(name, value));
    for site in ["", "buffer = true"] {
        let proxy = proxy(site);
        for version in Version::each() {
            let pass = |request: Message| proxy.pass(version, &request, &answer).1;
            let whole = pass(Message::post("/download").body("form"));
            assert_eq!((whole.status, whole.text()), (200, "0123456789"));
            kept.iter()
                .for_each(|(name, value)| assert_eq!(whole.fields.get(name), Some(*value)));
            assert_eq!(
                ["x-other", "x-accel-redirect"].map(|it| whole.fields.get(it)),
                [None, None]
            );

            let part = pass(Message::get("/").field("range", "bytes=2-4"));
            assert_eq!((part.status, part.text()), (206, "234"));
            let tag = whole.fields.get("etag").unwrap();
            assert_eq!(
                pass(Message::get("/").field("if-none-match", tag)).status,
                304
            );
            let raw = proxy
                .pass(version, &Message::get("/"), &redirect("/files/a é.txt"))
                .1;
            assert_eq!(raw.text(), "0123456789");
            assert_eq!(
                version
                    .fetch(&proxy.server, &Message::get("/files/a%20%C3%A9.txt"))
                    .status,
                404
            );
        }
    }
}

#[test]
fn it_leads_only_to_an_internal_route_and_its_rules() {
    let proxy = proxy("");
    for version in Version::each() {
        for (target, status) in [
            ("/files/missing", 404),
            ("/files/shut/b", 403),
            ("/public", 502),
            ("/files/../files/a é.txt", 502),
            ("/files/%2e%2e/config.toml", 502),
            ("@named", 502),
            ("https://example.test/files/", 502),
            ("", 502),
        ] {
            let answer = redirect(target).field("content-disposition", "attachment");
            let response = proxy.pass(version, &Message::get("/"), &answer).1;
            assert_eq!(
                (response.status, response.fields.get("content-disposition")),
                (status, None),
                "{target}"
            );
        }
    }
    proxy
        .server
        .wait_for_line(&["X-Accel-Redirect", "/public", "internal"]);
}

#[test]
fn another_backend_gets_a_fresh_get_and_a_loop_ends() {
    let proxy = proxy("");
    for version in Version::each() {
        let (mut front, mut back) =
            proxy.begin(version, &Message::post("/").field("content-type", "a/b"));
        front.send("unread");
        // The body of this one never ends.
        back.start_response(&Message::response(200).field("x-accel-redirect", "/again?1"));
        for _ in 0..10 {
            let mut next = proxy.backend.accept();
            let request = next.whole_request();
            assert_eq!(
                (&*request.method, &*request.target, request.text()),
                ("GET", "/again?1", "")
            );
            assert_eq!(request.fields.get("x-forwarded-for"), Some("127.0.0.1"));
            next.respond(&redirect("/again?1"));
        }
        assert_eq!(front.response().status, 502);
    }
}

#[test]
fn a_site_with_no_internal_route_passes_the_header_on() {
    let response = Proxy::new()
        .pass(Version::Http1, &Message::get("/"), &redirect("/a"))
        .1;
    assert_eq!(
        (response.fields.get("x-accel-redirect"), response.text()),
        (Some("/a"), "ignored")
    );
}

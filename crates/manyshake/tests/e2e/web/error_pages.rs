//! `error_pages`.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;

const PAGES: &str =
    "error_pages = { 404 = 'missing.html', 4xx = 'refused.txt', 5xx = 'down.html' }";

fn setup(global: &str, site: &str) -> Setup {
    let setup = Setup::site(global, &format!("{PAGES}\n{site}"));
    let setup = setup
        .file("missing.html", "missing")
        .file("down.html", "down");
    setup.file("refused.txt", "refused").file("www/a", "a")
}

#[test]
fn our_errors_get_a_page_and_keep_their_status_and_headers() {
    let backend = HttpBackend::new(Protocol::Http).answer(|_| Message::response(500).body("own"));
    let routes = [
        ("dead", "to = 'http://127.0.0.1:1'"),
        ("backend", &format!("to = '{}'", backend.url())),
        ("private", "basic_auth = 'users'"),
        ("closed", "reply = 503"),
        ("said", "reply = { status = 503, body = 'back at noon' }"),
        ("bare", "error_pages = {}"),
    ];
    let routes = routes.map(|(path, line)| format!("[[site.route]]\npath = '/{path}'\n{line}\n"));
    let site = format!(
        "root = 'www'\nresponse_headers.set.X-A = 'b'\n{}",
        routes.concat()
    );
    let server = setup("", &site).file("users", "").start();
    for version in Version::each() {
        let fetch = |request: &Message| version.fetch(&server, request);
        for (path, status, media_type, body) in [
            ("/nothing", 404, Some("text/html"), "missing"),
            ("/dead", 502, Some("text/html"), "down"),
            ("/closed", 503, Some("text/html"), "down"),
            ("/private", 401, Some("text/plain"), "refused"),
            ("/backend", 500, None, "own"),
            ("/said", 503, Some("text/plain"), "back at noon"),
            ("/bare", 404, Some("text/plain"), "404 Not Found\n"),
        ] {
            let got = fetch(&Message::get(path));
            assert_eq!((got.status, got.text()), (status, body));
            let field = |name| got.fields.get(name);
            assert_eq!(
                field("content-type").and_then(|it| it.split(';').next()),
                media_type
            );
            assert_eq!(field("www-authenticate").is_some(), status == 401);
            assert_eq!(field("x-a"), Some("b"));
        }
        let head = fetch(&Message::request("HEAD", "/nothing"));
        assert_eq!(
            (head.fields.get("content-length"), head.text()),
            (Some("7"), "")
        );
        let post = fetch(&Message::post("/a"));
        assert_eq!(
            (post.fields.get("allow"), post.text()),
            (Some("GET, HEAD"), "refused")
        );
        let call = Message::post("/dead").field("content-type", "application/grpc");
        assert_eq!(fetch(&call).text(), "502 Bad Gateway\n");
    }
}

#[test]
fn a_request_past_the_limit_gets_the_page() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = setup("limits.requests = 1", &format!("to = '{}'", backend.url())).start();
    let mut client = Version::Http2.connect(&server);
    let _held = (client.send(&Message::get("/")), backend.accept());
    let got = client.fetch(&Message::get("/"));
    assert_eq!((got.status, got.text()), (503, "down"));
}

#[test]
fn a_page_is_renewed_as_it_is_saved_and_outlives_its_file() {
    let server = setup("", "root = 'www'").start();
    let page = || {
        Version::Http1
            .fetch(&server, &Message::get("/nothing"))
            .body
    };
    // Browsers go by a byte order mark, whatever the `charset`.
    let saved = b"\xff\xfe<\0p\0>\0\r\0\n\0";
    server.write("missing.html", saved);
    wait_until("the page is renewed", || page() == saved);
    std::fs::remove_file(server.path("missing.html")).unwrap();
    server.wait_for_line(&["cannot use the error page", "missing.html"]);
    assert_eq!(page(), saved);
}

#[test]
fn pages_in_any_encoding_and_format_load() {
    for (name, page) in [
        ("a.html", &b"\xef\xbb\xbf<p>\r\n"[..]),
        ("a.html", b"<p>caf\xe9"),
        ("a.html", b""),
        ("a.json", b"{\"error\": 0}"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0"),
    ] {
        let site = format!("error_pages.404 = '{name}'");
        Setup::site("", &site)
            .file(name, page)
            .run("check")
            .succeeds();
    }
}

#[test]
fn a_script_is_no_page_since_its_source_would_be_sent() {
    let site = "root = 'www'\nto = 'fastcgi://unix:/php.sock'\nerror_pages.404 = 'www/404.php'";
    let setup = Setup::site("", site).file("www/404.php", "<?php $password = 'a';");
    setup.run("check").fails(1, &["404.php", "is a script"]);
}

#[test]
fn bad_settings_name_their_cause() {
    for (site, cause) in [
        ("error_pages.302 = 'ca.pem'", "from 400 to 599"),
        ("error_pages.404 = 'none.html'", "none.html: No such file"),
        ("error_pages.404 = '.'", "it is not a file"),
        (
            "error_pages.404 = 'localhost.pem'",
            "it holds a private key",
        ),
        (
            "error_pages = {}\nto = '127.0.0.1:1'",
            "`error_pages` is for HTTP",
        ),
    ] {
        Setup::site("", site).run("check").fails(1, &[cause]);
    }
}

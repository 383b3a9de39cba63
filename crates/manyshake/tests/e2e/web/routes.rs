//! Which site and which route a request goes to.

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;

/// Each row has a host, a target, and the backend's name or the status.
fn assert_routes(site: &str, rows: &[(&str, &str, &str)]) {
    let backends = ["A", "B", "C"].map(|name| (name, HttpBackend::saying(name)));
    let site = backends
        .iter()
        .fold(site.to_owned(), |site, (name, backend)| {
            site.replace(
                &format!("to = {name}"),
                &format!("to = '{}'", backend.url()),
            )
        });
    let server = Setup::site("", &site).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for &(host, target, wanted) in rows {
            let response = client.fetch(&Message::get(target).host(host));
            let got = match response.status {
                200 => response.text().into(),
                status => status.to_string(),
            };
            assert_eq!(got, wanted, "{host}{target}");
        }
    }
}

#[test]
fn the_host_and_then_the_longest_prefix_choose_the_route() {
    assert_routes(
        "[[site.route]]\npath = '/api'\nto = A\n\
         [[site.route]]\npath = '/api/v2/'\nto = B\n\
         [[site.route]]\nhost = '*.shop.test'\nto = C",
        &[
            ("localhost", "/api?x", "A"),
            ("localhost", "/api/v2", "A"),
            ("localhost", "/api/v2/x", "B"),
            ("localhost", "/apis", "404"),
            ("localhost", "/API", "404"),
            ("A.Shop.test:443", "/api", "C"),
            ("a.shop.test.", "/api", "C"),
            ("a.b.shop.test", "/api", "A"),
        ],
    );
}

#[test]
fn the_normalised_path_chooses_the_route() {
    let rows = [
        ("//api/version", "B"),
        ("/x/../api/", "B"),
        ("/%61pi%2fx", "B"),
        ("/api/x/../y", "B"),
        ("/api/../x", "A"),
        ("/api;a/x", "A"),
        ("/x/../y%2f//;?/../api/", "A"),
        ("/a@b", "C"),
    ];
    assert_routes(
        "to = A\n[[site.route]]\npath = '/api'\nto = B\n[[site.route]]\npath = '/a%40b'\nto = C",
        &rows.map(|(path, wanted)| ("a", path, wanted)),
    );
}

#[test]
fn an_odd_target_reaches_the_backend_unchanged_and_a_redirect_loses_its_prefix() {
    let backend = HttpBackend::new(Protocol::Http);
    let site = format!(
        "[[site.route]]\npath = '/api'\nto = '{}'\n[[site.route]]\npath = '/old'\nredirect = '/'",
        backend.url()
    );
    let server = Setup::site("", &site).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let mut sent = client.send(&Message::get("//api/./%76ersion"));
        let mut arrived = backend.accept();
        assert_eq!(arrived.request.target, "//api/./%76ersion");
        arrived.respond(&Message::ok(""));
        assert_eq!(sent.response().status, 200);
        for (target, location) in [
            ("//%6fld//a.test/b%2fc", "/a.test/b%2fc"),
            ("/x/../old/%2f%5ca%3f%25", "/%5Ca%3F%25"),
        ] {
            let response = client.fetch(&Message::get(target));
            assert_eq!(response.fields.get("location"), Some(location));
        }
    }
}

#[test]
fn a_path_that_a_backend_could_take_for_a_host_and_a_guarded_path_gets_400() {
    let refused = ["//x/admin", "///x/Admin/a", "/\\x\\admin", "//x/a/../admin"];
    let mut rows = refused.map(|path| ("a", path, "400")).to_vec();
    rows.extend(["/x/admin", "//x/a/admin", "//x", "//"].map(|path| ("a", path, "A")));
    rows.push(("a", "//admin/a", "403"));
    assert_routes(
        "to = A\n[[site.route]]\npath = '/admin'\ndeny = 'all'",
        &rows,
    );
}

#[test]
fn no_reading_of_a_path_reaches_what_a_route_keeps_from_a_backend() {
    for (hider, own) in [
        ("reply = 404", "404"),
        ("redirect = 'https://b.test'", "301"),
        ("request_headers.remove = 'X-User'", "A"),
    ] {
        let refused = [
            "/admin;a/x",
            "/admin/../x",
            "/x/..;/admin",
            "/x\\..\\admin",
            "//x/admin",
        ];
        let mut rows = refused.map(|path| ("a", path, "400")).to_vec();
        rows.extend([("a", "//admin/x", own), ("a", "//x/../y", "A")]);
        let site = format!("to = A\n[[site.route]]\npath = '/admin'\n{hider}");
        assert_routes(&site, &rows);
    }
    for rest in ["", "reply = 404"] {
        assert_routes(
            &format!("{rest}\n[[site.route]]\npath = '/api'\nto = A"),
            &[
                ("a", "//api/version", "A"),
                ("a", "/api/..;/admin", "400"),
                ("a", "/admin/../api", "400"),
            ],
        );
    }
}

#[test]
fn an_ending_that_a_backend_may_drop_gets_a_path_round_no_rule() {
    let backend = HttpBackend::saying("A");
    for rule in ["reply = 403", "deny = '127.0.0.1'"] {
        let route = |path| format!("[[site.route]]\npath = '{path}'\n{rule}\n");
        let routes = ["/admin", "/voil%C3%A0"].map(route).concat();
        let server = Setup::site("", &format!("to = '{}'\n{routes}", backend.url())).start();
        for (path, wanted) in [
            (&b"/admin\xa0"[..], 400),
            (b"/admin\x85\xa0", 400),
            (b"/voil%C3%A0\xa0", 400),
            (b"/voil%C3%A0", 403),
            (b"/admin\xc3\xa0", 200),
            (b"/other\xa0", 200),
            (b"/admin#x", 400),
            (b"/admin#/../other", 400),
            (b"/other#x?a#b", 200),
        ] {
            let request = [b"GET ", path, b" HTTP/1.1\r\nHost: a\r\n\r\n"].concat();
            let head = RawHttp1::send(&server, request).exchange().head();
            assert_eq!(head.status, wanted, "{rule}: {}", path.escape_ascii());
        }
    }
}

#[test]
fn a_host_of_another_site_with_another_certificate_gets_421() {
    assert_routes(
        "to = A\n[[site]]\nnames = ['other.test', '*.other.test']\nto = B",
        &[
            ("other.test", "/", "421"),
            ("OTHER.test.:443", "/", "421"),
            ("a.other.test", "/", "421"),
            ("localhost", "/", "A"),
            ("unknown.test", "/", "A"),
        ],
    );
}

//! `redirect` and `reply`.

use super::*;
use crate::support::http::RawHttp1;

const REDIRECTS: &str = "redirect = 'https://new.test'
    [[site.route]]\npath = '/old'\nredirect = '/new/'
    [[site.route]]\npath = '/café/'\nredirect = { to = '/thé?a=1#top', status = 307 }
    [[site.route]]\npath = '/strip'\nredirect = '/'
    [[site.route]]\npath = '/login'\nredirect = { to = 'https://sso.test/in', status = 302, keep_path = false }
    [[site.route]]\npath = '/kept'";

#[test]
fn a_redirect_keeps_the_rest_of_the_path_and_the_query() {
    let server = Setup::site("", REDIRECTS).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (method, target, status, location) in [
            ("GET", "/", 301, "https://new.test"),
            (
                "HEAD",
                "/a/b%2fc/?d=/e",
                301,
                "https://new.test/a/b%2fc/?d=/e",
            ),
            ("POST", "/kept/a", 308, "https://new.test/kept/a"),
            ("GET", "/old", 301, "/new/"),
            ("GET", "/old/a%20b?", 301, "/new/a%20b?"),
            (
                "GET",
                "/caf%c3%a9/%C3%A9?b",
                307,
                "/th%C3%A9/%C3%A9?a=1&b#top",
            ),
            ("POST", "/login/a?b", 302, "https://sso.test/in"),
        ] {
            let response = client.fetch(&Message::request(method, target));
            assert_eq!(
                (response.status, response.fields.get("location")),
                (status, Some(location))
            );
        }
    }
}

#[test]
fn no_target_sends_a_redirect_to_another_host_or_adds_a_header() {
    let server = Setup::site("", REDIRECTS).start();
    for (target, location) in [
        ("/strip//evil.test", "/evil.test"),
        ("/strip/\\evil.test", "/%5Cevil.test"),
        ("/strip/%2fevil.test", "/%2fevil.test"),
        ("/strip/%09/evil.test", "/%09/evil.test"),
        ("/strip/%0d%0aSet-Cookie:a?%0a", "/%0d%0aSet-Cookie:a?%0a"),
        ("/@evil.test", "https://new.test/@evil.test"),
        ("/?@evil.test", "https://new.test?@evil.test"),
        ("*", "https://new.test"),
    ] {
        let request = format!("OPTIONS {target} HTTP/1.1\r\nHost: evil.test\r\n\r\n");
        let response = RawHttp1::send(&server, request).response();
        assert_eq!(response.fields.get("location"), Some(location));
        assert_eq!(response.fields.get("set-cookie"), None);
    }
}

#[test]
fn a_fixed_reply_has_its_status_body_and_headers() {
    let site = "reply = 410
        [[site.route]]\npath = '/text'\nreply = 'héllo'
        [[site.route]]\npath = '/none'\nreply = 204
        [[site.route]]\npath = '/json'\nreply = { status = 503, body = '{}' }
        response_headers.set.content-type = 'application/json'";
    let server = Setup::site("", site).start();
    const PLAIN: Option<&str> = Some("text/plain; charset=utf-8");
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (method, target, wanted) in [
            ("GET", "/", (410, "410 Gone\n", PLAIN)),
            ("HEAD", "/text", (200, "", PLAIN)),
            ("GET", "/none", (204, "", None)),
            ("GET", "/text", (200, "héllo", PLAIN)),
            ("PUT", "/json", (503, "{}", Some("application/json"))),
        ] {
            let got = client.fetch(&Message::request(method, target));
            assert_eq!(
                (got.status, got.text(), got.fields.get("content-type")),
                wanted
            );
        }
    }
}

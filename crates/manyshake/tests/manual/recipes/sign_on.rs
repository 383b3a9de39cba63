//! The recipes for single sign-on.

use super::rig::*;
use crate::support::http::*;

#[test]
fn authelia() {
    let site = Recipe::new("Authelia")
        .backend("http://127.0.0.1:3000", "wiki")
        .service("http://127.0.0.1:9091", |request| {
            let field = |name| request.fields.get(name).unwrap_or("missing");
            if request.target != "/api/authz/forward-auth" {
                return Message::ok(format!("portal at {}", field("x-forwarded-host")));
            } else if field("cookie") == "authelia_session=1" {
                return Message::response(200).field("remote-user", "ann");
            }
            let [method, scheme, host, target] = [
                "x-forwarded-method",
                "x-forwarded-proto",
                "x-forwarded-host",
                "x-forwarded-uri",
            ]
            .map(field);
            let portal = format!("https://auth.example.com/?{method}={scheme}://{host}{target}");
            Message::response(302).field("location", portal)
        })
        .start();
    let portal = "302 https://auth.example.com/?POST=https://wiki.example.com/a?b";
    site.assert_answers(&[("POST /a?b", portal)]);
    let login = site.fetch(Message::get("/").host("auth.example.com"));
    assert_eq!(login.text(), "portal at auth.example.com");
    let known = Message::get("/a").field("cookie", "authelia_session=1");
    let answer = site.fetch(
        known
            .field("remote-user", "root")
            .field("remote_groups", "admin"),
    );
    assert_eq!(answer.text(), "wiki /a");
    assert_fields(
        &answer,
        &[
            ("got-remote-user", Some("ann")),
            ("got-remote_groups", None),
        ],
    );
}

#[test]
fn oauth2_proxy() {
    let site = Recipe::new("oauth2-proxy")
        .backend("http://127.0.0.1:3000", "wiki")
        .service("http://127.0.0.1:4180", |request| {
            match (&*request.target, request.fields.get("cookie")) {
                ("/oauth2/auth", None) => Message::response(401),
                ("/oauth2/auth", _) => Message::response(202).field("x-auth-request-user", "ann"),
                (target, _) => Message::ok(format!("proxy {target}")),
            }
        })
        .start();
    site.assert_answers(&[
        ("/a?b&c", "302 /oauth2/sign_in?rd=/a%3Fb%26c"),
        ("/oauth2/callback?code=1", "proxy /oauth2/callback?code=1"),
        ("/oauth2/../a", "400"),
    ]);
    let known = Message::get("/a").field("cookie", "_oauth2_proxy=1");
    let answer = site.fetch(known.field("x-auth-request-email", "forged"));
    let identity = [
        ("got-x-auth-request-user", Some("ann")),
        ("got-x-auth-request-email", None),
    ];
    assert_fields(&answer, &identity);
}

#[test]
fn keycloak() {
    let site = Recipe::new("Keycloak")
        .backend("http://10.0.0.21:8080", "first")
        .backend("http://10.0.0.22:8080", "second")
        .start();
    site.assert_answers(&[
        ("/", "403"),
        ("/admin/master/console/", "403"),
        ("/metrics", "403"),
        ("/health", "403"),
        ("/realms/../admin/", "403"),
        ("/realms/..;/admin/", "400"),
    ]);
    let forged = Message::get("/realms/a").field("x-forwarded-for", "10.0.0.1");
    let first = site.fetch_by(Version::Http2, &forged);
    let forwarded = [
        ("got-x-forwarded-for", Some("127.0.0.1")),
        ("got-x-forwarded-proto", Some("https")),
        ("got-x-forwarded-host", Some("id.example.com")),
    ];
    assert_fields(&first, &forwarded);
    let node = first.text().split(' ').next().unwrap();
    let cookie = first.fields.get("set-cookie").unwrap().split(';').next();
    for target in ["/realms/a", "/resources/a.css", "/robots.txt"] {
        let answer = site.fetch(Message::get(target).field("cookie", cookie.unwrap()));
        assert_eq!(answer.text(), format!("{node} {target}"));
    }
}

//! What a rewrite makes of a target, and the rules of the path that it leads to.

use super::*;
use crate::access_log::lines;

#[test]
fn it_replaces_the_prefix_and_keeps_the_escapes() {
    let site = r#"to = "ECHO"
        [[site.route]]
        path = "/api/"
        rewrite = "/"
        [[site.route]]
        path = "/old"
        rewrite = "/v2?k=1"
        [[site.route]]
        path = "/v2"
        rewrite = "/twice"
        [[site.route]]
        when.path = '^/u/(?<id>[^/]+)$'
        rewrite = { to = "/user?id=${match.id}", keep_path = false }
        [[site.route]]
        when.path = '^/f/(.*)-end$'
        rewrite = "/files/${match.1}/data"
        [[site.route]]
        path = "/t/"
        rewrite = "/tenant/${header.x-tenant:-none}/""#;
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    #[rustfmt::skip]
    assert_gets(&server, &[
        ("/api/", "/"), ("/api/a%2Fb%2f%41//c;d?e=%2F+", "/a%2Fb%2f%41//c;d?e=%2F+"),
        ("//%61pi//evil.test/a", "/evil.test/a"), ("/api%2Fa%20b", "/a%20b"),
        ("/old", "/v2?k=1"), ("/old/", "/v2/?k=1"), ("/old/a?b", "/v2/a?k=1&b"),
        ("/old/a/../%62%2Fc", "/v2/%62%2Fc?k=1"), ("/old/../old/a", "/v2/a?k=1"),
        ("/old/..;/a", "400"), ("/old/%252e%252e/a", "400"), ("/old/%2e%2e%5Ca", "400"),
        ("/u/7?b", "/user?id=7"), ("/u/a&admin=1%23%0D%0A", "/user?id=a%26admin%3D1%23%0D%0A"),
        ("/f/a%2Fb%3F%25-end?c", "/files/a%2Fb%3F%25/data?c"), ("/f/..-end", "400"),
        ("/t/a", "/tenant/none/a"),
    ]);
    let tenant = |name| Message::get("/t/a").field("x-tenant", name);
    let rows = [
        (tenant("a/b?c#"), "/tenant/a%2Fb%3Fc%23/a"),
        (tenant(".."), "400"),
    ];
    assert_outcomes(&server, &rows);
    assert_eq!(outcome(&get_raw(&server, "/api/\\a/admin")), "400");
}

#[test]
fn a_sites_rewrite_goes_with_its_backend() {
    let site = "to = 'ECHO'\nrewrite = '/app'
        [[site.route]]\npath = '/same'\nmax_body_bytes = 1
        [[site.route]]\npath = '/own'\nto = 'ECHO'
        [[site.route]]\npath = '/off'\nrewrite = false";
    let (setup, _backend) = echoing("", site);
    let rows = [
        ("/", "/app/"),
        ("/same/a", "/app/same/a"),
        ("/own", "/own"),
        ("/off", "/off"),
    ];
    assert_gets(&setup.start(), &rows);
}

#[test]
fn files_are_found_by_the_new_path_and_the_log_has_the_old() {
    let site = "root = 'www'
        [[site.route]]\npath = '/docs'\nrewrite = '/v2'
        [[site.route]]\npath = '/own'\nroot = 'www/v2'\nrewrite = '/sub'
        [[site.route]]\nwhen.path = '^/r/(.*)'\nrewrite = '/v2/${match.1}'";
    let setup = Setup::site("log.access = 'access.log'", site);
    let server = setup.file("www/v2/sub/index.html", "page").start();
    #[rustfmt::skip]
    let rows = [
        ("/docs/sub/", "page"), ("/own/", "page"), ("/r/sub/index.html", "page"),
        ("/docs/sub?a", "to /docs/sub/?a"), ("/own", "to /own/"), ("/r/sub", "to /r/sub/"),
    ];
    assert_gets(&server, &rows);
    for line in lines(&server, 3 * rows.len()) {
        let is_asked = |(target, _): &(&str, _)| line.contains(&format!("\"GET {target} HTTP"));
        assert!(rows.iter().any(is_asked), "{line}");
    }
}

#[test]
fn the_rules_of_the_new_path_apply_too() {
    let site = r#"to = "ECHO"
        [[site.route]]
        path = "/pub/"
        rewrite = "/"
        [[site.route]]
        path = "/admin"
        basic_auth = "users"
        [[site.route]]
        path = "/small"
        max_body_bytes = 2
        [[site.route]]
        when.query.debug = true
        deny = "all"
        [[site.route]]
        path = "/debug"
        rewrite = "/?debug"
        [[site.route]]
        path = "/metrics"
        reply = 410
        [[site.route]]
        path = "/stats"
        rewrite = "/metrics"
        [[site.route]]
        path = "/trusted"
        request_headers.remove = "X-User"
        [[site.route]]
        path = "/protected/"
        internal = true
        [[site.route]]
        path = "/straight"
        rewrite = "/protected/a""#;
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    #[rustfmt::skip]
    assert_gets(&server, &[
        ("/pub/admin", "401"), ("/pub/ADMIN./a", "401"), ("/pub/%61dmin", "401"),
        ("/pub/admin;a", "401"), ("/pub/a/../admin", "401"), ("/pub/admins", "/admins"),
        ("/debug", "403"), ("/pub/metrics", "410"), ("/stats", "/metrics"), ("/pub/trusted", "400"),
        ("/protected/a", "404"), ("/Protected", "404"), ("/a/..;/protected/a", "400"),
        ("/pub/protected/a", "404"), ("/straight", "404"),
    ]);
    let as_ann = Message::get("/pub/admin").field("authorization", ANN);
    assert_outcomes(&server, &[(as_ann, "/admin")]);
    let large = Message::post("/pub/small").body("abc");
    Version::each().for_each(|version| assert_eq!(version.fetch(&server, &large).status, 413));
}

#[test]
fn a_lifted_rule_comes_back_for_the_backend_that_it_guards() {
    let other = echo();
    let site = "to = 'ECHO'\nbasic_auth = 'users'\nmax_body_bytes = 1
        [[site.route]]\npath = '/same/'\nrewrite = '/'\nbasic_auth = false\nmax_body_bytes = 9
        [[site.route]]\npath = '/other/'\nrewrite = '/'\nbasic_auth = false\nto = 'OTHER'";
    let (setup, _backend) = echoing("", &site.replace("OTHER", other.url()));
    let upload = Message::post("/same/a")
        .field("authorization", ANN)
        .body("abc");
    let rows = [
        (Message::get("/same/a"), "401"),
        (Message::get("/other/a"), "/a"),
        (upload, "/a"),
    ];
    assert_outcomes(&setup.start(), &rows);
}

#[test]
fn a_rewritten_request_counts_once_against_a_rate() {
    let site = "to = 'ECHO'\nrate_limit = '2/h'\n[[site.route]]\npath = '/a'\nrewrite = '/b'";
    let (setup, _backend) = echoing("", site);
    let server = setup.start();
    let statuses =
        Version::each().map(|version| version.fetch(&server, &Message::get("/a")).status);
    assert_eq!(Vec::from_iter(statuses), [200, 200, 429]);
}

#[test]
fn a_lifted_rule_comes_back_though_another_route_could_take_the_new_path() {
    let other = echo();
    let site = "to = 'ECHO'\nbasic_auth = 'users'
        [[site.route]]\npath = '/pub/'\nrewrite = '/'\nbasic_auth = false
        [[site.route]]\nwhen.query.beta = true\nto = 'OTHER'
        [[site.route]]\npath = '/old'\nredirect = '/new'
        [[site.route]]\npath = '/Admin'\nto = 'OTHER'
        [[site.route]]\npath = '/other/'\nrewrite = '/'\nbasic_auth = false\nto = 'OTHER'";
    let (setup, _backend) = echoing("", &site.replace("OTHER", other.url()));
    #[rustfmt::skip]
    assert_gets(&setup.start(), &[
        ("/pub/a?beta", "401"), ("/pub/old", "401"), ("/other/Admin", "401"),
    ]);
    let site = site.replace("when.query.beta = true", "when.path = '^/beta'");
    let (setup, _backend) = echoing("", &site.replace("OTHER", other.url()));
    let rows = [
        ("/other/aDMIN./a", "401"),
        ("/other/BETA", "401"),
        ("/other/a", "/a"),
    ];
    assert_gets(&setup.start(), &rows);
}

#[test]
fn forward_auth_is_asked_about_a_new_path_that_a_client_could_ask_for() {
    let service = HttpBackend::new(Protocol::Http).answer(|request| {
        let url = request.fields.get("x-forwarded-uri").unwrap();
        Message::response(match request.fields.get("x-original-url") == Some(url) {
            true if url.starts_with("/admin") => 403,
            true => 200,
            false => 400,
        })
    });
    let other = echo();
    let site = format!(
        "to = 'ECHO'\nforward_auth.url = '{}'
        forward_auth.headers.X-Original-URL = '${{request.url}}'
        [[site.route]]\npath = '/pub/'\nrewrite = '/'
        [[site.route]]\npath = '/other/'\nrewrite = '/'\nto = '{}'",
        service.url(),
        other.url()
    );
    let (setup, _backend) = echoing("", &site);
    #[rustfmt::skip]
    assert_gets(&setup.start(), &[
        ("/admin", "403"), ("/pub/admin", "403"), ("/pub/a", "/a"), ("/other/admin", "/admin"),
    ]);
}

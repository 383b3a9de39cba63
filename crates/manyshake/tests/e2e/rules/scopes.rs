//! Which requests a rule covers, and that no spelling gets round it.

use super::*;
use crate::support::http::RawHttp1;

#[test]
fn a_rule_gives_way_only_to_the_same_rule_of_a_route_inside() {
    let site = "reply = 'in'\nallow = '10.0.0.0/8'\ndeny = '10.6.0.0/16'
        [[site.route]]\npath = '/admin'\nbasic_auth = 'users'\ndeny = '10.7.0.0/16'
        [[site.route]]\npath = '/admin/api'\nreply = 'api'\nmax_body_bytes = 5
        [[site.route]]\npath = '/admin/ping'\nbasic_auth = false
        [[site.route]]\npath = '/public'\nallow = 'all'\ndeny = []
        [[site.route]]\npath = '/nobody'\nallow = []
        [[site.route]]\nhost = '*.shop.test'\nreply = 'shop'\nbasic_auth = false\nallow = '10.1.0.0/16'";
    let server = Setup::site(TRUSTING, site)
        .file("users", user("ann", "a"))
        .start();
    let rows = [
        ("10.0.0.1", "a", "/admin/api", 401),
        ("10.0.0.1", "a", "/admin/ping", 200),
        ("10.0.0.1", "a", "/admin/PING", 401),
        ("11.0.0.1", "a", "/admin/ping", 403),
        ("10.6.0.1", "a", "/admin/ping", 403),
        ("10.7.0.1", "a", "/admin/ping", 403),
        ("10.7.0.1", "a", "/", 200),
        ("11.0.0.1", "a", "/public/a", 200),
        ("11.0.0.1", "a", "/Public/a", 403),
        ("11.0.0.1", "a", "/public.gz", 403),
        ("10.6.0.1", "a", "/public/a", 403),
        ("10.0.0.1", "a", "/nobody", 403),
        ("10.1.0.1", "a.shop.test", "/", 200),
        ("10.1.0.1", "a.shop.test", "/admin", 401),
        ("10.1.0.1", "a.shop.test", "/x/../admin", 401),
        ("10.1.0.1", "a.shop.test", "/admin/../x", 400),
        ("10.0.0.1", "a", "//admin/api", 401),
        ("10.0.0.1", "a", "/admin;a/api", 400),
        ("10.0.0.1", "a", "/admin/x/../ping", 400),
        ("11.0.0.1", "a", "/x/../public/a", 400),
        ("10.0.0.1", "a.shop.test", "/public", 403),
        ("10.0.0.1", "A.Shop.test.:1", "/", 403),
    ];
    let row = |(client, host, path, status)| (get_from(client, path).host(host), status);
    assert_statuses(&server, &rows.map(row));

    let report = Setup::site("", site)
        .file("users", user("ann", "a"))
        .run("check")
        .succeeds();
    assert_contains(
        &report,
        "/admin/api to a fixed reply with status 200; with deny, allow, deny of /admin, \
         basic_auth of /admin, max_body_bytes of /admin/api\n",
    );
}

#[test]
fn no_spelling_of_a_path_gets_round_a_rule() {
    let site = "reply = 'open'\n[[site.route]]\npath = '/admin/'\ndeny = 'all'
        [[site.route]]\npath = '/café/keys'\ndeny = 'all'\n[[site.route]]\nhost = 'b'\nreply = 'open'";
    let server = Setup::site("", site).start();
    let refused = "/admin /admin?a /ADMIN/a /Admin /admin./a /admin%20/a /admin%09 /admin%00.css /admin;a/b \
        /ADMIN;a /a/../admin/ /a/../ADMIN/ //admin/ /./Admin /%61dmin/ /%41dmin /%2561dmin/ /admin%2fa /a\\..\\Admin \
        /a/..;/admin/ /a/%2e%2e/admin /admin/../a /CAF%C3%89/keys /caf%c3%a9//keys /caf%C3%A9/%E2%84%AAey%C5%BF \
        https://a/Admin";
    let open = "/ /admins /admin.css /a/admin/ /a?/admin/ /a//b/../c /caf%C3%A9 /caf%C3%A9/keyst";
    for host in ["a", "b"] {
        let status = |target: &str| {
            let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n");
            RawHttp1::send(&server, request).response().status
        };
        for target in refused.split(' ') {
            assert!(matches!(status(target), 400 | 403), "{host} {target}");
        }
        for target in open.split(' ') {
            assert_eq!(status(target), 200, "{host} {target}");
        }
    }
}

#[test]
fn an_odd_path_is_held_to_the_limits_of_each_reading() {
    let site =
        "reply = 'site'\nmax_body_bytes = 3\n[[site.route]]\npath = '/api'\nmax_body_bytes = 9";
    let rows = [
        ("/api/a", "1234", 200),
        ("//api/a", "123", 200),
        ("//api/a", "1234", 413),
    ];
    let server = Setup::site("", site).start();
    // A reply that comes before the body has arrived ends an HTTP/1 connection, so each has its own.
    for (path, body, status) in rows {
        assert_statuses(&server, &[(Message::post(path).body(body), status)]);
    }
}

#[test]
fn a_guarded_file_is_not_served_as_an_index_or_a_twin() {
    let site = "root = 'www'\n[[site.route]]\npath = '/docs/index.html'\ndeny = 'all'";
    let mut setup = Setup::site("", site);
    for name in ["index.html", "index.html.gz", "open.html"] {
        setup = setup.file(&format!("www/docs/{name}"), "a");
    }
    let rows = [
        ("/docs/", 403),
        ("/docs/index.html.gz", 403),
        ("/docs/open.html", 200),
    ];
    assert_statuses(
        &setup.start(),
        &rows.map(|(path, status)| (Message::get(path), status)),
    );
}

#[test]
fn guarded_files_that_another_route_would_serve_are_an_error() {
    let check = |routes: &str| {
        let site = format!(
            "root = 'www'\nallow = '10.0.0.0/8'\n{}",
            routes.replace('|', "\n[[site.route]]\n")
        );
        let setup = Setup::site("", &site.replace(", ", "\n")).file("www/private/sub/a", "");
        let setup = setup.file("www/.hidden/a", "").file("other/a", "");
        std::os::unix::fs::symlink("www", setup.path("link")).unwrap();
        setup.run("check")
    };
    let secret = "|path = '/secret', root = 'www/private', allow = '10.0.0.1'";
    let private = "|path = '/private', allow = '10.0.0.1'";
    for (routes, alias) in [
        (secret.to_owned(), "/private/"),
        (format!("{secret}|path = '/', allow = 'all'"), "/private/"),
        (
            format!("{private}|path = '/all/', root = 'link'"),
            "/all/private/",
        ),
        (
            format!("{private}|path = '/sub', root = 'www/private/sub'"),
            "/sub/",
        ),
        ("|host = 'a.test', allow = '10.0.0.1'".into(), "/"),
    ] {
        // That of `allow`, in the first route.
        let before = routes.split("allow").next().unwrap().matches(',').count();
        check(&routes).fails(
            1,
            &[
                &format!("config.toml:{}:", 8 + before),
                &format!("served at {alias}, without its `allow`"),
            ],
        );
    }
    for routes in [
        private.to_owned(),
        format!("{secret}{private}"),
        format!("{secret}|path = '/private/', allow = 'all'"),
        format!("{secret}|path = '/private', reply = 404"),
        format!("{private}|host = 'a.test', root = 'www'"),
        "|path = '/a', root = 'www/.hidden', deny = 'all'|path = '/b', root = 'other', deny = 'all'".into(),
    ] {
        check(&routes).succeeds();
    }
}

//! What `check` says of variables, conditions and rewrites.

use super::*;

fn check(route: &str) -> Outcome {
    let site = "[[site]]\nto = 'http://127.0.0.1:1'\nmax_body_bytes = 9";
    let config = format!("{site}\n[[site.route]]\npath = '/api/'\n{route}");
    Setup::new().config(config).run("check")
}

#[test]
fn a_variable_of_nginx_is_an_error_that_names_ours() {
    for (setting, ours) in [
        (
            "request_headers.set.X-Real-IP = '$remote_addr'",
            "${client.address}",
        ),
        ("request_headers.set.Host = '$host'", "${request.host}"),
        (
            "response_headers.add.X-A = ['a', 'b $http_x_b']",
            "${header.x-b}",
        ),
        ("redirect = 'https://a.test$request_uri'", "${request.url}"),
        ("reply = '$arg_a'", "${query.a}"),
        ("request_headers.set.X-A = '$upstream_addr'", "none like it"),
    ] {
        check(setting).fails(1, &["config.toml:6:", "nginx", ours, "${$}"]);
    }
    check("rewrite = '/$1'").fails(1, &["${match.1}"]);
    check("when.path = '(a)'\nrequest_headers.set.X-A = '$1'").fails(1, &["${match.1}"]);
    check("request_headers.set.X-A = '${remote_addr}'").fails(1, &["${client.address}"]);
}

#[test]
fn a_slash_after_a_backend_is_an_error_where_nginx_would_strip_the_prefix() {
    for to in ["'http://127.0.0.1:2/'", "[{ url = 'http://127.0.0.1:2/' }]"] {
        check(&format!("to = {to}")).fails(1, &["rewrite = \"/\"", "drop the slash"]);
        check(&format!("to = {to}\nrewrite = '/'")).succeeds();
    }
    check("[[site.route]]\nhost = 'a.test'\nto = 'http://127.0.0.1:2/'").succeeds();
}

#[test]
fn a_mistake_gets_its_cause() {
    for (route, hint) in [
        ("reply = '${client.ip}'", "client.address"),
        ("reply = '${match.id}'", "no group"),
        ("when.path = '(a)'\nrewrite = '/${match.2}'", "no group"),
        ("root = '${request.host}'", "takes no variable"),
        ("redirect = '${query.next}'", "https://"),
        ("when = {}", "empty"),
        ("when.path = '('", "unclosed group"),
        ("when.path = '/(?!a)'", "when.not"),
        ("when.path = '*.php'", r"'\.php$'"),
        ("when.method = 'GET|POST'", "list"),
        ("when.header.Connection = true", "Upgrade"),
        ("when.method = 'GET'\nbasic_auth = false", "only add"),
        ("when.method = 'GET'\nallow = 'all'", "only add"),
        ("when.method = 'GET'\nmax_body_bytes = 10", "only add"),
        ("to = 'http://127.0.0.1:2/v2/'", "give that to `rewrite`"),
        ("rewrite = 'v2'", "starts with one /"),
        ("rewrite = 'https://a.test/'", "`redirect`"),
        ("rewrite = '/a/../b'", "no . or .."),
        ("rewrite = '/'\nreply = 'a'", "is for a `to`"),
        ("rewrite = {}", "give `rewrite` a path"),
        ("response_cookies.same_site = 'none'", "secure = true"),
    ] {
        check(route).fails(1, &["config.toml:", hint]);
    }
}

#[test]
fn guarded_files_that_a_plain_route_would_serve_are_refused() {
    for route in [
        "path = '/a'\nrewrite = '/private'\ndeny = 'all'",
        "when.header.X-A = true\nroot = 'www/private'\ndeny = 'all'",
        "path = '/a'\nroot = 'www/private'\ninternal = true",
    ] {
        let setup = Setup::site("", &format!("root = 'www'\n[[site.route]]\n{route}"));
        (setup.file("www/private/a", "").run("check")).fails(1, &["also served at /private/"]);
    }
}

#[test]
fn check_shows_conditions_and_rewrites() {
    let report =
        check("when.method = 'GET'\nwhen.not.path = 'a'\nrewrite = '/${query.b}'").succeeds();
    assert_contains(
        &report,
        "/api/ when method GET and not path ~ a to http://127.0.0.1:1",
    );
    assert_contains(&report, "rewritten to /${query.b}");
}

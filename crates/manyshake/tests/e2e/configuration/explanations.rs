//! What a mistake is answered with, and what `check` says of a configuration that is right.

use super::check;
use crate::support::*;

#[test]
fn a_name_is_suggested_only_if_it_is_close() {
    for (wrong, guess) in [
        ("forwardauth = 1", Some("forward_auth")),
        ("Health-Check = 1", Some("health_check")),
        ("response_header = 1", Some("response_headers")),
        ("balance = 'least_conn'", Some("least-connections")),
        ("forward_ports = 1", None),
        ("cache = 1", None),
        ("ca = 1", None),
        ("balance = 'random'", None),
    ] {
        let stderr = check(format!("[[site]]\n{wrong}")).stderr;
        let found = stderr
            .split_once("did you mean `")
            .and_then(|(_, rest)| rest.split('`').next());
        assert_eq!(found, guess, "{stderr}");
        assert_contains(&stderr, "(valid: ");
    }
}

#[test]
fn the_names_and_lines_of_other_servers_point_to_ours() {
    for (theirs, ours) in [
        ("proxy_pass = 'http://a'", "here `to` "),
        ("ssl_certificate = 'a'", "here `cert` "),
        ("auth_request = '/a'", "here `forward_auth` "),
        ("gzip = true", "here `compress = true` "),
        ("client_max_body_size = '1m'", "here `max_body_bytes` "),
        ("send-proxy-v2 = true", "`send_proxy`"),
        ("health_check = { inter = '1s' }", "here `health_check` "),
        ("[[site.location]]", "[[site.route]]"),
        ("  server_name example.com;", "syntax, and here `names` "),
        ("location = /a {", "syntax, and here `route`"),
        ("timeout connect 5s", "syntax, and here `timeouts.connect` "),
        ("option httpchk GET /", "syntax, and here `health_check` "),
    ] {
        check(format!("[[site]]\n{theirs}")).fails(1, &["config.toml:2:", ours]);
    }
}

#[test]
fn an_error_has_the_line_of_its_own_setting() {
    let (to, route) = ("to = 'http://127.0.0.1:1'", "[[site.route]]\npath = '/a/'");
    // The mistake is on the last line.
    for settings in [
        "cert = [\n'localhost.pem',\n'missing.pem' ]",
        "cert = 'localhost.pem'\nkey = 'missing.key'",
        "cert = 'localhost.pem'\nkey = ''",
        "cert = 'localhost.pem'\nclient_ca = 'missing.pem'",
        "cert = 'localhost.pem'\nclient_cert = 'optional'",
        "cert = 'localhost.pem'\nocsp = 'missing.der'",
        "tls_suites = []",
        "tls_suites = ['ECDHE-RSA-AES128-GCM-SHA256']",
        "listen = 81\ntls = false\ncert = 'localhost.pem'",
        "root = 'missing'",
        "root = '.'\nindex = '../a'",
        "basic_auth = 'missing'",
        "reply = 99",
        "redirect = 'nowhere'",
        "redirect = { to = '/a', status = 200 }",
        "balance = 'least-connections'",
        "to = '127.0.0.1:1'\nvia = true",
        "error_pages.404 = 'missing.html'",
        "script = 'missing.lua'",
        "alpn = 'imap'",
        "send_proxy = 1",
        &format!("{to}\nbackend_ca = 'ca.pem'"),
        &format!("{to}\nbackend_name = 'b.test'"),
        &format!("{to}\n[site.health_check]\ninterval = 1\nservice = 'a'"),
        &format!("{to}\n[site.request_headers.set]\nX-Fine = 'a'\nContent-Length = '1'"),
        &format!("{to}\nresponse_headers.set.X-Id = 'id ${{match.id}}'"),
        &format!("{route}\nto = '127.0.0.1:1'"),
        &format!("{route}\nto = 'http://127.0.0.1:1/'"),
        &format!("{route}\nreply = 200\nbuffer = true"),
        &format!("{route}\n{to}\nrewrite = 'relative'"),
        &format!("{route}\n{to}\nforward_auth = 'ftp://a'"),
        &format!("{route}\nwhen.method = 'GET'\nbasic_auth = false"),
    ] {
        let config = format!("[[site]]\nnames = 'localhost'\n{settings}");
        let place = format!("config.toml:{}:", config.lines().count());
        let stderr = Setup::new()
            .key(Key::P256)
            .config(&config)
            .run("check")
            .stderr;
        assert!(
            stderr.contains(&place),
            "{config}
{stderr}"
        );
    }
}

#[test]
fn check_shows_balancing_health_checks_and_time_limits() {
    let report = check(
        "timeouts.connect = '250ms'\n\
         [[site]]\nnames = 'a.test'\nto = ['http://127.0.0.1:1', { url = 'http://127.0.0.1:2', weight = 3 }]\n\
         timeouts.first_byte = '5m'\n\
         [[site.route]]\npath = '/z/'\nto = 'http://127.0.0.1:3'\nbalance = { hash = 'cookie.id' }\n\
         health_check = { path = '/up', port = 8008, interval = '1s', required = true }\n\
         [[site.route]]\npath = '/longer/'\ntimeouts.idle = '1h'\n\
         [[site]]\nnames = 'b.test'\nto = '127.0.0.1:4'",
    );
    let report = report.succeeds();
    let lines: Vec<_> = report.lines().map(str::trim).collect();
    let passive = "health check: none; a backend that fails is set aside";
    for (start, details) in [
        (
            "timeouts handshake 10s,",
            &["connect 250ms, first_byte 1m, send 1m, idle 10m"][..],
        ),
        (
            "route  /z",
            &[
                "balance: by a hash of cookie.id",
                "health check: GET /up on port 8008 every 1s, required",
            ],
        ),
        (
            "route  /longer",
            &[
                "balance: round-robin, with weights 1:3",
                passive,
                "timeouts: first_byte 5m, idle 1h",
            ],
        ),
        (
            "to     http://",
            &[
                "balance: round-robin, with weights 1:3",
                passive,
                "timeouts: first_byte 5m",
            ],
        ),
        (
            "to     tcp://127.0.0.1:4",
            &["passes bytes through unread; to proxy HTTP, put http:// before the backend"],
        ),
    ] {
        let at = lines
            .iter()
            .position(|line| line.starts_with(start))
            .expect(&report);
        assert!(
            lines[at + 1..].starts_with(details),
            "{start} in:\n{report}"
        );
    }
}

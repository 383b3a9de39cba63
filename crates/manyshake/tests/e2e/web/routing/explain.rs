//! `manyshake explain`.

use super::*;

const SITES: &str = r#"listen = "127.0.0.1:443"
listen_http = "127.0.0.1:80"

[[site]]
names = "a.test"
root = "www"
fallback = "/app.html"

[[site]]
names = "b.test"
to = "ECHO"
rate_limit = "1/h"

[[site.route]]
path = "/api/"
when.method = "POST"
when.header.X-Beta = true
rewrite = "/beta/"
request_headers.set = { X-Real-IP = "${client.address}", X-Token = "${TOKEN}" }

[[site.route]]
path = "/pub/"
rewrite = "/"

[[site.route]]
path = "/admin"
allow = "10.0.0.0/8"
basic_auth = "users"
max_body_bytes = 5

[[site.route]]
path = "/sso"
forward_auth = "ECHO/verify"

[[site.route]]
path = "/old"
redirect = "/new"

[[site.route]]
path = "/hidden"
internal = true

[[site]]
names = "php.test"
root = "www"
to = "fastcgi://127.0.0.1:1"

[[site]]
names = "through.test"
tls = "passthrough"
to = "127.0.0.1:2"

[[site]]
listen = "127.0.0.1:6379"
tls = false
to = "127.0.0.1:3"
deny = "192.0.2.0/24"
"#;

fn explain(config: &str, args: &[&str]) -> Outcome {
    let files = ["www/app.html", "www/docs/index.html", "www/index.php"];
    let setup = files
        .iter()
        .fold(Setup::new(), |it, file| it.file(file, ""));
    let setup = setup.file("users", USERS).after("export TOKEN=hunter2");
    let script = "function on_request(r)
        if r.path == '/fetch' then fetch('other', '/a') end
        r.path = '/moved' end";
    let setup = setup.file("edge.lua", script).config(config);
    setup.args(args.iter().copied()).run("explain")
}

/// Each row has the arguments, and what the report must have in that order. `ECHO` is a backend
/// that nothing may reach.
#[track_caller]
fn assert_reports(config: &str, rows: &[(&[&str], &[&str])]) {
    let backend = echo();
    for (args, parts) in rows {
        let report = explain(&config.replace("ECHO", backend.url()), args).succeeds();
        let mut rest = &report[..];
        for part in *parts {
            let found = rest.split_once(&part.replace("ECHO", backend.url()));
            rest = found
                .unwrap_or_else(|| panic!("no {part:?} in\n{report}"))
                .1;
        }
        assert!(!report.contains("hunter2"), "{report}");
    }
    assert_eq!(backend.connections(), 0);
}

#[test]
fn it_shows_the_site_route_rewrite_and_backend() {
    #[rustfmt::skip]
    assert_reports(SITES, &[
        (&["https://b.test/api/a?b", "--method", "POST", "--header", "X-Beta: 1", "--client", "10.0.0.7"], &[
            "listen   127.0.0.1:443", "site     b.test on ", "route    /api/ when method POST",
            "rule     rate_limit", "rewrite  to /beta/a?b\n", "backend  ECHO\n", "POST /beta/a?b\n",
            "Host: b.test\n", "X-Real-IP: 10.0.0.7\n", "X-Token: ${TOKEN}\n", "answer   up to the backend",
        ]),
        (&["b.test/api/a"], &["route    none", "GET /api/a\n"]),
        (&["https://b.test/old/a"], &["route    /old", "answer   301 to /new/a\n"]),
        (&["https://b.test/a/..;/admin"], &["site     b.test", "answer   400 (ambiguous_path"]),
    ]);
}

#[test]
fn it_gives_each_rules_verdict() {
    let as_ann = &*format!("Authorization: {ANN}");
    #[rustfmt::skip]
    assert_reports(SITES, &[
        (&["https://b.test/pub/admin"], &[
            "rewrite  to /admin", "allow of /admin: refuses 192.0.2.1", "backend  ECHO", "answer   403",
        ]),
        (&["https://b.test/admin", "--client", "10.0.0.7"], &[
            "lets 10.0.0.7 pass", "basic_auth of /admin: refuses", "answer   401",
        ]),
        (&["https://b.test/admin", "--client", "10.0.0.7", "-H", as_ann, "-H", "Content-Length: 6"], &[
            "accepts the password", "refuses more than 5 bytes", "answer   413",
        ]),
        (&["https://b.test/sso"], &["forward_auth of /sso: up to ECHO/verify", "backend  ECHO"]),
        (&["https://b.test/hidden"], &["internal of /hidden", "answer   404"]),
    ]);
}

#[test]
fn it_finds_the_file_or_the_script() {
    #[rustfmt::skip]
    assert_reports(SITES, &[
        (&["https://a.test/docs/"], &["www/docs/index.html\n", "answer   200"]),
        (&["https://other.test/a.png"], &["a.test (default)", "www/a.png, which", "www/app.html\n", "answer   200"]),
        (&["https://php.test/posts/1"], &["backend  fastcgi://127.0.0.1:1", "SCRIPT_FILENAME", "www/index.php\n"]),
    ]);
}

#[test]
fn it_knows_each_kind_of_listener() {
    #[rustfmt::skip]
    assert_reports(SITES, &[
        (&["http://b.test/a"], &["127.0.0.1:80 (plain HTTP)", "answer   301 to https://b.test/a"]),
        (&["https://b.test:8443/"], &["127.0.0.1:443", "nothing listens on port 8443", "site     b.test"]),
        (&["https://through.test"], &["site     through.test", "127.0.0.1:2", "undecrypted"]),
        (&["tcp://127.0.0.1:6379"], &["(plain TCP)", "deny of the site: refuses", "is refused"]),
    ]);
    explain(
        &SITES.replace("ECHO", "http://127.0.0.1:1"),
        &["http://b.test:443"],
    )
    .fails(1, &["127.0.0.1:443 speaks TLS"]);
    for (args, hint) in [
        (&["ftp://b.test"][..], "https://example.com"),
        (&["https://b.test", "-H", "X-Beta"], "a colon"),
    ] {
        explain("[[site]]", args).fails(2, &[hint]);
    }
}

#[cfg(feature = "lua")]
#[test]
fn a_script_runs_until_it_needs_a_backend() {
    let site = "[[site]]\nto = 'ECHO'\nscript = { file = 'edge.lua', backends.other = 'ECHO' }";
    #[rustfmt::skip]
    assert_reports(site, &[
        (&["https://localhost/a"], &["script   ", "edge.lua", "rewrite  to /moved", "GET /moved"]),
        (&["https://localhost/fetch"], &["edge.lua", "asks ECHO for /a", "answer   up to"]),
    ]);
}

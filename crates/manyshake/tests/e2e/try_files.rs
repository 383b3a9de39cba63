//! A file first, and then a fallback or a backend.

mod fastcgi;
mod listing;

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::{Key, Server, Setup, assert_contains, assert_same, random_bytes};
use std::fs;
use std::os::unix::fs::symlink;

/// Each file holds its own name.
fn with_files(site: &str, names: &str) -> Setup {
    let add = |setup: Setup, name| setup.file(&format!("www/{name}"), name);
    names.split(' ').fold(Setup::site("", site), add)
}

/// Each GET must give that body, or else that status.
#[track_caller]
fn assert_gets(server: &Server, cases: &[(&str, &str)]) {
    for version in Version::each() {
        let mut client = version.connect(server);
        for (target, expected) in cases {
            let response = client.fetch(&Message::get(target));
            let got = match response.status {
                200 => response.text().into(),
                status => status.to_string(),
            };
            assert_eq!(got, *expected, "{target}");
        }
    }
}

fn backend() -> HttpBackend {
    HttpBackend::new(Protocol::Http).serve(|mut exchange| {
        let request = exchange.whole_request();
        exchange.respond(&Message::ok(format!(
            "{} {}",
            request.method, request.target
        )));
    })
}

#[test]
fn a_backend_gets_all_that_is_no_file() {
    let backend = backend();
    let site = format!(
        "root = 'www'\nto = '{0}'\nbuffer = true\n\
         [[site.route]]\npath = '/packs/'\nfallback = false\n\
         [[site.route]]\npath = '/api/'\nto = '{0}'",
        backend.url()
    );
    let setup = with_files(
        &site,
        "a.css LICENSE docs/index.html packs/a.js api/a.txt .env",
    );
    let large = random_bytes(1, 300_000);
    let server = setup.file("www/large", &large).start();
    let cases = [
        ("/a.css?v=1", "a.css"),
        ("/LICENSE", "LICENSE"),
        ("/docs/", "docs/index.html"),
        ("/docs", "301"),
        ("/", "GET /"),
        ("/packs", "GET /packs"),
        ("/users/a%2Fb?c", "GET /users/a%2Fb?c"),
        ("/a.css/b", "GET /a.css/b"),
        ("/.env", "GET /.env"),
        ("/packs/a.js", "packs/a.js"),
        ("/packs/b.js", "404"),
        ("/api/a.txt", "GET /api/a.txt"),
    ];
    assert_gets(&server, &cases);
    let mut client = Version::Http2.connect(&server);
    assert_same(&client.fetch(&Message::get("/large")).body, &large);
    let part = client.fetch(&Message::get("/LICENSE").field("range", "bytes=1-2"));
    assert_eq!((part.status, part.text()), (206, "IC"));
    assert_eq!(
        client.fetch(&Message::post("/a.css").body("x")).text(),
        "POST /a.css"
    );
    // Neither a hit nor a miss is remembered.
    fs::rename(server.path("www/LICENSE"), server.path("www/users")).unwrap();
    assert_gets(
        &server,
        &[("/LICENSE", "GET /LICENSE"), ("/users", "LICENSE")],
    );
}

#[test]
fn the_first_entry_that_exists_is_served_or_else_the_fallback() {
    let site = "root = 'www'\nfallback = '/index.html'\n\
        try_files = ['${request.path}', '${request.path}.html', '${request.path}/']\n\
        [[site.route]]\npath = '/app/'\nroot = 'www/b'\nfallback = '/index.html'\n\
        [[site.route]]\npath = '/app2/'\nroot = 'www/b'\nfallback = '/app2/index.html'\n\
        [[site.route]]\npath = '/c/'\nroot = 'www'\nstrip_prefix = false\n\
        [[site.route]]\nwhen.path = '^/img/(?<rest>.*)'\nroot = 'www/c'\ntry_files = ['/${match.rest}', '/${query.or}/']";
    let names =
        "index.html a a.html b.html b/index.html b/é.js c/index.html c/d/index.html c/e.png";
    let server = with_files(site, names).start();
    let cases = [
        ("/a", "a"),
        ("/b", "b.html"),
        ("/b/", "b/index.html"),
        ("/c", "301"),
        ("/deep/link.1", "index.html"),
        ("/app/%C3%A9.js", "b/é.js"),
        ("/app/deep/link", "b/index.html"),
        ("/app2/deep/link", "b/index.html"),
        ("/c/e.png", "c/e.png"),
        ("/c/missing", "404"),
        ("/img/e.png", "c/e.png"),
        ("/img/missing?or=d", "c/d/index.html"),
        ("/img/missing?or=..", "404"),
        ("/img/missing?or=../b", "404"),
    ];
    assert_gets(&server, &cases);
    let posted = Version::Http1.fetch(&server, &Message::post("/deep"));
    assert_eq!(
        (posted.status, posted.fields.get("allow")),
        (405, Some("GET, HEAD"))
    );
    let page = Version::Http1.fetch(&server, &Message::get("/deep.css"));
    assert_eq!(
        page.fields.get("content-type"),
        Some("text/html; charset=utf-8")
    );
}

#[test]
fn confinement_secrets_and_rules_hold_for_the_file_that_is_served() {
    let site = "root = '.'\ntry_files = ['/www${request.path}.html', '${request.path}.toml']\n\
        [[site.route]]\npath = '/www/closed.html'\ndeny = 'all'\n\
        [[site.route]]\nwhen.path = 'draft\\.html$'\ndeny = 'all'\n\
        [[site.route]]\npath = '/key/'\nfallback = '/localhost.pem'\n\
        [[site.route]]\npath = '/to-closed/'\nfallback = '/www/closed.html'\n\
        [[site.route]]\npath = '/www/once.html'\nrate_limit = { rate = '1/h', burst = 3 }\nfallback = '/www/once.html'";
    let outside = Setup::new().file("out.html", "outside");
    let setup = with_files(
        site,
        "open.html closed.html a-draft.html .hidden.html once.html",
    );
    symlink(outside.path("out.html"), setup.path("www/link.html")).unwrap();
    let cases = [
        ("/open", "open.html"),
        ("/closed", "403"),
        ("/clos%65d", "403"),
        ("/a-draft", "403"),
        ("/to-closed/a", "403"),
        ("/.hidden", "404"),
        ("/link", "404"),
        ("/config", "404"),
        ("/key/a", "404"),
        // Each request counts once.
        ("/www/once.html/a", "once.html"),
    ];
    assert_gets(&setup.start(), &cases);
}

#[test]
fn a_folder_gets_its_slash_at_the_path_that_the_client_knows() {
    let site = "[[site.route]]\npath = '/v1/'\nrewrite = '/'\nroot = 'www'\nlisting = true";
    let server = with_files(site, "a/b").start();
    let folder = Version::Http1.fetch(&server, &Message::get("/v1/a?q"));
    assert_eq!(folder.fields.get("location"), Some("/v1/a/?q"));
    let page = Version::Http1.fetch(&server, &Message::get("/v1/a/"));
    assert_contains(page.text(), "<h1>Index of /v1/a/</h1>");
}

#[test]
fn the_flags_give_a_root_and_a_backend_together() {
    let backend = backend();
    let setup = Setup::new().key(Key::P256).file("www/a", "file");
    let flags = [
        "--cert",
        "localhost.pem",
        "--root",
        "www",
        "--to",
        backend.url(),
    ];
    assert_gets(
        &setup.args(flags).start(),
        &[("/a", "file"), ("/b", "GET /b")],
    );
}

#[test]
fn check_shows_the_steps_and_names_each_mistake() {
    let check = |site: &str| with_files(site, "a").run("check");
    let report = check("root = 'www'\nto = 'fastcgi://127.0.0.1:9000'").succeeds();
    assert_contains(&report, "by fastcgi://127.0.0.1:9000, or else the files in");
    let php = "root = 'www'\nto = 'fastcgi://127.0.0.1:9000'";
    for (site, rest, message) in [
        ("to = 'fastcgi://127.0.0.1:9000'", "", "needs a `root`"),
        (
            "to = 'fastcgi://unix:s'",
            "fastcgi = { root = '/a', scripts = '/b/' }",
            "`fastcgi.scripts`",
        ),
        (
            "to = ['fastcgi://unix:s', 'http://a.test']",
            "root = 'www'",
            "mixes FastCGI and HTTP",
        ),
        (php, "fastcgi.index = 'index.html'", "`fastcgi.index`"),
        (php, "fastcgi.root = 'relative'", "`fastcgi.root`"),
        (php, "fastcgi.extensions = 'php'", "with its dot"),
        (php, "fastcgi.params = { 'A B' = '' }", "a parameter's name"),
        (php, "try_files = ['$uri']", "${request.path}"),
        (
            "root = 'www'",
            "try_files = ['a.html']",
            "give `try_files` a path",
        ),
        (
            "root = 'www'",
            "fallback = '/../a'",
            "give `fallback` a path",
        ),
        (
            "root = 'www'",
            "fallback = 'https://a.test/'",
            "give `fallback` a path",
        ),
        ("root = 'www'", "fastcgi.index = 'a.php'", "`fastcgi` needs"),
        (
            "root = 'www'\nto = 'http://a.test'",
            "fallback = '/a'",
            "not both",
        ),
        (
            "to = 'http://a.test'",
            "fallback = '/a'",
            "`fallback` is for files",
        ),
        (
            "to = '127.0.0.1:1'",
            "listing = true",
            "`listing` is for HTTP",
        ),
        (
            "root = 'www'\n[[site.route]]\npath = '/a'",
            "strip_prefix = false",
            "`strip_prefix`",
        ),
    ] {
        check(&format!("{site}\n{rest}")).fails(1, &[message]);
    }
}

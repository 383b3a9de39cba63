//! Which script runs for a path, and which files are never sent.

use super::{DUMP, Fpm, get, param};
use crate::support::http::{Message, Version};
use crate::support::*;
use std::os::unix::fs::symlink;

const SECRET: &str = "<?php echo 'r', 'an'; # the source";

/// Each target must run that script, with that `PATH_INFO` after it.
#[track_caller]
fn assert_runs(server: &Server, cases: &[(&str, &str)]) {
    for (target, expected) in cases {
        let response = get(server, target);
        let ran = ["SCRIPT_NAME", "PATH_INFO"].map(|name| param(&response, name).unwrap_or(""));
        assert_eq!(ran.join(" ").trim(), *expected, "{target}");
    }
}

#[test]
fn scripts_run_files_are_served_and_the_rest_goes_to_the_front_controller() {
    let fpm = Fpm::new();
    let server = (fpm.site(""))
        .file("www/admin/index.php", DUMP)
        .file("www/admin/index.html", "loses")
        .file("www/odd.php/inner.php", DUMP)
        .file("www/docs/index.html", "docs")
        .file("www/a.css", "css")
        .start();
    let cases = [
        ("/", "/index.php"),
        ("/blog/first-post?x=/y.php", "/index.php"),
        ("/.well-known/webfinger", "/index.php"),
        ("/missing.php", "/index.php"),
        ("/admin/", "/admin/index.php"),
        ("/admin/missing/", "/index.php"),
        ("/admin/index.php/a/", "/admin/index.php /a/"),
        ("/odd.php/inner.php/a", "/odd.php/inner.php /a"),
        ("/index.php/../admin/index%2Ephp", "/admin/index.php"),
    ];
    assert_runs(&server, &cases);
    for version in Version::each() {
        let mut client = version.connect(&server);
        for (target, text) in [("/a.css", "css"), ("/docs/", "docs")] {
            assert_eq!(client.fetch(&Message::get(target)).text(), text);
        }
        let folder = client.fetch(&Message::get("/admin?a"));
        assert_eq!(
            (folder.status, folder.fields.get("location")),
            (301, Some("/admin/?a"))
        );
        let posted = client.fetch(&Message::post("/a.css").body("x"));
        assert_eq!(param(&posted, "REQUEST_URI"), Some("/a.css"));
    }
}

#[test]
fn nothing_runs_but_a_script_beneath_the_root_and_no_source_is_sent() {
    let fpm = Fpm::new();
    let routes = "[[site.route]]\npath = '/static/'\nroot = 'www'\nlisting = true\nindex = ['lib.php']\n\
        [[site.route]]\npath = '/tried/'\nroot = 'www'\ntry_files = '${request.path}.php'\nfallback = '/lib.php'\n\
        [[site.route]]\npath = '/uploads/'\nfastcgi.scripts = []\n\
        [[site]]\nnames = 'cdn.test'\ncert = 'cdn.pem'\nroot = 'www'";
    let mut setup = fpm.site(routes).cert("cdn.pem", Key::P256, &["cdn.test"]);
    let names = "upload.jpg lib.php LIB.PHP lib.php.gz lib.php.bak lone.php.gz lib.php~ .hidden.php \
        .git/x.php uploads/x.php uploads/index.php ../outside.php";
    for name in names.split(' ') {
        setup = setup.file(&format!("www/{name}"), SECRET);
    }
    symlink("../outside.php", setup.path("www/link.php")).unwrap();
    let server = setup.start();
    assert_eq!(get(&server, "/lib.php").text(), "ran");
    for target in [
        "/upload.jpg/x.php",
        "/upload.jpg/a/x.php/b",
        "/upload.jpg%2fx.php",
    ] {
        assert_eq!(get(&server, target).status, 404, "{target}");
    }
    let targets = "/LIB.PHP /lib.php.gz /lib.php.bak /lib.php~ /lone.php /lib.php%00 /lib.php%00.css \
        /upload.jpg%00.php /.hidden.php /.git/x.php /link.php /../outside.php /%2e%2e/outside.php \
        /uploads/x.php /uploads/x.php/a /uploads/ /static/lib.php /static/lib.ph%70 /static/LIB.PHP \
        /static/lone.php /static/lib.php.gz /static/ /tried/lib /tried/other";
    for target in targets.split(' ') {
        let request = Message::get(target).field("accept-encoding", "gzip");
        let response = Version::Http1.fetch(&server, &request);
        let text = response.text();
        assert!(
            text != "ran" && !text.contains("the source"),
            "{target}: {response:?}"
        );
    }
    assert!(!get(&server, "/static/").text().contains("lib.php"));
    let mut cdn = Version::Http1.connect_as(&Tls::new().name("cdn.test"), server.address);
    for (target, status) in [("/upload.jpg", 200), ("/lib.php", 404)] {
        assert_eq!(
            cdn.fetch(&Message::get(target).host("cdn.test")).status,
            status
        );
    }
}

#[test]
fn a_script_has_its_rules_however_it_is_reached() {
    let fpm = Fpm::new();
    let routes = "allow = '192.0.2.1'\n\
        [[site.route]]\npath = '/open/'\nallow = 'all'\n\
        [[site.route]]\npath = '/open/tried/'\ntry_files = '/open/admin/index.php'\n\
        [[site.route]]\npath = '/open/front/'\nfallback = '/open/admin/index.php'\n\
        [[site.route]]\nwhen.path = '^/open/admin/.*\\.php$'\ndeny = 'all'\n\
        [[site.route]]\npath = '/open/'\nwhen.path = '^/open/up/.*\\.php$'\nreply = 403";
    let setup = fpm.site(routes).file("www/open/admin/index.php", SECRET);
    let server = setup.file("www/open/up/index.php", SECRET).start();
    let closed =
        "/ /open/admin/index.php /open/admin/index.php/a /open/admin/ /open/tried/a /open/front/a";
    for target in closed.split(' ') {
        assert_eq!(get(&server, target).status, 403, "{target}");
    }
    let open = ["/open/hook", "/open/up/index.php/a", "/open/up/"];
    assert_runs(&server, &open.map(|target| (target, "/index.php")));
}

#[test]
fn a_path_has_its_rules_behind_a_front_controller_too() {
    let fpm = Fpm::new();
    let routes = "fallback = '/app.php'\n\
        [[site.route]]\npath = '/admin'\ndeny = 'all'\n\
        [[site.route]]\npath = '/blog/gone'\nreply = 410";
    let setup = fpm
        .site(routes)
        .file("www/app.php", DUMP)
        .file("www/dav.php", DUMP);
    let server = setup.file("www/blog/index.php", DUMP).start();
    for (target, status) in [
        ("/index.php/admin", 403),
        ("/app.php//%61dmin/a", 403),
        ("/blog/index.php/gone", 404),
        ("/blog/index.php/admin", 200),
        ("/dav.php/admin", 200),
    ] {
        assert_eq!(get(&server, target).status, status, "{target}");
    }
}

#[test]
fn a_front_controller_that_is_the_fallback_reads_the_target_itself() {
    let fpm = Fpm::new();
    let routes = "[[site.route]]\npath = '/admin'\ndeny = 'all'\n\
        [[site.route]]\npath = '/gone/'\nreply = 410";
    for settings in [
        "fastcgi.scripts = []",
        "try_files = []",
        "try_files = []\nfallback = '/index.php${request.path}'",
        "",
    ] {
        let server = fpm.site(&format!("{settings}\n{routes}")).start();
        for (target, status) in [
            ("/index.php/admin", 403),
            ("/index.ph%70//admin/a?b", 403),
            ("/./index.php/admin", 403),
            ("/index.phpadmin", 403),
            ("/index.php/admin/..", 403),
            ("/index.php/gone/a", 404),
            ("/index.php/gone/a%2f..%2f..%2fb", 404),
            ("/index.php/other/admin", 200),
            ("/index.php?/admin", 200),
        ] {
            assert_eq!(get(&server, target).status, status, "{settings}: {target}");
        }
    }
}

#[test]
fn what_hides_a_script_holds_when_try_files_completes_its_name() {
    let fpm = Fpm::new();
    let routes = "try_files = ['${request.path}', '${request.path}.php']\n\
        [[site.route]]\nwhen.path = '^/up/.*\\.php$'\nreply = 403\n\
        [[site.route]]\nwhen.path = '^/lib/.*\\.php$'\nfastcgi.scripts = []";
    let mut setup = fpm.site(routes);
    for name in ["up/x", "lib/x", "about"] {
        setup = setup.file(&format!("www/{name}.php"), DUMP);
    }
    let cases = [
        ("/about", "/about.php"),
        ("/up/x", "/index.php"),
        ("/lib/x", "/index.php"),
    ];
    assert_runs(&setup.start(), &cases);
}

#[test]
fn no_path_gets_round_the_lua_that_guards_a_script_or_a_page() {
    let fpm = Fpm::new();
    let routes = "[[site.route]]\nwhen.path = '^/tools/.*\\.php$'\nscript = 'no.lua'\n\
        [[site.route]]\npath = '/admin'\nscript = 'no.lua'";
    let lua = "function on_request() return { status = 403 } end";
    let setup = fpm.site(routes).file("no.lua", lua);
    let server = setup.file("www/tools/index.php", SECRET).start();
    for (target, status) in [("/tools/index.php", 403), ("/index.php/admin", 404)] {
        assert_eq!(get(&server, target).status, status, "{target}");
    }
    let targets = ["/tools/", "/tools/index.php/a"];
    assert_runs(&server, &targets.map(|target| (target, "/index.php")));
}

#[test]
fn routes_that_share_a_root_each_resolve_it_or_not() {
    let fpm = Fpm::new();
    let site = format!(
        "root = 'current'\nto = '{}'\n[[site.route]]\npath = '/real/'\nfastcgi.resolve_root = true",
        fpm.url
    );
    let setup = Setup::site("", &site).file("release/index.php", DUMP);
    symlink("release", setup.path("current")).unwrap();
    let server = setup.start();
    let mut client = Version::Http1.connect(&server);
    for (target, root) in [("/a", "/current"), ("/real/a", "/release")].repeat(20) {
        let response = client.fetch(&Message::get(target));
        assert!(param(&response, "DOCUMENT_ROOT").unwrap().ends_with(root));
    }
}

#[test]
fn only_a_fallback_that_names_a_script_gets_past_what_hides_it() {
    let fpm = Fpm::new();
    let routes = "[[site.route]]\npath = '/index.php'\ninternal = true\n\
        [[site.route]]\nwhen.path = '^/up/.*\\.php$'\nfastcgi.scripts = []\n\
        [[site.route]]\npath = '/any/'\nfastcgi.scripts = []\nfallback = '${request.path}.php'";
    let setup = fpm.site(routes).file("www/up/x.php", SECRET);
    let server = setup.file("www/any/x.php", SECRET).start();
    let targets = ["/post", "/up/x.php", "/up/x.php/a"];
    assert_runs(&server, &targets.map(|target| (target, "/index.php")));
    for target in ["/index.php", "/index.php/a", "/any/x"] {
        assert_eq!(get(&server, target).status, 404, "{target}");
    }
}

#[test]
fn settings_choose_the_scripts_and_the_front_controller() {
    let fpm = Fpm::new();
    let routes = "fastcgi.scripts = ['/cron.php', '/ocs']\n\
        [[site.route]]\npath = '/info/'\nfallback = '/index.php${request.path}'\n\
        [[site.route]]\npath = '/q/'\nfallback = '/index.php?q=${request.path}&${request.query}'\n\
        [[site.route]]\npath = '/none/'\nfallback = false\n\
        [[site.route]]\npath = '/one/'\ntry_files = []\nfallback = '/other.php'\n\
        [[site.route]]\npath = '/old/'\nrewrite = '/cron.php/'\n\
        [[site.route]]\npath = '/alias/'\nroot = 'www/ocs'\nfastcgi.index = 'v1.php'\nto = 'URL'";
    let mut setup = fpm.site(&routes.replace("URL", &fpm.url));
    for name in ["cron", "other", "ocs/v1", "ocs2/v1"] {
        setup = setup.file(&format!("www/{name}.php"), DUMP);
    }
    let server = setup.file("www/one/a.txt", "file").start();
    let cases = [
        ("/cron.php/a", "/cron.php /a"),
        ("/ocs/v1.php", "/ocs/v1.php"),
        ("/ocs2/v1.php", "/index.php"),
        ("/other.php", "/index.php"),
        ("/info/a%20b", "/index.php /info/a b"),
        ("/one/a.txt", "/other.php"),
        ("/old/a", "/cron.php /a"),
        ("/alias/a", "/alias/v1.php"),
    ];
    assert_runs(&server, &cases);
    let query = get(&server, "/q/a&b?c=1");
    assert_eq!(param(&query, "QUERY_STRING"), Some("q=/q/a%26b&c=1"));
    assert_eq!(
        param(&get(&server, "/old/a?b"), "REQUEST_URI"),
        Some("/old/a?b")
    );
    assert_eq!(get(&server, "/none/a").status, 404);
}

#[test]
fn the_backend_may_see_the_files_elsewhere() {
    let fpm = Fpm::new();
    let theirs = Setup::new().file("index.php", DUMP).file("cron.php", DUMP);
    let theirs = theirs.file("other.php", DUMP);
    let (url, root) = (&fpm.url, theirs.path("").display().to_string());
    let site = format!(
        "to = '{url}'\nfastcgi = {{ root = '{root}', scripts = '/cron.php' }}\n\
         [[site.route]]\npath = '/both/'\nroot = 'ours'\nto = '{url}'\n\
         fastcgi = {{ root = '{root}', scripts = '/' }}\n\
         [[site.route]]\npath = '/real/'\nroot = 'current'\nto = '{url}'\nfastcgi.resolve_root = true"
    );
    let setup = Setup::site("", &site).file("ours/other.php", "not run");
    let setup = setup.file("release/index.php", DUMP);
    symlink("release", setup.path("current")).unwrap();
    let server = setup.start();
    let cases = [
        ("/cron.php/a", "/cron.php /a"),
        ("/other.php", "/index.php"),
        ("/a/", "/index.php"),
        ("/both/other.php", "/both/other.php"),
    ];
    assert_runs(&server, &cases);
    assert_eq!(get(&server, "/both/cron.php").status, 404);
    let real = server.path("release/index.php").canonicalize().unwrap();
    assert_eq!(
        param(&get(&server, "/real/"), "SCRIPT_FILENAME"),
        real.to_str()
    );
}

#[test]
fn a_script_can_have_a_file_sent_by_x_accel_redirect() {
    let (fpm, route) = (
        Fpm::new(),
        "[[site.route]]\npath = '/private/'\nroot = 'private'\ninternal = true",
    );
    let script = "<?php header('X-Accel-Redirect: /private/a.txt'); header('Content-Type: a/b');";
    let setup = fpm.site(route).file("www/get.php", script);
    let server = setup.file("private/a.txt", "0123456789").start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let part = client.fetch(
            &Message::post("/get.php")
                .field("range", "bytes=7-")
                .body("a=1"),
        );
        assert_eq!((part.status, part.text()), (206, "789"));
        assert_eq!(part.fields.get("content-type"), Some("a/b"));
        assert_eq!(client.fetch(&Message::get("/private/a.txt")).status, 404);
    }
}

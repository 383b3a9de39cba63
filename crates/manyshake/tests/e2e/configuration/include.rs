//! `include`.

use crate::support::http::{Message, Version};
use crate::support::*;
use std::fs;

fn site(name: &str) -> String {
    format!("[[site]]\nnames = '{name}'\n")
}

/// The names of the sites that `check` shows, in their order.
fn sites(setup: Setup) -> Vec<String> {
    let report = setup.run("check").succeeds();
    let lines = report.lines().filter_map(|line| line.strip_prefix("site "));
    lines
        .map(|rest| rest.split_whitespace().next().unwrap().into())
        .collect()
}

#[test]
fn sites_come_in_order_each_file_once_and_without_backups() {
    let patterns =
        "['last.toml', 'sites/*', '*.toml', 'apps/*/site.toml', 'none/*.toml', '${MORE}/?.bak']";
    let mut setup = Setup::new()
        .config(format!("include = {patterns}\n{}", site("main")))
        .after("export MORE=$PWD/more")
        .file("last.toml", site("plain"))
        .file(
            "sites/b.toml",
            format!("\u{feff}{}", site("b")).replace('\n', "\r\n"),
        )
        .file("sites/a", site("a1") + site("a2").trim_end())
        .file("sites/empty.toml", "")
        .file("sites/folder/c.toml", site("nested"))
        .file("apps/one/site.toml", site("app"))
        .file("apps/two/other.toml", site("other"))
        .file("apps/README", "")
        .file("more/x.bak", site("asked-for"));
    for backup in [
        "a~",
        ".a.swp",
        "#a#",
        "a.bak",
        "a.dpkg-old",
        "a.rpmsave",
        ".#a",
    ] {
        setup = setup.file(&format!("sites/{backup}"), "not TOML");
    }
    assert_eq!(
        sites(setup),
        ["main", "plain", "a1", "a2", "b", "app", "asked-for"]
    );
    let report = Setup::new()
        .config("include = 'sites/*.toml'")
        .run("check")
        .succeeds();
    assert_contains(&report, "include  sites/*.toml (0 files)");
}

#[test]
fn an_error_names_the_file_and_the_line() {
    for (second, place, hint) in [
        ("[[site]]\nnames = 'b'\ncertt = 1", "b.toml:3:", "`cert`?"),
        ("[[site]]\nnames = 'b'\nreply = 'unclosed", "b.toml:3:", "'"),
        (
            "[[site]]\nnames = 'b'\ncert = 'missing.pem'",
            "b.toml:3:",
            "missing.pem",
        ),
        (
            "[[site]]\nnames = 'b'\n[[site.route]]\n\nindex = 'a'",
            "b.toml:5:",
            "`index`",
        ),
        (
            "[[site]]\nnames = '${UNSET_NAME}'",
            "b.toml:2:",
            "UNSET_NAME",
        ),
        (
            "[[site]]\nnames = 'a.test'",
            "b.toml:2:",
            "line 1 of sites/a.toml",
        ),
        ("\nworkers = 2", "b.toml:2:", "only [[site]] tables"),
        ("\n[log]", "b.toml:2:", "only [[site]] tables"),
        ("\ninclude = 'x'", "b.toml:2:", "cannot include others"),
        ("\n[[site.route]]", "b.toml:2:", "with [[site]]"),
        (
            &Key::P256.key_pem(),
            "config.toml:2:",
            "b.toml: this is a PEM file",
        ),
    ] {
        let setup = Setup::new()
            .config("\ninclude = 'sites/*.toml'")
            .file("sites/a.toml", site("a.test"));
        let setup = setup
            .file("sites/b.toml", second)
            .file("sites/c.toml", site("c"));
        setup.run("check").fails(1, &[place, hint]);
    }
    for (pattern, hint) in [
        ("missing.toml", "missing.toml"),
        ("sites", "write \"sites/*.toml\""),
        ("sites/*.toml", "sites/gone.toml"),
        ("sites/**/a", "one * for each level"),
        ("sites/[a", "invalid range"),
        ("", "empty"),
    ] {
        let setup = Setup::new().config(format!("\ninclude = '{pattern}'"));
        let setup = setup.after("mkdir sites && ln -s nowhere sites/gone.toml");
        setup
            .run("check")
            .fails(1, &["config.toml:2: cannot include", hint]);
    }
}

#[test]
fn a_reload_follows_the_files_which_are_never_served_and_whose_certificates_are_renewed() {
    let own = "[[site]]\ncert = 'localhost.pem'\nroot = 'www'";
    let setup = Setup::new().file("etc/main.toml", "include = 'www/*.toml'");
    let setup = setup.cert("etc/localhost.pem", Key::P256, &["localhost", "b.test"]);
    let setup = setup
        .file("etc/www/a.toml", own)
        .file("etc/www/page.txt", "page");
    let server = setup.args(["--config", "etc/main.toml"]).start();
    let get = |name: &str, path| {
        let mut connection = Version::Http2.connect_as(&Tls::new().name(name), server.address);
        connection.fetch(&Message::get(path).host(name))
    };
    assert_eq!(get("b.test", "/page.txt").text(), "page");
    assert_eq!(get("localhost", "/a.toml").status, 404);

    let second = site("b.test") + "cert = 'localhost.pem'\nreply = 'second'";
    server.write("etc/www/b.toml", &second);
    server.reload();
    assert_eq!(get("b.test", "/page.txt").text(), "second");
    assert_eq!(get("localhost", "/b.toml").status, 404);
    server.write("etc/www/b.toml", second + "\nbroken");
    assert!(!server.try_reload());
    server.wait_for_log("etc/www/b.toml:5:");

    let renewed = Key::P384.cert_pem(&["localhost", "b.test"]) + &Key::P384.key_pem();
    server.write("etc/localhost.pem", renewed);
    server.wait_for_log("changed files are loaded");
    assert!(server.connect().was_shown(Key::P384));
    assert_eq!(get("b.test", "/page.txt").text(), "second");
    fs::remove_file(server.path("etc/www/b.toml")).unwrap();
    server.reload();
    assert_eq!(get("b.test", "/page.txt").text(), "page");
}

#[test]
fn the_privileged_reader_opens_included_files_and_believes_only_those_of_root() {
    if !machine::is_root() {
        return machine::skip("it takes root");
    }
    let with_cert = |name: &str| format!("{}cert = 'keys/{name}.pem'", site(name));
    let mut setup =
        Setup::new().config("user = 'nobody'\ninclude = ['sites/*.toml', 'open/*.toml']");
    for name in ["a.test", "b.test", "c.test"] {
        setup = setup.cert(&format!("keys/{name}.pem"), Key::P256, &[name]);
    }
    let setup = setup.file("sites/a.toml", with_cert("a.test"));
    let server = setup
        .after("umask 022 && mkdir -m 777 open && chmod 755 . && chmod 700 sites keys")
        .start();
    let serves = |name| {
        Tls::new()
            .name(name)
            .over(dial(server.address))
            .handshake()
            .is_ok()
    };
    server.write("sites/b.toml", with_cert("b.test"));
    server.reload();
    assert_eq!(
        ["a.test", "b.test", "c.test"].map(serves),
        [true, true, false]
    );

    server.write("open/c.toml", with_cert("c.test"));
    assert!(!server.try_reload());
    server.wait_for_line(&["open/c.toml:3:", "others than root can write"]);
    fs::rename(server.path("open/c.toml"), server.path("sites/c.toml")).unwrap();
    server.reload();
    assert!(serves("c.test"));
}

//! Nothing is served but the visible, regular files beneath the root.

use super::{assert_is, configured, on_each_kernel, site};
use crate::support::http::{Message, Version};
use std::fs;
use std::os::unix::{fs::symlink, net::UnixListener};
use std::process::Command;

#[test]
fn no_spelling_reaches_a_hidden_file_or_one_outside() {
    let names = [
        "secret",
        "www/.env",
        "www/.git/config",
        "www/sub/.well-known/a",
        "www/.well-known/a",
    ];
    for server in on_each_kernel(|| {
        names
            .iter()
            .fold(site(), |setup, name| setup.file(name, name))
    }) {
        let absolute = format!("/{}", server.path("secret").display());
        let (escaped, long) = (
            format!("/{}", absolute.replace('/', "%2f")),
            format!("/{}", "a".repeat(5000)),
        );
        for version in Version::each() {
            let mut connection = version.connect(&server);
            for target in [
                "/../secret",
                "/%2e%2E/secret",
                "/sub/..%2f..%2fsecret",
                "/sub%2f..%2f..%2fsecret",
                "/%252e%252e/secret",
                "/..%5csecret",
                "/%c0%ae%c0%ae/secret",
                "/../www/a.txt",
                "/a.txt%00.png",
                "/.env",
                "/%2eenv",
                "/.git",
                "/.git/config",
                "/sub/.well-known/a",
                "/.well-known/../.env",
                &absolute,
                &escaped,
                &long,
            ] {
                assert_eq!(
                    connection.fetch(&Message::get(target)).status,
                    404,
                    "{target}"
                );
            }
            assert_eq!(
                connection.fetch(&Message::get("/.well-known/a")).text(),
                "www/.well-known/a"
            );
        }
    }
}

#[test]
fn links_are_followed_only_if_they_end_inside() {
    for server in on_each_kernel(|| {
        site()
            .file("www-private/index.html", "secret")
            .file("www/sub/b", "b")
    }) {
        for (name, to) in [
            ("sub/relative", "../a.txt".into()),
            ("absolute", server.path("www/a.txt")),
            ("folder", server.path("www/sub")),
            ("top", server.path("www")),
            ("out", "../www-private/index.html".into()),
            ("out-absolute", server.path("www-private/index.html")),
            ("out-folder", "../www-private".into()),
            ("sub/index.html", "../out".into()),
            ("a.txt.gz", "out".into()),
            ("loop", "loop".into()),
        ] {
            symlink(to, server.path("www").join(name)).unwrap();
        }
        for version in Version::each() {
            let mut connection = version.connect(&server);
            let mut get =
                |target| connection.fetch(&Message::get(target).field("accept-encoding", "gzip"));
            for target in [
                "/a.txt",
                "/sub/relative",
                "/absolute",
                "/folder/relative",
                "/top/a.txt",
            ] {
                assert_eq!(get(target).text(), "0123456789", "{target}");
            }
            assert_eq!(get("/folder/b").text(), "b");
            assert_is(&get("/top"), 301, &[]);
            for target in [
                "/out",
                "/out-absolute",
                "/out-folder",
                "/out-folder/",
                "/sub/",
                "/loop",
            ] {
                assert_eq!(get(target).status, 404, "{target}");
            }
        }
    }
}

#[test]
fn fifos_sockets_and_devices_are_not_found() {
    for server in on_each_kernel(site) {
        assert!(
            Command::new("mkfifo")
                .arg(server.path("www/fifo"))
                .status()
                .unwrap()
                .success()
        );
        let _socket = UnixListener::bind(server.path("www/socket")).unwrap();
        symlink("/dev/zero", server.path("www/device")).unwrap();
        for version in Version::each() {
            for target in ["/fifo", "/fifo/", "/socket", "/device"] {
                assert_is(&version.fetch(&server, &Message::get(target)), 404, &[]);
            }
        }
    }
}

#[test]
fn the_root_may_be_a_link_that_is_swapped() {
    let setup = || {
        configured("root = 'current'")
            .file("1/a", "one")
            .file("2/a", "two")
            .after("ln -s 1 current")
    };
    for server in on_each_kernel(setup) {
        let mut connection = Version::Http2.connect(&server);
        let mut get = || connection.fetch(&Message::get("/a"));
        assert_eq!((get().text(), get().text()), ("one", "one"));
        symlink("2", server.path("next")).unwrap();
        fs::rename(server.path("next"), server.path("current")).unwrap();
        assert_eq!(get().text(), "two");
        fs::remove_file(server.path("current")).unwrap();
        assert_is(&get(), 503, &[]);
    }
}

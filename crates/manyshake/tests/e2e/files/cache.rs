//! Hot small files: one check for many requests, and never an old answer.

use super::{assert_is, configured, gzip, on_each_kernel, site};
use crate::support::http::{Message, Version};
use crate::support::{assert_same, random_bytes, wait_until};
use flate2::Compression;
use std::fs;
use std::os::unix::fs::symlink;

#[test]
fn requests_that_come_together_share_one_read() {
    const LEN: usize = 30_000;
    let contents = random_bytes(1, LEN);
    let setup = || site().file("www/b", &contents).args(["--workers", "1"]);
    for server in on_each_kernel(setup) {
        let bytes_read = || {
            server.proc_line("io", "rchar:")[0]
                .parse::<usize>()
                .unwrap()
        };
        for version in Version::each() {
            let mut connections: Vec<_> = (0..20).map(|_| version.connect(&server)).collect();
            for connection in &mut connections {
                connection.fetch(&Message::get("/b"));
            }
            let before = bytes_read();
            let exchanges: Vec<_> = server.while_frozen(|| {
                let each = connections.iter_mut();
                each.map(|it| it.send(&Message::get("/b"))).collect()
            });
            for mut exchange in exchanges {
                assert_same(&exchange.response().body, &contents);
            }
            let reads = (bytes_read() - before) / LEN;
            assert!((1..10).contains(&reads), "{version:?}: {reads}");
        }
    }
}

#[test]
fn the_next_request_sees_each_write_while_others_keep_the_file_hot() {
    let setup = || site().args(["--workers", "1"]);
    for server in on_each_kernel(setup) {
        for version in Version::each() {
            let (mut own, mut other) = (version.connect(&server), version.connect(&server));
            for number in 0..30 {
                let text = format!("{number:10}");
                let mut under_way = other.send(&Message::get("/a.txt"));
                let file = fs::File::options()
                    .write(true)
                    .open(server.path("www/a.txt"));
                std::io::Write::write_all(&mut file.unwrap(), text.as_bytes()).unwrap();
                assert_eq!(own.fetch(&Message::get("/a.txt")).text(), text);
                under_way.response();
            }
        }
    }
}

#[test]
fn a_hot_file_follows_its_links_its_folders_and_its_compressed_copies() {
    let setup = configured("root = 'current'")
        .file("one/d/a", "one")
        .file("two/d/a", "two")
        .after("ln -s one current");
    let server = setup.start();
    let mut connection = Version::Http2.connect(&server);
    let request = Message::get("/d/a").field("accept-encoding", "gzip");
    let mut get = || connection.fetch(&request);
    let rename = |from, to| fs::rename(server.path(from), server.path(to)).unwrap();
    assert_eq!(get().text(), "one");

    symlink("two", server.path("next")).unwrap();
    rename("next", "current");
    assert_eq!(get().text(), "two");

    let packed = gzip(b"two", Compression::fast());
    fs::write(server.path("two/d/a.gz"), &packed).unwrap();
    assert_eq!(get().body, packed);
    assert_eq!(
        Version::Http2.fetch(&server, &Message::get("/d/a")).text(),
        "two"
    );

    // The very same file, unchanged, is outside the root.
    rename("two/d", "outside");
    symlink("../outside", server.path("two/d")).unwrap();
    assert_is(&get(), 404, &[]);
}

#[test]
fn a_prepared_head_serves_only_requests_for_the_whole_file() {
    let server = site().start();
    let mut connection = Version::Http2.connect(&server);
    let mut get = |method, name: &str, value: &str| {
        connection.fetch(&Message::request(method, "/a.txt").field(name, value))
    };
    let first = get("GET", "x", "").fields;
    let (etag, date) = (
        first.get("etag").unwrap(),
        first.get("last-modified").unwrap(),
    );
    // From then on its head stays the same.
    wait_until("its date is strong", || {
        let request = Message::get("/a.txt").field("range", "bytes=0-1");
        Version::Http2
            .fetch(&server, &request.field("if-range", date))
            .status
            == 206
    });
    assert_is(&get("GET", "x", ""), 200, &[("etag", etag)]);
    assert_is(&get("HEAD", "x", ""), 200, &[("content-length", "10")]);
    assert_is(&get("GET", "If-None-Match", etag), 304, &[]);
    assert_eq!(get("GET", "Range", "bytes=2-3").text(), "23");
    assert_eq!(get("GET", "x", "").text(), "0123456789");
}

//! A client gets what a file holds now, whatever its times say.

use super::{assert_is, gzip, site};
use crate::support::http::{Message, Version};
use crate::support::{Server, wait_until};
use flate2::Compression;
use std::fs::{self, File};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Seconds and nanoseconds that builds give to all of their files.
const FIXED: [(u64, u32); 2] = [(1, 0), (784_111_777, 123_456_789)];

fn at((seconds, nanoseconds): (u64, u32)) -> SystemTime {
    UNIX_EPOCH + Duration::new(seconds, nanoseconds)
}

fn build(server: &Server, name: &str, contents: impl AsRef<[u8]>, time: SystemTime) {
    let path = server.path("www").join(name);
    fs::write(&path, contents).unwrap();
    File::open(path).unwrap().set_modified(time).unwrap();
}

fn get(server: &Server, name: &str, value: &str) -> Message {
    Version::Http1.fetch(server, &Message::get("/a.txt").field(name, value))
}

/// `text` in each coding, with its extension. The last two are single stored blocks.
fn packed(text: &[u8; 3]) -> [(&'static str, &'static str, Vec<u8>); 3] {
    let zstd = [0x28, 0xb5, 0x2f, 0xfd, 0x20, 3, 0x19, 0, 0];
    [
        ("gzip", "a.txt.gz", gzip(text, Compression::fast())),
        ("zstd", "a.txt.zst", [&zstd[..], text].concat()),
        (
            "br",
            "a.txt.br",
            [&[0x0b, 1, 0x80][..], text, &[3]].concat(),
        ),
    ]
}

#[test]
fn validators_hold_until_the_file_changes() {
    let server = site().start();
    for version in Version::each() {
        build(&server, "a.txt", "0123456789", at(FIXED[0]));
        let mut connection = version.connect(&server);
        let mut get = |name: &str, value: &str| {
            let request = Message::get("/a.txt").field("range", "bytes=0-1");
            connection.fetch(&request.field(name, value))
        };
        // A date is good only once its second is over.
        let mut date = String::new();
        wait_until("the date gives a range", || {
            date = get("x", "").fields.get("last-modified").unwrap().into();
            get("if-range", &date).status == 206
        });
        let etag = &get("x", "").fields.get("etag").unwrap().to_owned();
        let fields = [("etag", &**etag), ("vary", "Accept-Encoding")];
        assert_is(&get("if-none-match", etag), 304, &fields);
        assert_is(&get("if-modified-since", &date), 304, &[]);
        assert_is(&get("if-match", etag), 206, &[]);
        assert_is(&get("if-range", etag), 206, &[]);

        build(&server, "a.txt", "9876543210", at(FIXED[0]));
        assert_eq!(get("if-none-match", etag).text(), "98");
        assert_eq!(get("if-modified-since", &date).text(), "98");
        assert_is(&get("if-match", etag), 412, &[]);
        assert_eq!(get("if-range", etag).text(), "9876543210");
        assert_eq!(get("if-range", &date).text(), "9876543210");
    }
}

#[test]
fn a_fixed_time_hides_no_change_of_any_size() {
    let server = site().start();
    let head = |name: &str, value: &str| {
        let request = Message::request("HEAD", "/a.txt").field(name, value);
        Version::Http1.fetch(&server, &request)
    };
    for (size, time) in [
        (3, FIXED[1]),
        (300_000, FIXED[1]),
        (17 << 20, FIXED[0]),
        (17 << 20, FIXED[1]),
    ] {
        let mut contents = vec![0; size];
        build(&server, "a.txt", &contents, at(time));
        let old = head("x", "").fields;
        contents[size - 1] = 1;
        build(&server, "a.txt", &contents, at(time));
        for (name, of) in [
            ("if-none-match", "etag"),
            ("if-modified-since", "last-modified"),
        ] {
            assert_eq!(
                head(name, old.get(of).unwrap()).status,
                200,
                "{size} {name}"
            );
        }
    }
}

#[test]
fn servers_agree_on_the_tag_of_a_copy() {
    let servers = [site().start(), site().start()];
    for time in FIXED {
        let [first, second] = servers.each_ref().map(|server| {
            build(server, "a.txt", "same", at(time));
            get(server, "x", "").fields.get("etag").unwrap().to_owned()
        });
        assert_eq!(first, second);
    }
}

#[test]
fn a_twin_is_passed_over_when_its_original_is_replaced_by_one_with_an_old_time() {
    let server = site().start();
    let (coding, name, bytes) = &packed(b"old")[0];
    let written = SystemTime::now();
    build(&server, "a.txt", "old", at(FIXED[0]));
    build(&server, name, bytes, written);
    let fetch = || get(&server, "accept-encoding", coding).body;
    assert_eq!(&fetch(), bytes);
    let later = SystemTime::now() + Duration::from_millis(2100);
    wait_until("it is another build", || SystemTime::now() > later);
    for (text, wanted) in [("old", &bytes[..]), ("new", b"new")] {
        build(&server, "a.txt", text, at(FIXED[0]));
        assert_eq!(fetch(), wanted);
    }
}

#[test]
fn a_twin_of_an_older_version_is_passed_over() {
    let (server, now) = (site().start(), SystemTime::now());
    let before = |seconds| now - Duration::from_secs(seconds);
    for (twin_time, plain_time, text, is_used) in [
        (before(365 * 86_400), now, b"old", false),
        (before(30), now, b"old", false),
        (at(FIXED[0]), at(FIXED[0]), b"old", false),
        (at(FIXED[0]), at(FIXED[0]), b"new", true),
        (before(30), now, b"new", true),
        (before(1), now, b"new", true),
        (now, before(86_400), b"new", true),
    ] {
        for (coding, name, bytes) in packed(text) {
            build(&server, name, &bytes, twin_time);
            build(&server, "a.txt", "new", plain_time);
            let got = get(&server, "accept-encoding", coding);
            let wanted = match is_used {
                true => (Some(coding), &bytes[..]),
                false => (None, &b"new"[..]),
            };
            let got = (got.fields.get("content-encoding"), &got.body[..]);
            assert_eq!(got, wanted, "{name} at {twin_time:?}");
        }
    }
}

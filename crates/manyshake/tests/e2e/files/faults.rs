//! Damaged files, a disk that hangs, and too few descriptors.

use super::{assert_is, gzip, site, start_without};
use crate::support::http::{Cut, Message, Version};
use crate::support::{Server, Setup, assert_contains, machine, random_bytes, wait_until};
use flate2::Compression;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};

/// Adds `www/large`, which is sparse and far more than any buffers hold.
fn grow(server: &Server) -> File {
    let file = File::create(server.path("www/large")).unwrap();
    file.set_len(1 << 32).unwrap();
    file
}

/// A server that never finishes reading `/hang`.
fn with_hanging_disk(setup: Setup) -> Server {
    let setup = setup
        .file("www/hang", "HANG")
        .file("hang.c", include_str!("hang.c"));
    let setup =
        setup.after("cc -shared -fPIC -o hang.so hang.c -ldl && export LD_PRELOAD=$PWD/hang.so");
    // As if the file were not cached.
    start_without(setup, &[libc::SYS_preadv2], libc::EAGAIN)
}

#[test]
fn a_file_that_shrinks_never_looks_whole() {
    let server = site().start();
    for version in Version::each() {
        let (file, mut connection) = (grow(&server), version.connect(&server));
        let mut exchange = connection.send(&Message::get("/large"));
        assert_is(&exchange.head(), 200, &[("content-length", "4294967296")]);
        file.set_len(1000).unwrap();
        assert_eq!(exchange.body().err(), Some(Cut));
    }
    assert_contains(
        &server.log(),
        "cannot serve /large from the files in www: the file shrank",
    );
}

#[test]
fn a_file_that_is_overwritten_never_looks_whole_but_may_grow_or_be_replaced() {
    type Change<'a> = &'a dyn Fn(&File);
    let server = site().start();
    let path = server.path("www/large");
    // With a digest, and without. Either is more than the buffers of a client that waits.
    for size in [16 << 20, 17 << 20] {
        let write_at = |file: &File, at| file.write_all_at(b"new", at).unwrap();
        let changes: [(Change<'_>, bool); 4] = [
            (&|file| write_at(file, 9000), false),
            (&|file| [0, size].map(|at| write_at(file, at))[0], false),
            (&|file| write_at(file, size), true),
            (&|_| fs::remove_file(&path).unwrap(), true),
        ];
        for (number, (change, is_whole)) in changes.into_iter().enumerate() {
            let file = File::create(&path).unwrap();
            file.set_len(size).unwrap();
            let mut connection = Version::Http2.connect(&server);
            let mut exchange = connection.send(&Message::get("/large"));
            assert_is(&exchange.head(), 200, &[]);
            change(&file);
            assert_eq!(exchange.body().is_ok(), is_whole, "{size} {number}");
        }
    }
    assert_contains(&server.log(), "was overwritten");
}

#[test]
fn a_damaged_gz_never_looks_whole() {
    let server = site().start();
    let good = gzip(&random_bytes(3, 300_000), Compression::none());
    let mut flipped = good.clone();
    flipped[200_000] ^= 1;
    for version in Version::each() {
        for damaged in [
            &flipped[..],
            &good[..good.len() - 1],
            &good[..good.len() - 8],
            &good[..200_000],
        ] {
            fs::write(server.path("www/b.gz"), damaged).unwrap();
            let mut connection = version.connect(&server);
            let mut exchange = connection.send(&Message::get("/b"));
            assert_eq!(
                exchange.try_head().and_then(|_| exchange.body()).err(),
                Some(Cut)
            );
        }
        for damaged in [&b""[..], b"this is not gzip", &good[..1000]] {
            fs::write(server.path("www/b.gz"), damaged).unwrap();
            assert_is(&version.fetch(&server, &Message::get("/b")), 500, &[]);
        }
    }
    assert_contains(&server.log(), "cannot unpack");
}

#[test]
fn a_disk_that_hangs_holds_up_neither_the_worker_nor_its_exit() {
    let server = with_hanging_disk(site());
    let mut connection = Version::Http2.connect(&server);
    let _stuck = connection.send(&Message::get("/hang"));
    wait_until("the read hangs", || server.path("hanging").exists());
    assert_is(&connection.fetch(&Message::get("/a.txt")), 200, &[]);
    assert_is(
        &Version::Http1.fetch(&server, &Message::get("/a.txt")),
        200,
        &[],
    );
    server.signal("INT");
    server.wait().succeeds();
}

#[test]
fn a_disk_that_hangs_gives_503_in_the_end() {
    let server = with_hanging_disk(site().config("timeouts.first_byte = '100ms'"));
    for version in Version::each() {
        assert_is(&version.fetch(&server, &Message::get("/hang")), 503, &[]);
    }
    assert_contains(&server.log(), "the disk does not answer");
}

#[test]
fn running_out_of_descriptors_gives_503_and_passes() {
    let server = site().after("ulimit -n 48").start();
    grow(&server);
    let mut connection = Version::Http2.connect(&server);
    let mut held = Vec::new();
    let refusal = loop {
        let mut exchange = connection.send(&Message::get("/large"));
        match exchange.head() {
            head if head.status == 200 && held.len() < 48 => held.push(exchange),
            head => break head,
        }
    };
    assert_is(&refusal, 503, &[]);
    drop(held);
    wait_until("files are served again", || {
        connection.fetch(&Message::get("/a.txt")).status == 200
    });
}

#[test]
fn a_file_that_may_not_be_read_gives_403() {
    let setup = site().file("www/private", "").file("www/a.txt.gz", "");
    for (name, mode) in [
        ("", 0o755),
        ("www", 0o755),
        ("www/a.txt", 0o644),
        ("www/private", 0),
        ("www/a.txt.gz", 0),
    ] {
        fs::set_permissions(setup.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let server = setup
        .config(if machine::is_root() {
            "user = 'nobody'"
        } else {
            ""
        })
        .start();
    let get = |target| {
        Version::Http1.fetch(
            &server,
            &Message::get(target).field("accept-encoding", "gzip"),
        )
    };
    assert_is(&get("/private"), 403, &[]);
    assert_eq!(get("/a.txt").text(), "0123456789");
}

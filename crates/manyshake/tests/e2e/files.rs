//! Serving files: names, routes, validators, ranges and codings.

mod cache;
mod confinement;
mod faults;
mod freshness;
mod secrets;

use crate::support::http::{Message, Version};
use crate::support::{Key, Server, Setup, assert_contains, assert_same, random_bytes};
use flate2::{Compression, write::GzEncoder};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use std::fs;
use std::io::Write;

/// Serves `www`, which has `a.txt`.
fn site() -> Setup {
    let setup = Setup::new().key(Key::P256).file("www/a.txt", "0123456789");
    setup.args(["--cert", "localhost.pem", "--root", "www"])
}

/// `rest` continues a `[[site]]`.
fn configured(rest: &str) -> Setup {
    Setup::new()
        .key(Key::P256)
        .config(format!("[[site]]\ncert = 'localhost.pem'\n{rest}"))
}

/// Starts a server for which the system `calls` fail with `errno`.
pub fn start_without(setup: Setup, calls: &[i64], errno: i32) -> Server {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (refuse, arch) = (
        SeccompAction::Errno(errno as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, arch);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    // A filter stays with its thread, and with the processes that the thread starts.
    let start = move || {
        seccompiler::apply_filter(&filter).unwrap();
        setup.start()
    };
    std::thread::spawn(start).join().unwrap()
}

/// On this kernel, on an old one, and in a strict container.
fn on_each_kernel(setup: impl Fn() -> Setup) -> impl Iterator<Item = Server> {
    [None, Some(libc::ENOSYS), Some(libc::EPERM)]
        .into_iter()
        .map(move |errno| match errno {
            None => setup().start(),
            Some(errno) => start_without(setup(), &[libc::SYS_openat2, libc::SYS_preadv2], errno),
        })
}

fn gzip(bytes: &[u8], level: Compression) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), level);
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_is(response: &Message, status: u16, fields: &[(&str, &str)]) {
    assert_eq!(response.status, status, "{response:?}");
    for (name, value) in fields {
        assert_eq!(response.fields.get(name), Some(*value), "{response:?}");
    }
}

#[test]
fn files_of_every_size_arrive_whole() {
    let sizes = [0, 1, 112 << 10, 128 << 10, (128 << 10) + 1, 1_000_000];
    let add = |setup: Setup, size| setup.file(&format!("www/{size}"), random_bytes(1, size));
    for server in on_each_kernel(|| sizes.into_iter().fold(site(), add)) {
        for version in Version::each() {
            let mut connection = version.connect(&server);
            for size in sizes {
                let response = connection.fetch(&Message::get(&format!("/{size}?query")));
                assert_is(&response, 200, &[("content-length", &size.to_string())]);
                assert_same(&response.body, &random_bytes(1, size));
            }
            let part = connection.fetch(&Message::get("/1000000").field("range", "bytes=7-500000"));
            assert_same(&part.body, &random_bytes(1, 500_001)[7..]);
        }
    }
}

#[test]
fn only_get_and_head_are_allowed() {
    let server = site().start();
    for version in Version::each() {
        let mut connection = version.connect(&server);
        let head =
            connection.fetch(&Message::request("HEAD", "/a.txt").field("range", "bytes=1-2"));
        assert_is(
            &head,
            200,
            &[
                ("content-length", "10"),
                ("content-type", "text/plain; charset=utf-8"),
            ],
        );
        assert_eq!(head.text(), "");
        assert_is(
            &connection.fetch(&Message::request("DELETE", "/a.txt")),
            405,
            &[("allow", "GET, HEAD")],
        );
        assert_eq!(
            connection.fetch(&Message::get("/a.txt")).text(),
            "0123456789"
        );
    }
}

#[test]
fn a_folder_has_its_index_and_no_listing() {
    let setup = site()
        .file("www/index.html", "top")
        .file("www/a b/index.html", "inner");
    let server = setup.file("www/odd/index.html/x", "").start();
    for version in Version::each() {
        let get = |target| version.fetch(&server, &Message::get(target));
        assert_is(
            &get("/"),
            200,
            &[("content-type", "text/html; charset=utf-8")],
        );
        assert_eq!((get("/").text(), get("/a%20b/").text()), ("top", "inner"));
        assert_is(&get("/a%20b?x=1"), 301, &[("location", "/a%20b/?x=1")]);
        assert_is(&get("//odd"), 301, &[("location", "/odd/")]);
        for target in ["/odd/", "/odd/index.html/", "/a.txt/", "/missing"] {
            assert_is(&get(target), 404, &[]);
        }
    }
}

#[test]
fn a_route_strips_its_prefix_only_for_a_root_of_its_own() {
    let setup = configured(
        "root = 'www'\nindex = ['first.html', 'second.html']\n\
         [[site.route]]\npath = '/assets/'\nroot = 'public'\n\
         [[site.route]]\npath = '/é'\nroot = 'public'\nindex = 'a.css'\n\
         [[site.route]]\npath = '/docs/'\nindex = 'own.html'\nresponse_headers.set.x-route = 'docs'",
    );
    let names = [
        "www/first.html",
        "www/second.html",
        "www/docs/own.html",
        "public/a.css",
        "public/second.html",
    ];
    let server = names
        .iter()
        .fold(setup, |setup, name| setup.file(name, name))
        .start();
    for version in Version::each() {
        let get = |target| version.fetch(&server, &Message::get(target));
        for (target, name) in [
            ("/", "www/first.html"),
            ("/assets/a.css", "public/a.css"),
            ("/assets/", "public/second.html"),
            ("//%61ssets//a.css", "public/a.css"),
            ("/%C3%A9/", "public/a.css"),
            ("/docs/", "www/docs/own.html"),
        ] {
            assert_eq!(get(target).text(), name);
        }
        assert_is(&get("/%C3%A9"), 301, &[("location", "/%C3%A9/")]);
        assert_is(&get("/docs/"), 200, &[("x-route", "docs")]);
    }
}

#[test]
fn bad_settings_fail_at_the_start() {
    Setup::new()
        .args(["--root", "gone"])
        .run("serve")
        .fails(1, &["folder gone", "No such file"]);
    for (rest, part) in [
        ("root = 'ca.pem'", "Not a directory"),
        (
            "[[site.route]]\nroot = 'gone'",
            "config.toml:4: cannot serve files",
        ),
        ("root = ''", "`root` is empty"),
        ("root = '.'\nindex = '../a'", "no slash"),
        ("[[site.route]]\nindex = 'a'", "no `root`"),
    ] {
        configured(rest).run("check").fails(1, &[part]);
    }
    assert_contains(&site().run("check").succeeds(), "the files in www");
}

#[test]
fn a_key_under_a_root_is_warned_of() {
    for (path, is_served) in [
        ("www/a/k.pem", true),
        ("www/.a/k.pem", false),
        ("k.pem", false),
    ] {
        let setup = Setup::new()
            .file("www/index.html", "")
            .cert(path, Key::P256, &["localhost"]);
        let outcome = setup.args(["--root", "www", "--cert", path]).run("check");
        assert_eq!(
            outcome.stderr.contains("lies in a folder that is served"),
            is_served,
            "{path}"
        );
        outcome.succeeds();
    }
}

#[test]
fn everyday_files_have_their_registered_types() {
    let types = [
        ("m4a", "audio/mp4"),
        ("M4V", "video/mp4"),
        ("mkv", "video/matroska"),
        ("m4s", "video/iso.segment"),
        ("ico", "image/vnd.microsoft.icon"),
        ("xml", "application/xml"),
        ("yaml", "application/yaml"),
        ("vcf", "text/vcard; charset=utf-8"),
        ("deb", "application/vnd.debian.binary-package"),
        ("stl", "model/stl"),
        ("png", "image/png"),
    ];
    let add = |setup: Setup, (end, _): &(&str, &str)| setup.file(&format!("www/a.{end}"), "");
    let server = types.iter().fold(site(), add).start();
    let mut connection = Version::Http2.connect(&server);
    for (end, name) in types {
        let response = connection.fetch(&Message::get(&format!("/a.{end}")));
        assert_is(&response, 200, &[("content-type", name)]);
    }
}

#[test]
fn one_range_is_served_and_several_are_ignored() {
    let server = site().start();
    for version in Version::each() {
        for (range, status, content_range, text) in [
            ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
            ("bytes=-2", 206, Some("bytes 8-9/10"), "89"),
            (
                "bytes=10-",
                416,
                Some("bytes */10"),
                "416 Range Not Satisfiable\n",
            ),
            ("bytes=0-,0-,0-", 200, None, "0123456789"),
        ] {
            let got = version.fetch(&server, &Message::get("/a.txt").field("range", range));
            assert_eq!(
                (got.status, got.fields.get("content-range"), got.text()),
                (status, content_range, text)
            );
        }
    }
}

#[test]
fn a_compressed_twin_is_chosen_by_weight() {
    let add = |setup: Setup, end| setup.file(&format!("www/a.txt.{end}"), end);
    let server = ["br", "zst", "gz"].into_iter().fold(site(), add).start();
    let get = |version: Version, target, accepted| {
        version.fetch(
            &server,
            &Message::get(target).field("accept-encoding", accepted),
        )
    };
    for version in Version::each() {
        let mut etags = std::collections::HashSet::new();
        for (accepted, coding, text) in [
            ("gzip, zstd, br", Some("br"), "br"),
            ("gzip;q=0.5, zstd", Some("zstd"), "zst"),
            ("gzip, br;q=0.9", Some("gzip"), "gz"),
            ("deflate, gzip;q=0", None, "0123456789"),
        ] {
            let got = get(version, "/a.txt", accepted);
            assert_is(
                &got,
                200,
                &[
                    ("vary", "Accept-Encoding"),
                    ("content-type", "text/plain; charset=utf-8"),
                ],
            );
            assert_eq!(
                (got.fields.get("content-encoding"), got.text()),
                (coding, text)
            );
            assert!(etags.insert(got.fields.get("etag").unwrap().to_owned()));
        }
        assert_eq!(
            get(version, "/a.txt.gz", "gzip")
                .fields
                .get("content-encoding"),
            None
        );
    }
    fs::remove_file(server.path("www/a.txt.br")).unwrap();
    assert_eq!(get(Version::Http1, "/a.txt", "br, gzip").text(), "gz");
}

#[test]
fn a_lone_gz_is_unpacked_for_a_client_that_cannot_take_it() {
    // It has two members, and ends just where a piece does in either version.
    let plain = random_bytes(2, 896 << 10);
    let packed = [&plain[..1000], &plain[1000..]]
        .map(|member| gzip(member, Compression::fast()))
        .concat();
    let server = site().file("www/index.html.gz", &packed).start();
    for version in Version::each() {
        let as_it_is = version.fetch(&server, &Message::get("/").field("accept-encoding", "gzip"));
        assert_same(&as_it_is.body, &packed);
        let etag = as_it_is.fields.get("etag").unwrap();
        let got = version.fetch(
            &server,
            &Message::get("/")
                .field("if-none-match", etag)
                .field("range", "bytes=0-1"),
        );
        assert_is(
            &got,
            200,
            &[
                ("content-type", "text/html; charset=utf-8"),
                ("accept-ranges", "none"),
            ],
        );
        assert_eq!(got.fields.get("content-encoding"), None);
        assert_same(&got.body, &plain);
    }
}

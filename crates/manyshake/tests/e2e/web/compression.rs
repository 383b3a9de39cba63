//! `compress`.

use super::{Proxy, each_pair};
use crate::support::http::{Cut, Exchange, Message, Protocol, Version};
use crate::support::*;
use std::io::{BufReader, Read, Write};

const ON: &str = "compress = true";
const CODINGS: [&str; 3] = ["gzip", "br", "zstd"];

/// Text in which no line repeats.
fn text(len: usize) -> Vec<u8> {
    let lines = (0..).flat_map(|number| format!("<li>item {number}</li>\n").into_bytes());
    lines.take(len).collect()
}

fn html(len: usize) -> Message {
    Message::ok(text(len)).field("content-type", "text/html")
}

fn accepting(codings: &str) -> Message {
    Message::get("/").field("accept-encoding", codings)
}

/// All that can be decoded of `bytes`, and whether they are a whole stream.
fn decode_so_far(coding: &str, bytes: &[u8]) -> (Vec<u8>, bool) {
    // A decoder that finds no more input keeps what it has had no room for.
    const ROOM: usize = 1 << 20;
    let mut plain = Vec::new();
    if coding == "br" {
        let mut decoder = brotli::DecompressorWriter::new(&mut plain, ROOM);
        decoder.write_all(bytes).unwrap();
        let is_whole = decoder.close().is_ok();
        drop(decoder);
        return (plain, is_whole);
    }
    let decoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(flate2::read::GzDecoder::new(bytes)),
        _ => Box::new(zstd::Decoder::new(bytes).unwrap()),
    };
    let result = BufReader::with_capacity(ROOM, decoder)
        .bytes()
        .try_for_each(|byte| byte.map(|byte| plain.push(byte)));
    (plain, result.is_ok())
}

#[track_caller]
fn assert_encoded(response: &Message, coding: &str, plain: &[u8]) {
    assert_eq!(response.fields.get("content-encoding"), Some(coding));
    let (decoded, is_whole) = decode_so_far(coding, &response.body);
    assert_same(&decoded, plain);
    assert!(is_whole);
}

/// Reads into `bytes` until they decode to `wanted`.
#[track_caller]
fn receive(front: &mut Exchange, coding: &str, bytes: &mut Vec<u8>, wanted: &[u8]) {
    while decode_so_far(coding, bytes).0.len() < wanted.len() {
        bytes.extend(front.piece().unwrap().unwrap());
    }
    assert_same(&decode_so_far(coding, bytes).0, wanted);
}

#[test]
fn bodies_of_every_size_arrive_whole_in_every_coding() {
    let noise = random_bytes(1, 100_000);
    for site in [ON, "compress = true\nbuffer = true"] {
        each_pair("", site, |version, proxy| {
            for coding in CODINGS {
                for body in [text(256), text(32 << 10), text(300_000), noise.clone()] {
                    let sent = html(0).body(&body);
                    let (_, got) = proxy.pass(version, &accepting(coding), &sent);
                    assert_encoded(&got, coding, &body);
                    assert_eq!(got.fields.get("vary"), Some("Accept-Encoding"));
                    assert!(body == noise || got.body.len() < body.len() / 2);
                }
            }
        });
    }
}

#[test]
fn weights_choose_the_coding_and_then_the_configured_order() {
    let own = "compress = { encodings = ['gzip', 'br'], types = 'image/*', min_bytes = 10, level.gzip = 9 }";
    let (usual, own) = (
        Proxy::with(Protocol::Http, "", ON),
        Proxy::with(Protocol::Http, "", own),
    );
    let image = Message::ok(text(10)).field("content-type", "image/png");
    for (proxy, accepted, sent, expected) in [
        (&usual, "gzip, deflate, br, zstd", &html(999), Some("zstd")),
        (&usual, "gzip, br", &html(999), Some("br")),
        (&usual, "gzip, br;q=0.9, zstd;q=0", &html(999), Some("gzip")),
        (&usual, "*", &html(999), Some("zstd")),
        (&usual, "gzip;q=0.5, identity", &html(999), None),
        (&usual, "deflate", &html(999), None),
        (&usual, "gzip", &html(255), None),
        (&own, "zstd, br, gzip", &image, Some("gzip")),
        (&own, "zstd", &image, None),
    ] {
        let (_, got) = proxy.pass(Version::Http1, &accepting(accepted), sent);
        assert_eq!(got.fields.get("vary"), Some("Accept-Encoding"));
        match expected {
            Some(coding) => assert_encoded(&got, coding, &sent.body),
            None => assert_same(&got.body, &sent.body),
        }
    }
    let (_, got) = own.pass(Version::Http1, &accepting("gzip"), &html(999));
    assert_same(&got.body, &text(999));
}

#[test]
fn what_must_keep_its_bytes_does() {
    let typed = |media_type| Message::ok(text(999)).field("content-type", media_type);
    let part = Message {
        status: 206,
        ..html(999)
    };
    each_pair("", ON, |version, proxy| {
        for sent in [
            Message::ok(text(999)),
            typed("image/png"),
            typed("application/grpc+json"),
            typed("text/event-stream"),
            html(999).field("content-encoding", "br"),
            html(999).field("cache-control", "public, No-Transform"),
            html(999).field("content-digest", "sha-256=:AA==:"),
            html(999).field("trailer", "Repr-Digest"),
            part.clone().field("content-range", "bytes 0-998/2000"),
        ] {
            let sent = sent.field("etag", "\"a\"");
            let (_, got) = proxy.pass(version, &accepting("gzip"), &sent);
            assert_same(&got.body, &sent.body);
            for name in ["etag", "content-encoding"] {
                assert_eq!(got.fields.get(name), sent.fields.get(name));
            }
            assert_eq!(got.fields.get("vary").is_some(), sent.status == 206);
        }
        let request = accepting("gzip").field("cache-control", "no-transform");
        assert_same(
            &proxy.pass(version, &request, &html(999)).1.body,
            &text(999),
        );
        let empty = Message::response(204).field("content-type", "text/html");
        let (_, got) = proxy.pass(version, &accepting("gzip"), &empty);
        assert_eq!(got.fields.get("content-encoding"), None);
    });
}

#[test]
fn a_backends_vary_and_trailers_are_kept() {
    each_pair("", ON, |version, proxy| {
        let sent = html(999).field("vary", "Cookie").field("trailer", "sum");
        let sent = sent.trailer("sum", "1").trailer("content-digest", "stale");
        let (_, got) = proxy.pass(version, &accepting("br").field("te", "trailers"), &sent);
        assert_encoded(&got, "br", &sent.body);
        assert_eq!(got.fields.get("vary"), Some("Cookie, Accept-Encoding"));
        assert_eq!(got.trailers.get("sum"), Some("1"));
        assert_eq!(got.trailers.get("content-digest"), None);
    });
}

#[test]
fn files_get_a_length_a_weak_tag_that_revalidates_and_plain_ranges() {
    let site = "root = 'www'\ncompress = true\n[[site.route]]\npath = '/off/'\nroot = 'www'\ncompress = false";
    let setup = Setup::site("", site).file("www/index.html", text(5000));
    let server = setup.file("www/long.css", text(700_000)).start();
    for version in Version::each() {
        let mut client = version.connect(&server);
        let plain = client.fetch(&Message::get("/"));
        let strong = plain.fields.get("etag").unwrap();
        let got = client.fetch(&accepting("gzip"));
        assert_encoded(&got, "gzip", &text(5000));
        let (weak, len) = (format!("W/{strong}"), got.body.len().to_string());
        assert_eq!(got.fields.get("content-length"), Some(&*len));
        let head = client.fetch(&Message {
            method: "HEAD".into(),
            ..accepting("gzip")
        });
        assert_eq!(head.fields.get("content-length"), None);
        for response in [&got, &head] {
            let field = |name| response.fields.get(name);
            assert_eq!(
                (field("etag"), field("accept-ranges")),
                (Some(&*weak), None)
            );
            assert_eq!(field("content-encoding"), Some("gzip"));
            assert_eq!(field("vary"), Some("Accept-Encoding"));
        }
        for tag in [strong, &weak] {
            let same = client.fetch(&accepting("gzip").field("if-none-match", tag));
            assert_eq!((same.status, same.fields.get("etag")), (304, Some(tag)));
        }
        let range = accepting("gzip").field("range", "bytes=0-999");
        let part = client.fetch(&range);
        assert_eq!((part.status, &part.body), (206, &text(1000)));
        let resumed = client.fetch(&range.field("if-range", &weak));
        assert_encoded(&resumed, "gzip", &text(5000));

        let at = |target: &str| Message {
            target: target.into(),
            ..accepting("zstd")
        };
        assert_encoded(&client.fetch(&at("/long.css")), "zstd", &text(700_000));
        assert_same(&client.fetch(&at("/off/")).body, &text(5000));
    }
}

#[test]
fn a_backend_sees_the_weak_tag_and_its_304_varies() {
    each_pair("", ON, |version, proxy| {
        let request = accepting("gzip").field("if-none-match", "W/\"a\"");
        let same = Message::response(304).field("etag", "\"a\"");
        let (seen, got) = proxy.pass(version, &request, &same);
        assert_eq!(seen.fields.get("if-none-match"), Some("W/\"a\""));
        let field = |name| got.fields.get(name);
        assert_eq!(
            (field("etag"), field("content-encoding")),
            (Some("W/\"a\""), None)
        );
        assert_eq!(field("vary"), Some("Accept-Encoding"));
    });
}

#[test]
fn events_are_not_held_back_and_a_cut_is_not_hidden() {
    each_pair(
        "",
        "compress.types = 'text/event-stream'",
        |version, proxy| {
            for (coding, is_cut) in CODINGS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
                let (mut front, mut back) = proxy.ask(version, &accepting(coding));
                back.start_response(
                    &Message::response(200).field("content-type", "text/event-stream"),
                );
                assert_eq!(front.head().fields.get("content-encoding"), Some(coding));
                let (mut sent, mut got) = (Vec::new(), Vec::new());
                for len in [1, 20, 40_000, 1] {
                    back.send(text(len));
                    sent.extend(text(len));
                    receive(&mut front, coding, &mut got, &sent);
                }
                if is_cut {
                    drop(back);
                    while let Ok(piece) = front.piece() {
                        got.extend(piece.expect("it ended as if whole"));
                    }
                } else {
                    back.finish();
                    got.extend(front.body().unwrap());
                }
                assert_eq!(decode_so_far(coding, &got), (sent, !is_cut));
            }
        },
    );
}

#[test]
fn a_small_body_gets_a_length_though_its_head_came_first() {
    let proxy = Proxy::with(Protocol::Http, "", ON);
    for version in Version::each() {
        let (mut front, mut back) = proxy.ask(version, &accepting("gzip"));
        back.start_response(&html(0).field("content-length", "999"));
        // The only worker has read that head by the time that it has passed on a later response.
        proxy.pass(version, &Message::get("/"), &Message::ok(""));
        back.send(text(999));
        back.finish();
        let got = front.response();
        assert_encoded(&got, "gzip", &text(999));
        let len = got.body.len().to_string();
        assert_eq!(got.fields.get("content-length"), Some(&*len));
    }
}

#[test]
fn a_body_with_a_length_is_not_held_back_when_its_backend_pauses() {
    let whole = text(400_000);
    each_pair("", ON, |version, proxy| {
        for pauses in [&[1, 2][..], &[150_000], &[whole.len() - 1]] {
            let (mut front, mut back) = proxy.ask(version, &accepting("gzip"));
            back.start_response(&html(0).field("content-length", whole.len().to_string()));
            let (mut sent, mut got) = (0, Vec::new());
            for &pause in pauses {
                back.send(&whole[sent..pause]);
                if sent == 0 {
                    front.head();
                }
                receive(&mut front, "gzip", &mut got, &whole[..pause]);
                sent = pause;
            }
            back.send(&whole[sent..]);
            back.finish();
            got.extend(front.body().unwrap());
            assert!(decode_so_far("gzip", &got) == (whole.clone(), true));
        }
    });
}

#[test]
fn a_body_that_falls_short_of_its_length_fails() {
    each_pair("", ON, |version, proxy| {
        let (mut front, mut back) = proxy.ask(version, &accepting("gzip"));
        back.start_response(&html(0).field("content-length", "1000"));
        back.send(text(999));
        front.head();
        drop(back);
        assert_eq!(front.body(), Err(Cut));
    });
}

#[test]
fn encoders_count_against_the_memory_limit_and_the_rest_go_plain() {
    let proxy = Proxy::with(Protocol::Http, "limits.memory = '64MiB'", ON);
    let before = proxy.server.metric("memory_bytes");
    let mut client = Version::Http2.connect(&proxy.server);
    let mut open = || {
        let (mut front, mut back) = (client.send(&accepting("zstd")), proxy.backend.accept());
        back.start_response(&html(0));
        (
            front.head().fields.get("content-encoding").is_some(),
            front,
            back,
        )
    };
    let streams = Vec::from_iter((0..20).map(|_| open()));
    let encoded = streams.iter().filter(|stream| stream.0).count() as u64;
    assert!((8..=16).contains(&encoded), "{encoded}");
    assert!(proxy.server.metric("memory_bytes") >= before + (encoded << 20));
    for (is_encoded, mut front, mut back) in streams {
        back.send(text(999));
        back.finish();
        assert_eq!(front.body().unwrap() != text(999), is_encoded);
    }
    wait_until("the spare encoders are freed", || {
        proxy.server.metric("memory_bytes") < before + (4 << 20)
    });
    assert!(open().0);
}

#[test]
fn bad_settings_name_their_cause() {
    for (site, cause) in [
        ("compress = 'gzip'", "true, false, or a table"),
        (
            "compress.encodings = 'deflate'",
            "unknown encoding `deflate`",
        ),
        ("compress.encodings = []", "empty list"),
        ("compress.types = 'html'", "give a media type"),
        ("compress.level.br = 11", "from 1 to 6"),
        (
            "compress = true\nto = '127.0.0.1:1'",
            "`compress` is for HTTP",
        ),
    ] {
        Setup::site("", site).run("check").fails(1, &[cause]);
    }
}

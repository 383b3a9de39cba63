//! The corners of HPACK (RFC 7541). `h2_against_crate` checks its ordinary use.

use crate::app::App;
use crate::frames::*;
use crate::support::{WIDE, fields, run};
use h2::Reason;
use manyshake_http::h2::Connection;
use manyshake_http::{Client, Handler, Method, Request, Response};
use std::rc::Rc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, duplex};
use tokio::time::sleep;

/// `GET https://a/`, which adds nothing to the table.
const START: &[u8] = b"\x82\x87\x84\x01\x01a";
/// A capacity of 80: room for two entries of up to 8 bytes.
const SMALL_TABLE: &[u8] = b"\x3f\x31";

fn block(stream: u32, parts: &[&[u8]]) -> Vec<u8> {
    frame(HEADERS, END_HEADERS | END_STREAM, stream, &parts.concat())
}

#[test]
fn a_block_that_cannot_be_decoded_ends_the_connection() {
    let too_large = [&b"\x40\x01x\x30"[..], &[b'y'; 48]].concat();
    let cases: [&[&[u8]]; 12] = [
        &[START, b"\x80"],
        &[START, b"\xbe"],
        &[START, b"\x7e\0"],
        &[START, b"\x0f\x2f\0"],
        &[START, b"\x20"],
        &[b"\x3f\xe2\x1f", START],
        &[START, b"\0\x01x\x02y"],
        &[START, b"\0\x01x\x81\x06"],
        &[START, b"\0\x01x\x84\xff\xff\xff\xff"],
        &[START, b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"],
        &[SMALL_TABLE, START, b"\x40\x01x\0\x40\x01y\0\x40\x01z\0\xc0"],
        &[SMALL_TABLE, START, b"\x40\x01x\0", &too_large, b"\xbe"],
    ];
    run(async {
        for case in cases {
            let mut raw = Raw::new(&App::new(), WIDE, &[block(1, case)]).await;
            let reasons = reasons(&raw.receive().await, GOAWAY);
            assert_eq!(reasons, [Reason::COMPRESSION_ERROR], "{case:?}");
        }
    });
}

#[test]
fn an_entry_may_take_its_name_from_the_one_that_it_evicts() {
    run(async {
        let app = App::new();
        let entries = b"\x40\x01x\x011\x40\x01y\x012\x7f\0\x013";
        let first = block(1, &[b"\x20", SMALL_TABLE, START, entries]);
        let second = block(3, &[START, b"\xbe\xbf"]);
        Raw::new(&app, WIDE, &[first, second]).await.receive().await;
        assert_eq!(app.seen.take()[1].fields, fields(&[("x", "3"), ("y", "2")]));
    });
}

/// Answers with the fields of the request, and a date that does not change.
struct Mirror;

impl Handler for Mirror {
    async fn handle(&self, mut request: Box<Request>, client: &mut dyn Client) {
        request.fields.push("Date", "today");
        let response = Response {
            fields: request.fields,
            ..Response::new(204)
        };
        client.reply((response, "".into())).await;
    }
}

/// The block of the response. Huffman code makes a `~` longer, so values of those stand as they are.
async fn mirrored(raw: &mut Raw, stream: u32, name: &str) -> Vec<u8> {
    let mut frames = raw.ask(&[get(stream, "/", &[(name, "~~~")])]).await;
    frames.pop().unwrap().payload
}

#[test]
fn only_fields_that_hold_no_secret_are_indexed() {
    run(async {
        let mut raw = Raw::new(&Rc::new(Mirror), WIDE, &[]).await;
        mirrored(&mut raw, 1, "server").await;
        assert_eq!(mirrored(&mut raw, 3, "server").await, b"\x89\xbf\xbe");
        for (id, name) in [(5, "set-cookie"), (9, "location"), (13, "x-token")] {
            mirrored(&mut raw, id, name).await;
            let again = mirrored(&mut raw, id + 2, name).await;
            assert!(again.ends_with(b"\x03~~~\xbe"), "{name}");
            assert_eq!(again[1] >> 4, u8::from(name == "set-cookie"), "{name}");
        }
    });
}

#[test]
fn nor_is_a_secret_indexed_for_a_backend() {
    run(async {
        let (near, mut far) = duplex(WIDE);
        let connection = Connection::new(Box::new(near), "https", 1000)
            .await
            .unwrap();
        let mut request = Request::new(Method::GET, "/".into(), "a".into());
        far.read_exact(&mut [0; PREFACE.len()]).await.unwrap();
        let mut backend = Raw::on(far);
        for (name, is_indexed) in [("user-agent", true), ("x-api-key", false)] {
            request.fields = fields(&[(name, "~".repeat(100))]);
            let _streams = [(); 2].map(|()| connection.start(&request).unwrap());
            let frames = backend.receive().await;
            let second = frames.iter().rfind(|frame| frame.kind == HEADERS).unwrap();
            assert_eq!(second.payload.len() < 100, is_indexed, "{name}");
        }
    });
}

#[test]
fn a_connection_at_rest_forgets_its_table() {
    run(async {
        let mut raw = Raw::new(&Rc::new(Mirror), WIDE, &[]).await;
        let first = mirrored(&mut raw, 1, "server").await;
        sleep(Duration::from_secs(9)).await;
        assert_eq!(mirrored(&mut raw, 3, "server").await.len(), 3);
        sleep(Duration::from_secs(11)).await;
        assert_eq!(mirrored(&mut raw, 5, "server").await, first);
    });
}

#[test]
fn a_smaller_table_is_announced_once_and_kept_to() {
    run(async {
        let mut raw = Raw::new(&Rc::new(Mirror), WIDE, &[]).await;
        mirrored(&mut raw, 1, "server").await;
        raw.send(&[setting(1, 0), setting(1, 4096)]).await;
        let first = mirrored(&mut raw, 3, "server").await;
        assert!(first.starts_with(b"\x20\x89\x0f\x27\x03~~~"));
        assert_eq!(mirrored(&mut raw, 5, "server").await, first[1..]);
    });
}

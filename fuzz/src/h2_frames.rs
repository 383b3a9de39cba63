//! An HTTP/2 client's frames, through our server and through the `h2` crate's.
//!
//! Input: a byte that chooses the pieces, and what follows the client's first SETTINGS.

use crate::frames::*;
use crate::h1_requests::{Recorder, assert_passed_on_unchanged};
use crate::support::{List, Message, WIDE, list, run, settle};
use crate::tools::{byte, pieces, within_memory};
use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::HeaderMap;
use manyshake_http::Limits;
use std::cell::RefCell;
use std::rc::Rc;
use tokio::io::{DuplexStream, duplex};
use tokio::task::{spawn_local, yield_now};

/// Small enough for an input to pass it.
const LIMITS: Limits = Limits {
    head_bytes: 1024,
    ..crate::support::LIMITS
};

/// After each frame, both servers have read the same request, unless one has refused something.
/// Ours ends, and its requests mean the same in HTTP/1.1.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    // One byte may stand for a whole field of HPACK's table.
    within_memory((1 << 20) + 8192 * input.len(), || run(compare(input, seed)));
}

async fn compare(mut input: &[u8], seed: u8) {
    let (ours, theirs) = (Rc::new(Recorder::default()), Rc::default());
    let ((to_ours, mut io), (to_theirs, their_io)) = (duplex(WIDE), duplex(WIDE));
    let recorder = ours.clone();
    let server =
        spawn_local(async move { manyshake_http::h2::serve(&mut io, &*recorder, &LIMITS).await });
    spawn_local(serve_by_crate(their_io, Rc::clone(&theirs)));
    let mut clients = [Raw::on(to_ours), Raw::on(to_theirs)];
    let (mut has_refused, mut requests) = ([false; 2], Vec::new());
    let start = [PREFACE, &frame(SETTINGS, 0, 0, &[])].concat();
    for bytes in std::iter::once(&start[..]).chain(std::iter::from_fn(|| next_frame(&mut input))) {
        for piece in pieces(bytes, seed) {
            clients[0].send(&[piece.into()]).await;
            yield_now().await;
        }
        clients[1].send(&[bytes.into()]).await;
        for (client, has_refused) in clients.iter_mut().zip(&mut has_refused) {
            *has_refused |= client.receive().await.iter().any(is_refusal) || client.is_closed;
        }
        let read = ours.0.take();
        match (&read[..], &theirs.take()[..]) {
            ([], []) => {}
            ([(_, ours)], [theirs]) => assert_eq!(comparable(ours), comparable(theirs)),
            ([], theirs) => assert!(has_refused[0], "we have lost {theirs:?}"),
            (ours, theirs) => assert!(has_refused[1] && theirs.is_empty(), "only we have {ours:?}"),
        }
        requests.extend(read);
        if clients[0].is_closed {
            break;
        }
    }
    drop(clients);
    settle().await;
    assert!(server.is_finished());
    assert_passed_on_unchanged(requests).await;
}

/// The last may be cut short.
fn next_frame<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = (input.first_chunk()).map_or(0, |&[a, b, c]| u32::from_be_bytes([0, a, b, c]));
    let frame = input.split_off(..input.len().min(9 + len as usize));
    frame.filter(|frame| !frame.is_empty())
}

/// Anything but a 200, which may follow updates of the table's size, or what any client is sent.
fn is_refusal(frame: &Frame) -> bool {
    match (frame.kind, &frame.payload[..]) {
        (HEADERS, [0x88, ..] | [0x20..0x3f, 0x88, ..] | [0x3f, ..0x80, 0x88, ..]) => false,
        (HEADERS, [0x3f, 0x80..=0xff, ..0x80, 0x88, ..]) => false,
        (kind, _) => matches!(kind, HEADERS | RST_STREAM | GOAWAY),
    }
}

/// Without what we do on purpose: drop blanks around values, and join cookies.
fn comparable(message: &Message) -> Message {
    let mut message = message.clone();
    for (_, value) in message.fields.iter_mut().chain(&mut message.trailers) {
        *value = value.trim_ascii().to_vec();
    }
    message.fields.dedup_by(|(name, value), (earlier, joined)| {
        let is_crumb = name == "cookie" && earlier == "cookie";
        if is_crumb {
            joined.extend(b"; ".iter().chain(&*value));
        }
        is_crumb
    });
    // The last crumb may have been empty.
    for (_, value) in &mut message.fields {
        value.truncate(value.trim_ascii_end().len());
    }
    message
}

async fn serve_by_crate(io: DuplexStream, requests: Rc<RefCell<Vec<Message>>>) -> Option<()> {
    let mut connection = h2::server::Builder::new()
        .max_concurrent_streams(100)
        .max_header_list_size(LIMITS.head_bytes as u32)
        .handshake(io)
        .await
        .ok()?;
    loop {
        let (request, respond) = connection.accept().await?.ok()?;
        spawn_local(record(request, respond, requests.clone()));
    }
}

async fn record(
    request: http::Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    requests: Rc<RefCell<Vec<Message>>>,
) -> Option<()> {
    let ((head, mut stream), mut body) = (request.into_parts(), Vec::new());
    while let Some(data) = stream.data().await {
        body.extend(data.ok()?);
    }
    let trailers = stream.trailers().await.ok()?.unwrap_or_default();
    let target = head.uri.path_and_query().map_or("", |it| it.as_str());
    requests.borrow_mut().push(Message {
        start: format!("{} {target}", head.method),
        fields: as_list(&head.headers),
        body,
        trailers: as_list(&trailers),
    });
    respond
        .send_response(Default::default(), true)
        .map(drop)
        .ok()
}

fn as_list(map: &HeaderMap) -> List {
    list(
        map.iter()
            .map(|(name, value)| (name.as_ref(), value.as_ref())),
    )
}

/// Every kind of frame, from the builders of the HTTP tests.
pub fn seeds() -> Vec<Vec<u8>> {
    let fields = [
        ("cookie", "a=1"),
        ("cookie", "b=2"),
        ("te", "trailers"),
        ("host", "a"),
    ];
    let block = get(1, "/", &[]).split_off(9);
    let scripts = [
        vec![
            get(1, "/a?b", &fields),
            get(3, "/", &[("priority", "u=1, i")]),
        ],
        vec![
            post(1, &[("content-length", "4")]),
            frame(DATA, END_STREAM, 1, b"body"),
        ],
        vec![
            post(1, &[]),
            frame(DATA, 0x8, 1, b"\x01a\0"),
            headers(1, &[("x-sum", "1")], END_STREAM),
        ],
        vec![
            frame(HEADERS, END_STREAM, 1, &block[..9]),
            frame(CONTINUATION, END_HEADERS, 1, &block[9..]),
        ],
        vec![frame(
            HEADERS,
            END_STREAM | END_HEADERS,
            1,
            b"\x82\x87\x84\x41\x01a\x40\x01x\x01y\xbe",
        )],
        vec![
            setting(1, 100),
            frame(
                HEADERS,
                0x2d,
                1,
                b"\x01\0\0\0\0\x10\x3f\x31\x82\x87\x84\x41\x81\x1f\0",
            ),
            frame(
                HEADERS,
                END_STREAM | END_HEADERS,
                3,
                b"\x83\x86\x85\xbe\x7a\x01b\x1f\x11\x01c",
            ),
        ],
        vec![headers(
            1,
            &[
                (":method", "CONNECT"),
                (":protocol", "websocket"),
                (":scheme", "https"),
                (":authority", "a"),
                (":path", "/"),
            ],
            0,
        )],
        vec![
            stream_windows(1),
            get(1, "/", &[]),
            widen(1, 2),
            widen(0, 2),
            cancel(1),
        ],
        vec![
            reprioritize(3, "u=0"),
            post(1, &[]),
            reprioritize(1, "i"),
            get(3, "/", &[]),
        ],
        vec![
            ping(),
            frame(PRIORITY, 0, 1, &[0; 5]),
            frame(GOAWAY, 0, 0, &[0; 8]),
        ],
    ];
    let seed = |script: &Vec<Vec<u8>>| [vec![1], script.concat()].concat();
    scripts.iter().map(seed).collect()
}

crate::tools::test_seeds!();

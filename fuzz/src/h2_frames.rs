//! An HTTP/2 client's frames, through the watch alone and through the whole server.
//!
//! Input: a byte that chooses the pieces, and what follows the client's first SETTINGS.

#[allow(dead_code)]
#[path = "../../crates/http/src/h2/watch.rs"]
mod watch;

use crate::frames::*;
use crate::h1_requests::{Recorder, assert_passed_on_unchanged};
use crate::priority::Priority;
use crate::support::{WIDE, run, serve_h2};
use crate::tools::{byte, pieces, within_memory};
use std::rc::Rc;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use watch::Watch;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// The watch finds in any pieces what a walk over whole frames finds. The server ends, and its
/// requests mean the same in HTTP/1.1.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    let wire = [PREFACE, &frame(SETTINGS, 0, 0, &[]), input].concat();
    let (now, walked) = (Instant::now(), walk(input));
    let mut watch = Watch::new(now);
    let is_calm = within_memory(4096 + 16 * input.len(), || {
        pieces(&wire, seed).all(|piece| watch.see(piece, now).is_ok())
    });
    assert_eq!(Watch::new(now).see(&wire, now).is_ok(), is_calm);
    if is_calm {
        assert_eq!((watch.updates, watch.head_began.is_some()), walked);
    }

    let work = async {
        let recorder = Rc::new(Recorder::default());
        let (mut io, server) = serve_h2(&recorder, WIDE);
        for piece in pieces(&wire, seed) {
            let _ = io.write_all(piece).await;
            tokio::task::yield_now().await;
        }
        let _ = io.shutdown().await;
        server.await.unwrap();
        assert_passed_on_unchanged(recorder.0.take()).await;
    };
    // One byte may stand for a whole field of HPACK's table.
    within_memory((1 << 20) + 8192 * input.len(), || run(work));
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

/// The priority updates, and whether a head is unfinished.
fn walk(mut frames: &[u8]) -> (Vec<(u32, Priority)>, bool) {
    let (mut updates, mut is_in_head) = (Vec::new(), false);
    while let Some(&[a, b, c, kind, flags, ..]) = frames.split_off(..9) {
        is_in_head |= kind == HEADERS;
        let Some(payload) = frames.split_off(..u32::from_be_bytes([0, a, b, c]) as usize) else {
            break;
        };
        match (kind, payload) {
            (HEADERS | CONTINUATION, _) if flags & END_HEADERS != 0 => is_in_head = false,
            (PRIORITY_UPDATE, &[a, b, c, d, ref field @ ..]) if payload.len() <= 128 => {
                updates.push((
                    u32::from_be_bytes([a & 0x7f, b, c, d]),
                    Priority::parse(field),
                ));
            }
            _ => {}
        }
    }
    (updates, is_in_head)
}

crate::tools::test_seeds!();

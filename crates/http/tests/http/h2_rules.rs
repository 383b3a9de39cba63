//! What RFC 9113 requires of a server's framing, by its sections.

use crate::app::App;
use crate::frames::*;
use crate::support::{WIDE, run};
use h2::Reason;
use manyshake_http::{Client, Handler, Request};
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::sleep;

const LARGEST: u32 = u32::MAX >> 1;
const HAS_PRIORITY: u8 = 0x20;
const PSEUDO: [(&str, &str); 4] = [
    (":method", "GET"),
    (":scheme", "https"),
    (":path", "/"),
    (":authority", "a"),
];

/// With stream 1 closed, 3 skipped, 5 open and 7 half-closed.
async fn busy(app: &Rc<App>) -> Raw {
    let first = [get(1, "/", &[]), post(5, &[]), get(7, "/until-gone", &[])];
    let mut raw = Raw::new(app, WIDE, &first).await;
    assert_eq!(body(&raw.receive().await, 1), b"ok");
    raw
}

fn stuck_upload(stream: u32) -> Vec<u8> {
    headers(
        stream,
        &PSEUDO.map(|(name, value)| (name, if value == "/" { "/stuck" } else { value })),
        0,
    )
}

fn kilobytes(stream: u32, count: usize) -> Vec<u8> {
    frame(DATA, 0, stream, &[0; 1024]).repeat(count)
}

#[test]
fn these_end_the_connection() {
    let unfinished = |then: Vec<u8>| [frame(HEADERS, 0, 9, &[0x82]), then].concat();
    let uploads = [9, 11, 13, 15, 17].map(|id| [stuck_upload(id), kilobytes(id, 250)].concat());
    let protocol = vec![
        ("4.3", unfinished(ping())),
        ("4.3", unfinished(frame(0xee, 0, 9, &[]))),
        ("4.3", unfinished(frame(DATA, 0, 9, b"a"))),
        ("5.1", frame(DATA, 0, 9, b"a")),
        ("5.1", cancel(9)),
        ("5.1", cancel(2)),
        ("5.1", widen(9, 1)),
        ("5.1.1", get(10, "/", &[])),
        ("5.1.1", get(1, "/", &[])),
        ("5.1.1", get(3, "/", &[])),
        ("5.1.1", [widen(5, 0), get(3, "/", &[])].concat()),
        ("6.1", frame(DATA, 0, 0, b"a")),
        ("6.1", frame(DATA, PADDED, 5, &[2, 0])),
        ("6.2", get(0, "/", &[])),
        ("6.2", frame(HEADERS, PADDED, 9, &[2, 0x82])),
        ("6.2", frame(HEADERS, HAS_PRIORITY, 9, &[0, 0, 0, 9, 1])),
        ("6.3", frame(PRIORITY, 0, 0, &[0, 0, 0, 1, 1])),
        ("6.3", frame(PRIORITY, 0, 5, &[0, 0, 0, 5, 1])),
        ("6.4", cancel(0)),
        ("6.5", frame(SETTINGS, 0, 5, &[])),
        ("6.5.2", setting(2, 2)),
        ("6.5.2", setting(5, (16 << 10) - 1)),
        ("6.5.2", setting(5, 1 << 24)),
        ("6.7", frame(PING, 0, 5, &[0; 8])),
        ("6.8", frame(GOAWAY, 0, 5, &[0; 8])),
        ("6.9", widen(0, 0)),
        ("6.10", frame(CONTINUATION, END_HEADERS, 5, &[])),
        ("6.10", unfinished(frame(CONTINUATION, 0, 5, &[]))),
        ("8.4", frame(PUSH_PROMISE, END_HEADERS, 5, &[0, 0, 0, 2])),
        ("RFC 9218, 2.1", setting(9, 2)),
        ("RFC 9218, 7.1", frame(PRIORITY_UPDATE, 0, 5, &[0, 0, 0, 5])),
        ("RFC 9218, 7.1", reprioritize(0, "")),
        ("RFC 9218, 7.1", reprioritize(2, "")),
        (
            "RFC 9218, 7.1",
            streams(105).flat_map(|id| reprioritize(id, "")).collect(),
        ),
    ];
    let size = vec![
        ("4.2", frame(DATA, 0, 5, &[0; (16 << 10) + 1])),
        ("4.2", frame(0xee, 0, 0, &[0; (16 << 10) + 1])),
        ("4.2", frame(DATA, PADDED, 5, &[])),
        ("4.2", frame(HEADERS, HAS_PRIORITY, 9, &[0; 4])),
        ("4.2", frame(GOAWAY, 0, 0, &[0; 7])),
        ("4.2", frame(PRIORITY_UPDATE, 0, 0, &[0; 3])),
        ("6.3", frame(PRIORITY, 0, 5, &[0; 4])),
        ("6.4", frame(RST_STREAM, 0, 5, &[0; 5])),
        ("6.5", frame(SETTINGS, ACK, 0, &[0; 6])),
        ("6.5", frame(SETTINGS, 0, 0, &[0; 7])),
        ("6.7", frame(PING, 0, 0, &[0; 9])),
        ("6.9", frame(WINDOW_UPDATE, 0, 0, &[1; 3])),
    ];
    let flow = vec![
        ("6.5.2", stream_windows(LARGEST + 1)),
        ("6.9.1", widen(0, LARGEST)),
        ("6.9.1", uploads.concat()),
        ("6.9.2", [widen(5, 1), stream_windows(LARGEST)].concat()),
    ];
    // Or the connection's window would make room for the uploads.
    manyshake_budget::set_pressure(manyshake_budget::Pressure::High);
    run(async {
        for (reason, cases) in [
            (Reason::PROTOCOL_ERROR, protocol),
            (Reason::FRAME_SIZE_ERROR, size),
            (Reason::FLOW_CONTROL_ERROR, flow),
        ] {
            for (number, (section, bytes)) in cases.into_iter().enumerate() {
                let app = App::new();
                let mut raw = busy(&app).await;
                let frames = raw.ask(&[bytes]).await;
                assert_eq!(
                    reasons(&frames, GOAWAY),
                    [reason],
                    "{section}, case {number}"
                );
                assert!(raw.is_closed && app.held() == 0);
            }
        }
    });
}

#[test]
fn so_does_a_wrong_preface() {
    run(async {
        for start in [
            vec![b"GET / HTTP/1.1\r\n".to_vec()],
            vec![PREFACE.into(), ping()],
            vec![PREFACE.into(), frame(SETTINGS, ACK, 0, &[])],
        ] {
            let frames = Raw::silent(&App::new(), WIDE).ask(&start).await;
            assert_eq!(reasons(&frames, GOAWAY), [Reason::PROTOCOL_ERROR]);
        }
    });
}

#[test]
fn these_end_only_their_stream() {
    let head = |fields: &[&[(&str, &str)]]| headers(9, &fields.concat(), END_STREAM);
    let mut protocol = vec![
        ("6.9", 5, widen(5, 0)),
        ("8.1", 5, headers(5, &[("a", "b")], 0)),
        ("8.1", 5, headers(5, &[(":path", "/")], END_STREAM)),
        ("8.1.1", 9, get(9, "/", &[("content-length", "1")])),
        ("8.2.1", 9, get(9, "/", &[("A", "b")])),
        ("8.2.1", 9, get(9, "/", &[("a", "b\0")])),
        ("8.2.2", 9, get(9, "/", &[("te", "gzip")])),
        ("8.2.2", 9, get(9, "/", &[("keep-alive", "1")])),
        ("8.3", 9, get(9, "/", &[(":status", "200")])),
        ("8.3", 9, get(9, "/", &[(":protocol", "websocket")])),
        ("8.3", 9, head(&[&[("a", "b")], &PSEUDO])),
        ("8.3.1", 9, get(9, "", &[])),
        ("8.3.1", 9, get(9, "/a b", &[])),
        (
            "8.3.1",
            9,
            head(&[&[PSEUDO[0], (":scheme", "a b")], &PSEUDO[2..]]),
        ),
    ];
    protocol.extend((0..4).map(|it| ("8.3", 9, head(&[&PSEUDO, &PSEUDO[it..=it]]))));
    protocol.extend((0..3).map(|it| ("8.3.1", 9, head(&[&PSEUDO[..it], &PSEUDO[it + 1..]]))));
    let closed = vec![
        ("5.1", 7, frame(DATA, 0, 7, b"a")),
        ("5.1", 7, headers(7, &[], END_STREAM)),
        ("6.1", 1, frame(DATA, 0, 1, b"a")),
        ("6.1", 5, [cancel(5), frame(DATA, 0, 5, b"a")].concat()),
    ];
    let flow = vec![
        ("6.9.1", 5, widen(5, LARGEST)),
        ("6.9.1", 9, [stuck_upload(9), kilobytes(9, 257)].concat()),
    ];
    run(async {
        for (reason, cases) in [
            (Reason::PROTOCOL_ERROR, protocol),
            (Reason::STREAM_CLOSED, closed),
            (Reason::FLOW_CONTROL_ERROR, flow),
        ] {
            for (number, (section, stream, bytes)) in cases.into_iter().enumerate() {
                let app = App::new();
                let mut frames = busy(&app).await.ask(&[bytes, get(11, "/", &[])]).await;
                assert_eq!(body(&frames, 11), b"ok", "{section}, case {number}");
                frames.retain(|frame| frame.stream == stream);
                assert_eq!(
                    reasons(&frames, RST_STREAM),
                    [reason],
                    "{section}, case {number}"
                );
                assert_eq!(app.whole.take().len(), 2);
            }
        }
    });
}

#[test]
fn these_are_no_error() {
    let block = get(9, "/", &[]).split_off(9);
    let dressed = [&[2, 0x80, 0, 0, 5, 16], &block[..], &[0, 0]].concat();
    let frames = [
        frame(0xee, 0xff, 2, b"unknown"),
        setting(0xee, 7),
        frame(PING, ACK, 0, &[1; 8]),
        frame(PING, 0xfe, 1 << 31, b"12345678"),
        frame(PRIORITY, 0, 99, &[0; 5]),
        widen(1, 1),
        cancel(1),
        widen(5, 1 << 31 | 1),
        frame(DATA, PADDED | END_STREAM, 5, b"\x02ab\0\0"),
        frame(HEADERS, 0xff, 9, &dressed),
    ];
    run(async {
        let app = App::new();
        let frames = busy(&app).await.ask(&frames).await;
        let control: Vec<_> = (frames.iter().filter(|frame| frame.kind > HEADERS))
            .map(|frame| (frame.kind, frame.flags, &frame.payload[..]))
            .collect();
        assert_eq!(
            control,
            [(SETTINGS, ACK, &b""[..]), (PING, ACK, b"12345678")]
        );
        assert_eq!([body(&frames, 5), body(&frames, 9)], [b"ok"; 2]);
        assert_eq!(app.whole.take()[1].body, b"ab");
    });
}

#[test]
fn a_stream_beyond_the_limit_is_refused_and_its_block_still_counts() {
    run(async {
        let app = App::new();
        let uploads: Vec<_> = streams(100).map(|id| post(id, &[])).collect();
        let mut raw = Raw::new(&app, WIDE, &uploads).await;
        let refused = frame(HEADERS, END_HEADERS, 201, b"\x82\x87\x84\x41\x01b");
        let frames = raw.ask(&[refused, frame(DATA, 0, 201, b"a")]).await;
        assert_eq!(reasons(&frames, RST_STREAM), [Reason::REFUSED_STREAM]);
        let next = frame(HEADERS, END_HEADERS | END_STREAM, 203, b"\x82\x87\x84\xbe");
        assert_eq!(body(&raw.ask(&[cancel(1), next]).await, 203), b"ok");
        assert_eq!(app.seen.take()[100].host, "b");
    });
}

#[test]
fn a_window_that_a_setting_has_made_negative_must_be_paid_off() {
    run(async {
        let first = [stream_windows(10), get(1, "/bytes/100", &[])];
        let mut raw = Raw::new(&App::new(), WIDE, &first).await;
        for (step, len) in [
            (ping(), 10),
            (stream_windows(4), 0),
            (widen(1, 6), 0),
            (widen(1, 3), 3),
        ] {
            assert_eq!(body(&raw.ask(&[step]).await, 1).len(), len);
        }
    });
}

#[test]
fn bytes_that_no_handler_reads_do_not_shrink_the_window() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[post(1, &[])]).await;
        let padded = frame(DATA, PADDED, 1, &[255; 257]).repeat(500);
        for id in streams(12).skip(1) {
            raw.ask(&[padded.clone(), stuck_upload(id), kilobytes(id, 200)])
                .await;
            let end = if id % 4 == 1 {
                cancel(id)
            } else {
                widen(id, 0)
            };
            raw.ask(&[end, kilobytes(id, 50)]).await;
        }
        assert_eq!(
            body(&raw.ask(&[frame(DATA, END_STREAM, 1, &[])]).await, 1),
            b"ok"
        );
    });
}

#[test]
fn an_early_answer_is_whole_and_then_stops_the_upload() {
    run(async {
        let upload =
            PSEUDO.map(|(name, value)| (name, if value == "/" { "/status/403" } else { value }));
        let mut raw = Raw::new(&App::new(), WIDE, &[]).await;
        // Those that the client ends by itself need no reset, and leave no trace.
        for id in streams(150) {
            let frames = raw.ask(&[headers(id, &upload, 0)]).await;
            assert_eq!(body(&frames, id), b"body");
            let echo = frame(PING, ACK, 0, &frames.last().unwrap().payload);
            assert!(
                raw.ask(&[frame(DATA, END_STREAM, id, b"a"), echo])
                    .await
                    .is_empty()
            );
        }
        let frames = raw.ask(&[headers(301, &upload, 0)]).await;
        assert_eq!(reasons(&frames, RST_STREAM), []);
        let echo = frame(PING, ACK, 0, &frames.last().unwrap().payload);
        let frames = raw.ask(&[kilobytes(301, 1), echo]).await;
        assert_eq!(reasons(&frames, RST_STREAM), [Reason::NO_ERROR]);
        let crossed = [kilobytes(301, 1), headers(301, &[], END_STREAM)];
        assert!(raw.ask(&crossed).await.is_empty() && !raw.is_closed);
    });
}

#[derive(Default)]
struct Closing(App, Cell<bool>);

impl Handler for Closing {
    async fn handle(&self, request: Box<Request>, client: &mut dyn Client) {
        self.0.handle(request, client).await;
    }

    fn is_closing(&self) -> bool {
        self.1.get()
    }
}

#[test]
fn winding_down_loses_no_request() {
    let last_streams = |frames: &[Frame]| -> Vec<_> {
        let goaways = frames.iter().filter(|frame| frame.kind == GOAWAY);
        goaways
            .map(|it| u32::from_be_bytes(*it.payload.first_chunk().unwrap()))
            .collect()
    };
    run(async {
        let app = Rc::new(Closing::default());
        let mut raw = Raw::new(&app, WIDE, &[stream_windows(0), get(1, "/", &[])]).await;
        raw.receive().await;
        app.1.set(true);
        let frames = raw.ask(&[setting(2, 0)]).await;
        assert_eq!(last_streams(&frames), [LARGEST]);
        let ping = frames.iter().find(|frame| frame.kind == PING).unwrap();
        let echo = frame(PING, ACK, 0, &ping.payload);
        let frames = raw.ask(&[get(3, "/", &[]), echo, get(5, "/", &[])]).await;
        assert_eq!(last_streams(&frames), [3]);
        assert_eq!(reasons(&frames, RST_STREAM), [Reason::REFUSED_STREAM]);

        sleep(Duration::from_secs(30)).await;
        let frames = raw.ask(&[stream_windows(2)]).await;
        assert_eq!([body(&frames, 1), body(&frames, 3)], [b"ok"; 2]);
        assert!(raw.is_closed && last_streams(&frames).is_empty());
    });
}

#[test]
fn a_client_that_goes_away_still_gets_its_responses() {
    run(async {
        let first = [get(1, "/hints", &[]), frame(GOAWAY, 0, 0, &[0; 8])];
        let mut raw = Raw::new(&App::new(), WIDE, &first).await;
        sleep(Duration::from_secs(6)).await;
        assert_eq!(body(&raw.receive().await, 1), b"late");
        assert!(raw.is_closed);
    });
}

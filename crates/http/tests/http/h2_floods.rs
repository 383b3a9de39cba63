//! What an HTTP/2 client can make the server do and hold.

use crate::app::App;
use crate::frames::*;
use crate::support::{LIMITS, WIDE, fields, run, settle};
use h2::Reason;
use manyshake_http::{Client, Handler, Request, Response};
use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;
use tokio::time::sleep;

const MARGIN: Duration = Duration::from_millis(100);

#[test]
fn a_flood_ends_the_connection() {
    run(async {
        let open = || post(1, &[]);
        for (name, first, repeated) in [
            ("PING", open(), ping()),
            ("SETTINGS", open(), frame(SETTINGS, 0, 0, &[])),
            ("RST_STREAM", open(), cancel(1)),
            ("PRIORITY", open(), frame(PRIORITY, 0, 1, &[0; 5])),
            ("PRIORITY_UPDATE", open(), reprioritize(1, "u=1")),
            ("WINDOW_UPDATE", open(), widen(0, 1)),
            ("WINDOW_UPDATE of a stream", open(), widen(1, 1)),
            ("unknown", open(), frame(0xee, 0, 0, b"abc")),
            ("empty DATA", open(), frame(DATA, 0, 1, &[])),
            ("padding alone", open(), frame(DATA, 0x8, 1, &[1, 0])),
            (
                "CONTINUATION",
                frame(HEADERS, 0, 1, &[0x82]),
                frame(CONTINUATION, 0, 1, &[]),
            ),
        ] {
            let app = App::new();
            let mut raw = Raw::new(&app, WIDE, &[first]).await;
            let frames = raw.ask(&[repeated.repeat(5000)]).await;
            assert_eq!(
                reasons(&frames, GOAWAY),
                [Reason::ENHANCE_YOUR_CALM],
                "{name}"
            );
            assert!(
                raw.is_closed && app.held() == 0 && frames.len() < 3000,
                "{name}"
            );
        }
    });
}

#[test]
fn requests_that_are_reset_without_end_close_the_connection() {
    run(async {
        for batch in [1, 5000] {
            let mut raw = Raw::new(&App::new(), WIDE, &[]).await;
            let pairs: Vec<_> = streams(5000)
                .map(|id| [get(id, "/until-gone", &[]), cancel(id)].concat())
                .collect();
            for pairs in pairs.chunks(batch) {
                raw.send(pairs).await;
                settle().await;
            }
            assert_eq!(
                reasons(&raw.receive().await, GOAWAY),
                [Reason::ENHANCE_YOUR_CALM]
            );
        }
    });
}

#[test]
fn so_do_requests_that_make_us_reset_them() {
    run(async {
        let provocations: [fn(u32) -> Vec<u8>; 5] = [
            |id| widen(id, 0),
            |id| widen(id, u32::MAX >> 1),
            |id| frame(DATA, 0, id, b"a"),
            |id| headers(id, &[], END_STREAM),
            |id| get(id + 2, "/", &[("A", "")]),
        ];
        for provoke in provocations {
            let mut raw = Raw::new(&App::new(), WIDE, &[]).await;
            for batch in streams(3000).step_by(2).collect::<Vec<_>>().chunks(50) {
                let pair = |&id| [get(id, "/until-gone", &[]), provoke(id)];
                raw.send(&batch.iter().flat_map(pair).collect::<Vec<_>>())
                    .await;
                settle().await;
            }
            let frames = raw.receive().await;
            assert_eq!(reasons(&frames, GOAWAY), [Reason::ENHANCE_YOUR_CALM]);
            assert!(reasons(&frames, RST_STREAM).len() < 1100);
        }
    });
}

#[test]
fn data_for_a_stream_that_we_have_reset_is_dropped_but_not_without_end() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[post(1, &[("A", "")])]).await;
        let window = frame(DATA, 0, 1, &[0; 64]).repeat(4096);
        let frames = raw.ask(&[window.clone(), get(3, "/", &[])]).await;
        assert_eq!(
            (reasons(&frames, RST_STREAM).len(), &body(&frames, 3)[..]),
            (1, &b"ok"[..])
        );
        let frames = raw.ask(&[window]).await;
        assert_eq!(reasons(&frames, GOAWAY), [Reason::ENHANCE_YOUR_CALM]);
    });
}

#[test]
fn a_block_cannot_grow_without_end_before_or_after_decoding() {
    run(async {
        let entry = [&b"\x40\x01a\x7f\xa1\x1e"[..], &[b'v'; 4000]].concat();
        let block = |id, block: &[u8]| frame(HEADERS, END_HEADERS | END_STREAM, id, block);
        let oversized = streams(200).skip(1).map(|id| block(id, &[0xbe; 20]));
        for flood in [
            [
                frame(HEADERS, 0, 3, &[]),
                frame(CONTINUATION, 0, 3, &[0x82; 16_000]).repeat(9),
            ]
            .concat(),
            block(3, &[0xbe; 100]),
            oversized.collect::<Vec<_>>().concat(),
        ] {
            let app = App::new();
            let mut raw = Raw::new(&app, WIDE, &[block(1, &entry)]).await;
            assert_eq!(reasons(&raw.receive().await, GOAWAY), []);
            let frames = raw.ask(&[flood]).await;
            assert_eq!(reasons(&frames, GOAWAY), [Reason::ENHANCE_YOUR_CALM]);
            assert!(app.seen.take().is_empty());
        }
    });
}

#[test]
fn interim_responses_wait_for_a_client_that_does_not_read() {
    struct Hinter(Cell<usize>);

    impl Handler for Hinter {
        async fn handle(&self, _: Box<Request>, client: &mut dyn Client) {
            while self.0.replace(self.0.get() + 1) < 100 {
                let fields = fields(&[("link", "~".repeat(10_000))]);
                client.respond(Response {
                    fields,
                    ..Response::new(103)
                });
                poll_fn(|cx| client.poll_flush(cx)).await.unwrap();
            }
        }
    }

    run(async {
        let hinter = Rc::new(Hinter(Cell::new(0)));
        let mut raw = Raw::new(&hinter, 5000, &[get(1, "/", &[])]).await;
        settle().await;
        assert!(hinter.0.get() < 25);
        let frames = raw.receive().await;
        assert_eq!(frames.iter().filter(|it| it.kind == HEADERS).count(), 100);
    });
}

#[test]
fn a_browser_may_cancel_pages_full_of_images() {
    run(async {
        let app = App::new();
        let mut raw = Raw::new(&app, WIDE, &[]).await;
        for page in streams(500).collect::<Vec<_>>().chunks(100) {
            raw.ask(
                &page
                    .iter()
                    .map(|&id| get(id, "/until-gone", &[]))
                    .collect::<Vec<_>>(),
            )
            .await;
            assert_eq!(app.held(), 100);
            raw.ask(&page.iter().map(|&id| cancel(id)).collect::<Vec<_>>())
                .await;
            assert_eq!(app.held(), 0);
        }
        assert_eq!(body(&raw.ask(&[get(1001, "/", &[])]).await, 1001), b"ok");
    });
}

#[test]
fn a_client_may_fill_a_window_with_small_messages() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[post(1, &[])]).await;
        let frames = raw.ask(&[frame(DATA, 0, 1, &[0; 16]).repeat(4000)]).await;
        assert_eq!(reasons(&frames, GOAWAY), []);
        assert!(!raw.is_closed);
    });
}

#[test]
fn a_download_earns_window_updates_in_proportion() {
    run(async {
        const LEN: usize = 4_000_000;
        let request = get(1, &format!("/bytes/{LEN}"), &[]);
        let mut raw = Raw::new(&App::new(), WIDE, &[request]).await;
        let (mut frames, mut received) = (raw.receive().await, 0);
        // This client returns both windows after each kilobyte that it reads.
        while let data @ [_, ..] = &body(&frames, 1)[..] {
            received += data.len();
            let pair = |read: &[u8]| [0, 1].map(|stream| widen(stream, read.len() as u32));
            let updates: Vec<_> = data.chunks(1000).flat_map(pair).collect();
            frames = raw.ask(&updates).await;
        }
        assert_eq!((received, raw.is_closed), (LEN, false));
        let frames = raw.ask(&[widen(0, 1).repeat(LEN / 256)]).await;
        assert_eq!(reasons(&frames, GOAWAY), [Reason::ENHANCE_YOUR_CALM]);
    });
}

#[test]
fn a_client_may_ping_after_every_response() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[]).await;
        for id in streams(2000) {
            let frames = raw.ask(&[ping(), get(id, "/trailers", &[])]).await;
            assert!(frames.iter().any(|frame| frame.kind == PING) && body(&frames, id) == b"data");
        }
    });
}

#[test]
fn pings_do_not_keep_an_idle_connection_but_a_request_does() {
    run(async {
        let mut idle = Raw::new(&App::new(), WIDE, &[get(1, "/", &[])]).await;
        let mut busy = Raw::new(&App::new(), WIDE, &[get(1, "/until-gone", &[])]).await;
        sleep(LIMITS.idle_time - MARGIN).await;
        assert_eq!(reasons(&idle.ask(&[ping()]).await, GOAWAY), []);
        sleep(2 * MARGIN).await;
        assert_eq!(reasons(&idle.receive().await, GOAWAY), [Reason::NO_ERROR]);
        sleep(3 * LIMITS.idle_time).await;
        busy.receive().await;
        assert!(idle.is_closed && !busy.is_closed);
    });
}

#[test]
fn a_response_that_is_not_taken_is_given_up() {
    run(async {
        for (pipe, window) in [(WIDE, 0), (1000, OPEN)] {
            for path in ["/bytes/50000", "/bytes/5000000"] {
                let app = App::new();
                let first = [
                    stream_windows(window),
                    widen(0, OPEN),
                    get(1, "/bytes/5000000", &[]),
                    get(3, path, &[]),
                ];
                let _raw = Raw::new(&app, pipe, &first).await;
                sleep(LIMITS.idle_time - MARGIN).await;
                assert_ne!(app.held(), 0);
                sleep(3 * LIMITS.idle_time).await;
                assert_eq!(app.held(), 0);
            }
        }
    });
}

#[test]
fn a_head_that_does_not_end_has_a_time_limit() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[get(1, "/until-gone", &[])]).await;
        sleep(LIMITS.idle_time).await;
        raw.send(&[frame(HEADERS, 0, 3, &[0x82])]).await;
        sleep(LIMITS.head_time - MARGIN).await;
        assert_eq!(
            reasons(
                &raw.ask(&[frame(CONTINUATION, 0, 3, &[0x84])]).await,
                GOAWAY
            ),
            []
        );
        sleep(2 * MARGIN).await;
        assert_eq!(reasons(&raw.receive().await, GOAWAY), [Reason::NO_ERROR]);
    });
}

#[test]
fn so_has_a_preface_and_half_a_frame_of_a_head() {
    run(async {
        let half = get(1, "/", &[])[..20].to_vec();
        for start in [vec![], vec![PREFACE.into(), setting(2, 0), half]] {
            let mut raw = Raw::silent(&App::new(), WIDE);
            raw.send(&start).await;
            sleep(LIMITS.head_time - MARGIN).await;
            assert_eq!(reasons(&raw.receive().await, GOAWAY), []);
            sleep(2 * MARGIN).await;
            assert_eq!(reasons(&raw.receive().await, GOAWAY), [Reason::NO_ERROR]);
        }
    });
}

#[test]
fn that_time_does_not_run_while_we_do_not_read() {
    run(async {
        let mut frames: Vec<_> = streams(30).map(|id| get(id, "/head/10000", &[])).collect();
        let mut last = get(61, "/", &[]);
        let rest = last.split_off(20);
        frames.push(last);
        let mut raw = Raw::new(&App::new(), 20_000, &frames).await;
        sleep(2 * LIMITS.head_time).await;
        assert_eq!(reasons(&raw.receive().await, GOAWAY), []);
        assert_eq!(body(&raw.ask(&[rest]).await, 61), b"ok");
    });
}

#[test]
fn requests_that_arrive_cancelled_are_dropped_and_the_connection_is_not() {
    run(async {
        let app = App::new();
        let requests = streams(100).map(|id| get(id, "/", &[]));
        let frames: Vec<_> = requests.chain(streams(100).map(cancel)).collect();
        let mut raw = Raw::new(&app, WIDE, &frames).await;
        assert_eq!(body(&raw.ask(&[get(201, "/", &[])]).await, 201), b"ok");
        assert_eq!(app.seen.take().len(), 1);
    });
}

#[test]
fn streams_that_are_reset_do_not_pile_up() {
    run(async {
        for (path, is_refused) in [("/stuck", true), ("/bytes/20000", false)] {
            let app = App::new();
            let mut raw = Raw::new(&app, 1000, &[]).await;
            for id in streams(500) {
                raw.send(&[get(id, path, &[])]).await;
                settle().await;
                raw.send(&[cancel(id)]).await;
                assert!(app.held() <= 200, "{path}");
            }
            let resets = reasons(&raw.receive().await, RST_STREAM);
            assert_eq!(resets.contains(&Reason::REFUSED_STREAM), is_refused);
        }
    });
}

#[test]
fn a_client_that_does_not_read_is_not_heard_until_it_does() {
    run(async {
        let app = App::new();
        let mut raw = Raw::new(&app, 20_000, &[]).await;
        for id in streams(100) {
            raw.send(&[get(id, "/head/10000", &[])]).await;
            settle().await;
        }
        assert!(app.seen.borrow().len() < 50);
        let frames = raw.receive().await;
        assert_eq!(
            frames.iter().filter(|frame| frame.kind == HEADERS).count(),
            100
        );
    });
}

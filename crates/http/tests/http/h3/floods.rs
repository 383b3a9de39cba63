//! Frames and streams that break the rules, or come without end.

use super::network::Network;
use super::raw::*;
use crate::app::App;
use crate::support::{LIMITS, run};
use manyshake_http::h3::Code::{self, *};
use std::time::Duration;
use tokio::time::{Instant, sleep};

#[test]
fn a_frame_out_of_place_on_a_request_closes_the_connection() {
    run(async {
        let (network, post) = (Network::new(), || request("POST", "/", &[]));
        let trailers = || frame(HEADERS, &section(&[]));
        for (frames, code) in [
            (vec![frame(DATA, b"")], FrameUnexpected),
            (vec![post(), frame(SETTINGS, b"")], FrameUnexpected),
            (vec![post(), frame(0x6, b"")], FrameUnexpected),
            (vec![post(), trailers(), frame(DATA, b"a")], FrameUnexpected),
            (vec![post(), trailers(), trailers()], FrameUnexpected),
            (vec![post(), vec![DATA as u8, 2, b'a']], FrameError),
            (vec![post(), vec![0x40]], FrameError),
            (vec![frame(HEADERS, b"\x01\0\x80")], DecompressionFailed),
            (vec![post(), frame(DATA, b"").repeat(1100)], ExcessiveLoad),
            (vec![frame(UNKNOWN, b"").repeat(1100)], ExcessiveLoad),
            (vec![number(UNKNOWN), number(2 << 20)], ExcessiveLoad),
        ] {
            let app = App::new();
            let raw = Raw::on(&network, &app).await;
            assert_eq!(raw.ask(&frames.concat()).await, Answer::Closed);
            raw.assert_closes(code).await;
            assert_eq!((app.whole.take().len(), app.held()), (0, 0));
        }
    });
}

/// Sends each of `streams` on a one-way stream of a new connection.
async fn assert_closes(network: &Network, streams: &[&[u8]], code: Code) {
    let connection = network.dial(&App::new()).await.unwrap();
    let control = connection.open_uni().await.unwrap();
    let (raw, mut open) = (
        Raw {
            connection,
            control,
        },
        Vec::new(),
    );
    for bytes in streams {
        let mut stream = raw.connection.open_uni().await.unwrap();
        let _ = stream.write_all(bytes).await;
        open.push(stream);
    }
    raw.assert_closes(code).await;
}

#[test]
fn one_way_streams_are_held_to_their_rules() {
    run(async {
        let (network, start) = (Network::new(), [0, SETTINGS as u8, 0]);
        for (streams, code) in [
            (&[&start[..], &start][..], StreamCreationError),
            (&[b"\x02", b"\x02"], StreamCreationError),
            (&[b"\x01"], StreamCreationError),
            (&[b"\0\x21\0"], MissingSettings),
            (&[b"\0\x04\x02\x02\0"], SettingsError),
            (&[b"\0\x04\x04\x06\x01\x06\x01"], SettingsError),
            (&[b"\0\x04\x01\x06"], FrameError),
            (&[b"\0\x04\x7f\xff"], ExcessiveLoad),
            (&[b"\x02\x21"], EncoderStreamError),
            (&[b"\x03\x44\x80"], DecoderStreamError),
            (&[b"\x02\x20", b"\x03\x7f\x81\x01\x44"], NoError),
        ] {
            assert_closes(&network, streams, code).await;
        }
        for (frames, code) in [
            (frame(SETTINGS, b""), FrameUnexpected),
            (frame(DATA, b"a"), FrameUnexpected),
            (get("/"), FrameUnexpected),
            (frame(PRIORITY_UPDATE, b"\x02u=1"), IdError),
            (frame(0x3, b"\0"), IdError),
            ([frame(0xd, b"\x02"), frame(0xd, b"\x01")].concat(), IdError),
            (
                [frame(GOAWAY, b"\x01"), frame(GOAWAY, b"\x02")].concat(),
                IdError,
            ),
            (frame(GOAWAY, b"\0\0"), FrameError),
            (frame(PRIORITY_UPDATE, b"\0u=1").repeat(1100), ExcessiveLoad),
            (frame(UNKNOWN, b"").repeat(1100), ExcessiveLoad),
            (frame(UNKNOWN, b"").repeat(900), NoError),
        ] {
            assert_closes(&network, &[&[&start, &frames[..]].concat()], code).await;
        }
    });
}

#[test]
fn neither_control_stream_may_be_closed() {
    run(async {
        let mut raw = Raw::new(&App::new()).await;
        raw.control.finish().unwrap();
        raw.assert_closes(ClosedCriticalStream).await;

        let raw = Raw::new(&App::new()).await;
        raw.connection
            .accept_uni()
            .await
            .unwrap()
            .stop(number_of(NoError))
            .unwrap();
        raw.assert_closes(ClosedCriticalStream).await;
    });
}

#[test]
fn streams_of_unknown_kinds_are_stopped_but_not_without_end() {
    run(async {
        let raw = Raw::new(&App::new()).await;
        let mut stream = raw.connection.open_uni().await.unwrap();
        stream.write_all(&number(UNKNOWN)).await.unwrap();
        assert_eq!(
            stream.stopped().await.unwrap(),
            Some(number_of(StreamCreationError))
        );
        assert_eq!(raw.ask(&get("/")).await, Answer::ok("ok"));
        for _ in 0..5000 {
            if raw.connection.open_uni().await.is_err() {
                break;
            }
        }
        raw.assert_closes(ExcessiveLoad).await;
    });
}

#[test]
fn requests_that_are_cancelled_without_end_close_the_connection() {
    run(async {
        let app = App::new();
        let (raw, mut most_held) = (Raw::new(&app).await, 0);
        'flood: for _ in 0..100 {
            let mut batch = Vec::new();
            for _ in 0..50 {
                match raw.try_start(&get("/stuck")).await {
                    Some((_, input)) => batch.push(input),
                    None => break 'flood,
                }
            }
            sleep(Duration::from_millis(5)).await;
            most_held = most_held.max(app.held());
        }
        raw.assert_closes(ExcessiveLoad).await;
        assert_eq!((most_held, app.held()), (200, 0));
    });
}

#[test]
fn a_browser_may_cancel_pages_full_of_images() {
    run(async {
        let app = App::new();
        let raw = Raw::new(&app).await;
        for _ in 0..15 {
            let mut page = Vec::new();
            for _ in 0..85 {
                page.push(raw.send(&get("/until-gone")).await);
            }
            sleep(Duration::from_secs(1)).await;
        }
        assert_eq!(raw.ask(&get("/")).await, Answer::ok("ok"));
    });
}

#[test]
fn a_head_that_does_not_end_has_a_time_limit() {
    run(async {
        let (raw, began) = (Raw::new(&App::new()).await, Instant::now());
        let (_output, input) = raw.start(&get("/")[..5]).await;
        assert_eq!(answer(input).await.status(), Some(408));
        assert_eq!(began.elapsed().as_secs(), LIMITS.head_time.as_secs());
        assert_eq!(raw.ask(b"").await, Answer::reset(RequestIncomplete));
    });
}

#[test]
fn a_client_that_acknowledges_nothing_is_given_little() {
    run(async {
        let (network, app) = (Network::new(), App::new());
        let raw = Raw::on(&network, &app).await;
        network.set(|path| path.is_one_way = true);
        let _input = raw.send(&get("/bytes/100000000")).await;
        sleep(LIMITS.idle_time / 2).await;
        assert_eq!(app.held(), 2, "the handler and one piece");
        sleep(2 * LIMITS.idle_time).await;
        assert_eq!(app.held(), 0);
    });
}

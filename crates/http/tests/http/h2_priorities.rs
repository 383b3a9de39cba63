//! The order in which responses share a connection (RFC 9218).

use crate::app::{App, pattern};
use crate::frames::*;
use crate::support::{LIMITS, WIDE, run, settle};

const LEN: usize = 300_000;

fn download(stream: u32, priority: &str) -> Vec<u8> {
    get(stream, &format!("/bytes/{LEN}"), &[("priority", priority)])
}

/// The streams in the order in which they had the connection.
fn turns(frames: &[Frame]) -> Vec<u32> {
    let data = frames.iter().filter(|frame| frame.kind == DATA);
    let mut turns: Vec<_> = data.map(|frame| frame.stream).collect();
    turns.dedup();
    turns
}

/// Sends each of `steps` while no data can flow, and then opens the windows.
async fn frames_after(steps: &[Vec<u8>]) -> Vec<Frame> {
    let mut raw = Raw::new(&App::new(), 20_000, &[stream_windows(0), widen(0, OPEN)]).await;
    for step in steps {
        raw.ask(std::slice::from_ref(step)).await;
    }
    raw.ask(&[stream_windows(OPEN)]).await
}

/// The order in which the responses end. One may overlap the next only within a single write.
async fn order_after(steps: &[Vec<u8>]) -> Vec<u32> {
    let (frames, mut order, mut unfinished) = (frames_after(steps).await, Vec::new(), 0);
    for frame in frames.iter().filter(|frame| frame.kind == DATA) {
        unfinished += frame.payload.len();
        if frame.flags & END_STREAM != 0 {
            assert!(body(&frames, frame.stream) == pattern(0, LEN));
            unfinished -= LEN;
            assert!(unfinished < 128 << 10, "{:?}", turns(&frames));
            order.push(frame.stream);
        }
    }
    order
}

#[test]
fn the_most_urgent_goes_first_and_equals_go_in_order() {
    run(async {
        let priorities = ["u=7", "", "u=3", "u=0", "u=9", "u=2, i"];
        let steps: Vec<_> = streams(6)
            .zip(priorities)
            .map(|(id, text)| download(id, text))
            .collect();
        assert_eq!(order_after(&steps).await, [7, 11, 3, 5, 9, 1]);
    });
}

#[test]
fn only_a_lone_response_to_a_fast_client_comes_in_large_pieces() {
    run(async {
        const FAST: usize = 4 << 20;
        for (pipe, window, kib) in [(FAST, OPEN, 240), (20_000, OPEN, 112), (FAST, 400_000, 112)] {
            let app = App::new();
            let mut raw = Raw::new(&app, pipe, &[stream_windows(window), widen(0, OPEN)]).await;
            let mut frames = raw.ask(&[get(1, "/bytes/1500000", &[])]).await;
            while frames
                .last()
                .is_none_or(|frame| frame.flags & END_STREAM == 0)
            {
                frames.extend(raw.ask(&[widen(1, 200_000)]).await);
            }
            assert!(body(&frames, 1) == pattern(0, 1_500_000));
            assert_eq!(app.longest_piece.take(), kib << 10);
            raw.ask(&[download(3, "i"), download(5, "i")]).await;
            assert_eq!(app.longest_piece.take(), 112 << 10);
        }
    });
}

#[test]
fn incremental_streams_share_among_their_own_urgency() {
    run(async {
        let turns = turns(
            &frames_after(&[download(1, "i"), download(3, "u=4, i"), download(5, "i")]).await,
        );
        let (last, shared) = turns.split_last().unwrap();
        assert!(
            shared.len() > 30 && !shared.contains(&3) && *last == 3,
            "{turns:?}"
        );
    });
}

#[test]
fn an_update_counts_before_and_after_its_stream_opens() {
    run(async {
        let (first, second) = (|| download(1, "u=2"), || download(3, "u=5"));
        let update = || reprioritize(3, "u=1");
        assert_eq!(order_after(&[first(), second(), update()]).await, [3, 1]);
        assert_eq!(order_after(&[update(), first(), second()]).await, [3, 1]);
        assert_eq!(
            order_after(&[first(), [update(), second()].concat()]).await,
            [3, 1]
        );
        assert_eq!(
            order_after(&[update(), reprioritize(3, ""), first(), second()]).await,
            [1, 3]
        );
    });
}

#[test]
fn a_response_overrides_the_client() {
    run(async {
        let demoted = get(1, &format!("/bytes/{LEN}?u=6"), &[("priority", "u=0")]);
        let steps = [demoted, download(3, "u=5"), reprioritize(1, "u=1")];
        assert_eq!(order_after(&steps).await, [3, 1]);
    });
}

#[test]
fn a_late_urgent_response_overtakes_on_a_slow_link() {
    run(async {
        let mut raw = Raw::new(&App::new(), 10_000, &[stream_windows(OPEN), widen(0, OPEN)]).await;
        raw.send(&streams(6).map(|id| download(id, "")).collect::<Vec<_>>())
            .await;
        settle().await;
        let frames = raw
            .ask(&[get(13, "/bytes/2097152", &[("priority", "u=0")])])
            .await;
        let end = frames.iter().rposition(|frame| frame.stream == 13).unwrap();
        let others: usize = streams(6).map(|id| body(&frames[..end], id).len()).sum();
        assert!(body(&frames, 13) == pattern(0, 2 << 20));
        assert!((1..256 << 10).contains(&others), "{others}");
    });
}

#[test]
fn a_small_connection_window_goes_to_the_most_urgent() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[stream_windows(OPEN)]).await;
        assert_eq!(body(&raw.ask(&[download(1, "")]).await, 1).len(), 65_535);
        let mut frames = raw.ask(&[download(3, "u=1")]).await;
        for _ in 0..2 * LEN / 5000 {
            frames.extend(raw.ask(&[widen(0, 5000)]).await);
        }
        assert_eq!(turns(&frames), [3, 1]);
        assert!(body(&frames, 3) == pattern(0, LEN) && body(&frames, 1) == pattern(65_535, LEN));
    });
}

#[test]
fn a_stream_without_a_window_holds_up_no_other() {
    run(async {
        let mut raw = Raw::new(&App::new(), WIDE, &[stream_windows(10), widen(0, OPEN)]).await;
        let frames = raw
            .ask(&[download(1, "u=0"), download(3, "u=7"), widen(3, OPEN)])
            .await;
        assert_eq!((body(&frames, 1).len(), body(&frames, 3).len()), (10, LEN));
        assert_eq!(body(&raw.ask(&[widen(1, 1)]).await, 1), pattern(10, 11));
    });
}

#[test]
fn waiting_behind_others_has_no_time_limit() {
    run(async {
        let first = [stream_windows(OPEN), download(1, ""), download(3, "")];
        let (mut raw, mut frames) = (Raw::new(&App::new(), WIDE, &first).await, Vec::new());
        for _ in 0..2 * LEN / 20_000 {
            tokio::time::sleep(LIMITS.idle_time / 2).await;
            frames.extend(raw.ask(&[widen(0, 20_000)]).await);
        }
        assert!(streams(2).all(|stream| body(&frames, stream) == pattern(0, LEN)));
    });
}

#[test]
fn the_first_settings_ask_for_these_priorities() {
    run(async {
        let frames = Raw::new(&App::new(), WIDE, &[]).await.receive().await;
        let mut settings = frames[0].payload.chunks(6);
        assert!(
            frames[0].kind == SETTINGS && settings.any(|setting| setting == [0, 9, 0, 0, 0, 1])
        );
    });
}

/// What stream 1 sends between the request `later`, for stream 3, and the end of its response.
async fn sent_ahead_of(download: Vec<u8>, taken: usize, later: Vec<u8>) -> usize {
    let first = [stream_windows(OPEN), widen(0, taken as u32), download];
    let mut raw = Raw::new(&App::new(), 20_000, &first).await;
    raw.receive().await;
    raw.ask(&[later]).await;
    let frames = raw.ask(&[widen(0, OPEN)]).await;
    let end = frames.iter().rposition(|frame| frame.stream == 3).unwrap();
    body(&frames[..end], 1).len()
}

#[test]
fn a_client_that_sends_no_priority_gets_its_responses_interleaved() {
    run(async {
        let [first, second] = [1, 3].map(|id| get(id, &format!("/bytes/{LEN}"), &[]));
        assert!(turns(&frames_after(&[first, second.clone()]).await).len() > 30);
        assert_eq!(order_after(&[download(1, "u=3"), second]).await, [1, 3]);
    });
}

#[test]
fn an_incremental_response_does_not_wait_for_an_equal_that_is_not() {
    run(async {
        for (first, second) in [("u=3", "i"), ("i", "u=3")] {
            let small = get(3, "/bytes/3", &[("priority", second)]);
            assert!(sent_ahead_of(download(1, first), 1, small).await <= 64 << 10);
        }
    });
}

#[test]
fn a_long_download_shares_with_later_requests_of_any_urgency() {
    run(async {
        let long = || get(1, "/bytes/4000000", &[("priority", "u=0, i")]);
        let shared = sent_ahead_of(long(), 2_200_000, download(3, "u=5")).await;
        assert!((LEN * 2 / 3..LEN * 3 / 2).contains(&shared), "{shared}");
        // It gives no length, so it is known to be long only after 2 MiB.
        let at_first = sent_ahead_of(long(), 1, download(3, "u=5")).await;
        assert!((1_800_000..2_600_000).contains(&at_first), "{at_first}");
    });
}

#[test]
fn on_a_slow_link_little_is_gathered_ahead_of_a_new_response() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    run(async {
        let mut io = crate::support::serve_h2(&App::new(), 10_000).0;
        let download = get(1, "/bytes/1000000", &[]);
        let start = [
            PREFACE.into(),
            stream_windows(OPEN),
            widen(0, OPEN),
            download,
        ];
        io.write_all(&start.concat()).await.unwrap();
        for _ in 0..14 {
            io.read_exact(&mut [0; 10_000]).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        io.write_all(&get(3, "/length/4", &[])).await.unwrap();
        settle().await;
        let mut next = vec![0; 80_000];
        io.read_exact(&mut next).await.unwrap();
        assert!(next.windows(4).any(|bytes| bytes == b"four"));
    });
}

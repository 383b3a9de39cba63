//! The order in which responses share a slow path (RFC 9218).

use super::network::Network;
use super::raw::*;
use crate::app::{App, pattern};
use crate::support::run;
use quinn::RecvStream;
use std::time::Duration;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};

const LEN: usize = 200_000;
/// What one response takes when it has the path to itself.
const ALONE: Duration = Duration::from_millis(2 * LEN as u64 / 1150);

async fn connect() -> Raw {
    let network = Network::new();
    network.set(|path| {
        (path.delay, path.spacing) = (Duration::from_millis(5), Duration::from_millis(2))
    });
    Raw::on(&network, &App::new()).await
}

async fn download(raw: &Raw, query: &str, priority: &str) -> JoinHandle<Instant> {
    let request = request(
        "GET",
        &format!("/bytes/{LEN}{query}"),
        &[("priority", priority)],
    );
    spawn_local(end_of(raw.send(&request).await))
}

async fn end_of(input: RecvStream) -> Instant {
    assert!(answer(input).await == Answer::ok(pattern(0, LEN)));
    Instant::now()
}

async fn update(raw: &mut Raw, stream: u64, priority: &str) {
    let payload = [number(stream), priority.into()].concat();
    raw.control
        .write_all(&frame(PRIORITY_UPDATE, &payload))
        .await
        .unwrap();
}

/// When each ends, counted from now in responses.
async fn ends(downloads: impl IntoIterator<Item = JoinHandle<Instant>>) -> Vec<u32> {
    let (began, mut ends) = (Instant::now(), Vec::new());
    for download in downloads {
        ends.push(
            (download.await.unwrap() - began)
                .div_duration_f32(ALONE)
                .round() as u32,
        );
    }
    ends
}

async fn ends_with(priorities: &[&str]) -> Vec<u32> {
    let (raw, mut downloads) = (connect().await, Vec::new());
    for priority in priorities {
        downloads.push(download(&raw, "", priority).await);
    }
    ends(downloads).await
}

#[test]
fn the_most_urgent_goes_first_and_equals_go_in_order() {
    run(async {
        assert_eq!(
            ends_with(&["u=7", "", "u=3", "u=0", "u=2, i"]).await,
            [5, 3, 4, 1, 2]
        )
    });
}

#[test]
fn incremental_streams_share_among_their_own_urgency() {
    run(async { assert_eq!(ends_with(&["i", "u=4, i", "i"]).await, [2, 3, 2]) });
}

#[test]
fn an_update_counts_before_and_after_its_stream_opens() {
    run(async {
        for is_before in [true, false] {
            let mut raw = connect().await;
            if is_before {
                update(&mut raw, 4, "u=1").await;
                sleep(ALONE).await;
            }
            let downloads = [
                download(&raw, "", "u=2").await,
                download(&raw, "", "u=5").await,
            ];
            if !is_before {
                sleep(ALONE / 10).await;
                update(&mut raw, 4, "u=1").await;
            }
            assert_eq!(ends(downloads).await, [2, 1]);
        }
    });
}

#[test]
fn a_response_overrides_the_client() {
    run(async {
        let raw = connect().await;
        let downloads = [
            download(&raw, "?u=6", "u=0").await,
            download(&raw, "", "u=5").await,
        ];
        assert_eq!(ends(downloads).await, [2, 1]);
    });
}

#[test]
fn a_late_urgent_response_overtakes() {
    run(async {
        let raw = connect().await;
        let _others = [download(&raw, "", "").await, download(&raw, "", "").await];
        sleep(ALONE / 2).await;
        let (began, urgent) = (
            Instant::now(),
            request("GET", "/bytes/10000", &[("priority", "u=0")]),
        );
        assert_eq!(raw.ask(&urgent).await, Answer::ok(pattern(0, 10_000)));
        assert!(began.elapsed() < ALONE / 3, "{:?}", began.elapsed());
    });
}

#[test]
fn a_stream_without_a_window_holds_up_no_other() {
    run(async {
        let network = Network::with(|client| _ = client.stream_receive_window(5000u32.into()));
        let raw = Raw::on(&network, &App::new()).await;
        let unread = raw
            .send(&request(
                "GET",
                &format!("/bytes/{LEN}"),
                &[("priority", "u=0")],
            ))
            .await;
        download(&raw, "", "u=7").await.await.unwrap();
        end_of(unread).await;
    });
}

#[test]
fn only_a_wide_window_brings_large_pieces() {
    run(async {
        for (loss, kib) in [(0.0, 480), (0.05, 112)] {
            let (network, app) = (Network::new(), App::new());
            network.set(|path| (path.delay, path.loss) = (Duration::from_millis(5), loss));
            let raw = Raw::on(&network, &app).await;
            assert!(raw.ask(&get("/bytes/2000000")).await == Answer::ok(pattern(0, 2_000_000)));
            assert_eq!(app.longest_piece.get(), kib << 10);
        }
    });
}

#[test]
fn a_response_that_is_sent_and_not_acknowledged_still_counts() {
    run(async {
        let (network, app, mut unread) = (Network::new(), App::new(), Vec::new());
        network.set(|path| path.delay = Duration::from_millis(5));
        let raw = Raw::on(&network, &app).await;
        raw.ask(&get("/bytes/4000000")).await;
        sleep(Duration::from_secs(1)).await;
        network.set(|path| path.delay = Duration::from_millis(200));
        let mut longest = Vec::new();
        for _ in 0..2 {
            unread.push(raw.send(&get("/bytes/491520")).await);
            sleep(Duration::from_millis(250)).await;
            longest.push(app.longest_piece.take() >> 10);
        }
        assert_eq!(longest, [480, 112]);
    });
}

#[test]
fn a_small_response_does_not_wait_for_a_download() {
    let with = |priority| vec![("priority", priority)];
    run(async {
        for (len, first, second) in [
            (1_000_000, vec![], vec![]),
            (1_000_000, with("u=3"), with("i")),
            (1_000_000, with("i"), with("u=3")),
            (4_000_000, with("u=0, i"), with("u=5")),
        ] {
            let raw = connect().await;
            let download = request("GET", &format!("/bytes/{len}"), &first);
            let download = spawn_local(answer(raw.send(&download).await));
            sleep(ALONE * (len / LEN) as u32 * 6 / 10).await;
            let (began, small) = (Instant::now(), request("GET", "/bytes/3", &second));
            assert_eq!(raw.ask(&small).await, Answer::ok(pattern(0, 3)));
            assert!(
                began.elapsed() < ALONE / 2,
                "{first:?} {:?}",
                began.elapsed()
            );
            assert!(!download.is_finished());
            assert!(download.await.unwrap() == Answer::ok(pattern(0, len)));
        }
    });
}

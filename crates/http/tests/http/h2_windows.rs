//! HTTP/2's windows in both roles, beside HTTP/1.1 on a long path, in simulated time.

use crate::app::App;
use crate::frames::*;
use crate::support::{LIMITS, Message, WIDE, next_head, run, serve_h1, serve_h2, write};
use manyshake_budget::{Budget, Permit, Pressure, set_pressure};
use manyshake_http::{Channel, Length, Method, Origin, Piece, Request, h1, h2};
use std::future::poll_fn;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, duplex, split};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until};

const LEN: usize = 20_000_000;
const RTT: Duration = Duration::from_millis(100);
/// 200 Mbit/s.
const TIME_PER_BYTE: Duration = Duration::from_nanos(40);

/// The other end of a path to `far`.
fn across_the_path(far: DuplexStream) -> Box<DuplexStream> {
    let (near, middle) = duplex(64 << 10);
    let ((from_near, to_near), (from_far, to_far)) = (split(middle), split(far));
    spawn_local(carry(from_near, to_far));
    spawn_local(carry(from_far, to_near));
    Box::new(near)
}

/// As TCP would, which starts at ten segments and doubles that in each round trip.
async fn carry(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin + 'static) {
    let (sender, mut in_flight) = unbounded_channel::<(Instant, Vec<u8>)>();
    spawn_local(async move {
        while let Some((arrival, bytes)) = in_flight.recv().await {
            sleep_until(arrival).await;
            to.write_all(&bytes).await.ok()?;
        }
        Some(())
    });
    let (mut free, mut credit, mut buffer) = (Instant::now(), 14_600, [0; 7300]);
    let mut acks = std::collections::VecDeque::new();
    while let Ok(len @ 1..) = from.read(&mut buffer).await {
        while credit < len {
            let (ack, acked): (Instant, usize) = acks.pop_front().unwrap();
            (free, credit) = (free.max(ack), credit + 2 * acked);
        }
        (free, credit) = (
            free.max(Instant::now()) + TIME_PER_BYTE * len as u32,
            credit - len,
        );
        acks.push_back((free + RTT, len));
        let _ = sender.send((free + RTT / 2, buffer[..len].into()));
        // A socket's buffer takes this much more.
        sleep_until(free - Duration::from_millis(10)).await;
    }
}

fn http1() -> h1::Connection {
    let io = across_the_path(serve_h1(&App::new(), 64 << 10).0);
    h1::Connection::new(io, LIMITS.head_bytes)
}

async fn http2() -> h2::Connection {
    let io = across_the_path(serve_h2(&App::new(), 64 << 10).0);
    (h2::Connection::new(io, "https", LIMITS.head_bytes).await).unwrap()
}

fn upload(path: &str) -> Request {
    Request {
        length: Length::Unknown,
        ..Request::new(Method::PUT, path.into(), "a".into())
    }
}

fn download(len: usize) -> Request {
    Request::new(Method::GET, format!("/bytes/{len}"), "a".into())
}

/// Sends a body of `len` bytes, and reads the response.
async fn time(origin: &mut impl Origin, len: usize) -> Duration {
    let began = Instant::now();
    write(origin, Piece::last(vec![7; len])).await.unwrap();
    let response = Message::response(origin).await.unwrap();
    assert_eq!(response.body.len(), if len > 0 { 2 } else { LEN });
    began.elapsed()
}

/// How many times as long as HTTP/1.1 it takes HTTP/2, on a new connection and then once more.
async fn slowdowns(request: Request, len: usize) -> Vec<f64> {
    let (mut old, mut times) = (http1(), Vec::new());
    for _ in 0..2 {
        old.start(&request);
        times.push(time(&mut old, len).await);
    }
    let (new, mut ratios) = (http2().await, Vec::new());
    for old in times {
        let new = time(&mut new.start(&request).unwrap(), len).await;
        eprintln!("HTTP/1.1 {old:?}, HTTP/2 {new:?}");
        ratios.push(new.div_duration_f64(old));
    }
    ratios
}

#[test]
fn an_upload_on_a_long_path_keeps_up_with_http1() {
    run(async {
        let ratios = slowdowns(upload("/"), LEN).await;
        assert!(ratios.iter().all(|&ratio| ratio < 1.15), "{ratios:?}");
    });
}

#[test]
fn a_download_from_a_distant_backend_keeps_up_with_http1() {
    run(async {
        let ratios = slowdowns(download(LEN), 0).await;
        assert!(ratios.iter().all(|&ratio| ratio < 1.15), "{ratios:?}");
    });
}

#[test]
fn under_pressure_no_window_grows() {
    set_pressure(Pressure::High);
    run(async {
        let at_first_size = RTT * (LEN >> 18) as u32;
        for (request, len) in [(upload("/"), LEN), (download(LEN), 0)] {
            assert!(time(&mut http2().await.start(&request).unwrap(), len).await > at_first_size);
        }
    });
}

#[test]
fn growth_comes_out_of_the_budget_and_goes_back() {
    Budget::new(8 << 20).install();
    let is_all_free = || Permit::default().try_grow(4 << 20);
    run(async {
        for (request, len) in [(upload("/"), LEN), (download(LEN), 0)] {
            let connection = http2().await;
            let mut stream = connection.start(&request).unwrap();
            let transfer = spawn_local(async move { time(&mut stream, len).await });
            sleep(12 * RTT).await;
            assert!(!is_all_free());
            transfer.await.unwrap();
            assert!(is_all_free());
        }
    });
}

#[test]
fn a_backend_connection_with_large_windows_takes_fewer_streams_until_it_rests() {
    run(async {
        let connection = http2().await;
        let mut stream = connection.start(&download(LEN)).unwrap();
        time(&mut stream, 0).await;
        assert!(!connection.has_room());
        drop(stream);
        sleep(Duration::from_secs(2)).await;
        let mut streams = Vec::new();
        while connection.has_room() {
            streams.push(connection.start(&download(300_000)).unwrap());
        }
        assert_eq!(streams.len(), 100);
        // No other is read.
        assert_eq!(
            Message::response(&mut streams[99])
                .await
                .unwrap()
                .body
                .len(),
            300_000
        );
    });
}

#[test]
fn a_slow_reader_leaves_a_backends_windows_small() {
    run(async {
        let connection = http2().await;
        let mut stream = connection.start(&download(LEN)).unwrap();
        next_head(&mut stream).await.unwrap();
        for _ in 0..200 {
            poll_fn(|cx| stream.poll_receive(cx, 16 << 10))
                .await
                .unwrap();
            sleep(RTT / 3).await;
        }
        let more = std::iter::from_fn(|| {
            connection
                .has_room()
                .then(|| connection.start(&download(1)))
        });
        assert_eq!(more.collect::<Vec<_>>().len(), 99);
    });
}

#[test]
fn stalled_uploads_do_not_stop_another() {
    run(async {
        for stalled in [4, 50] {
            let (connection, mut uploads) = (http2().await, Vec::new());
            for _ in 0..stalled {
                let mut stream = connection.start(&upload("/stuck")).unwrap();
                uploads.push(spawn_local(async move { time(&mut stream, 300_000).await }));
            }
            sleep(Duration::from_secs(10)).await;
            let other = time(&mut connection.start(&upload("/")).unwrap(), 3_000_000).await;
            assert!(other < 10 * RTT, "{other:?}");
        }
    });
}

#[test]
fn a_body_that_nobody_reads_gets_no_more_window() {
    run(async {
        let stuck = [
            (":method", "PUT"),
            (":scheme", "https"),
            (":authority", "a"),
            (":path", "/stuck"),
        ];
        let mut raw = Raw::new(&App::new(), WIDE, &[headers(1, &stuck, 0)]).await;
        sleep(RTT).await;
        let window = frame(DATA, 0, 1, &[0; 16 << 10]).repeat(16);
        let frames = raw.ask(&[frame(SETTINGS, ACK, 0, &[]), window]).await;
        assert!(frames.iter().all(|frame| frame.stream == 0));
    });
}

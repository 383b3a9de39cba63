//! What an HTTP/1 client is told.

use crate::app::App;
use crate::support::{LIMITS, WIDE, fields, read_text, run, serve_h1};
use manyshake_http::{Ending, Request};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// Sends `text` and closes. Returns the answer, how it ended, and what the handler was given.
async fn ask(text: &str) -> (String, Ending, Vec<Request>) {
    let app = App::new();
    let (mut io, server) = serve_h1(&app, WIDE);
    io.write_all(text.as_bytes()).await.unwrap();
    io.shutdown().await.unwrap();
    (
        read_text(&mut io).await,
        server.await.unwrap(),
        app.seen.take(),
    )
}

fn get(target: &str) -> String {
    format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n")
}

fn post(rest: &str) -> String {
    format!("POST / HTTP/1.1\r\nHost: a\r\n{rest}")
}

fn chunked(body: &str) -> String {
    post(&format!("Transfer-Encoding: chunked\r\n\r\n{body}"))
}

/// Neither `text` nor the request behind it may reach the handler.
async fn assert_refused(text: &str, status: u16) {
    let (answer, ending, seen) = ask(&format!("{text}{}", get("/next"))).await;
    assert!(
        answer.starts_with(&format!("HTTP/1.1 {status} ")),
        "{text:?}: {answer}"
    );
    assert!(answer.contains("\r\nConnection: close\r\n"), "{text:?}");
    assert_eq!((ending, seen.len()), (Ending::Clean, 0), "{text:?}");
}

#[test]
fn doubtful_fields_are_refused() {
    run(async {
        for lines in [
            "Content-Length: 5\r\nContent-Length: 6",
            "Content-Length: 5\r\nContent-Length: 5",
            "Content-Length: 5, 5",
            "Content-Length: +5",
            "Content-Length: 0x5",
            "Content-Length:",
            "Content-Length: 18446744073709551621",
            "Content-Length: 5\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding: gzip",
            "Content-Length: 5\r\nTransfer-Encoding: gzip",
            "Transfer-Encoding: , chunked",
            "Transfer-Encoding: chunked, identity",
            "Transfer-Encoding: identity",
            "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding: \x0bchunked",
            "Transfer-Encoding : chunked",
            "Transfer-Encoding:\r\n chunked",
            "A: b\nC: d",
            "A: b\rC: d",
            "A: \0",
            "A b: c",
            ": c",
            "Host: b",
        ] {
            assert_refused(&post(&format!("{lines}\r\n\r\n0\r\n\r\n")), 400).await;
        }
    });
}

#[test]
fn doubtful_chunks_are_refused() {
    run(async {
        for size in [
            "",
            "+1",
            "-1",
            "0x1",
            " 1",
            "1 1",
            "1 ",
            "g",
            "1;a\n",
            "1;\r",
            "10000000000000001",
        ] {
            assert_refused(&chunked(&format!("{size}\r\na\r\n0\r\n\r\n")), 400).await;
        }
        for body in [
            "1\na\r\n0\r\n\r\n",
            "1\r\na\n0\r\n\r\n",
            "1\r\nabc0\r\n\r\n",
            "0\r\n\n",
            "0\r\nA b\r\n\r\n",
        ] {
            assert_refused(&chunked(body), 400).await;
        }
        assert_refused(&chunked(&format!("1;{}\r\n", "a".repeat(2000))), 400).await;
    });
}

#[test]
fn doubtful_targets_and_hosts_are_refused() {
    run(async {
        for target in ["a", "*", "/a\x7fb", "/a b", "ftp://a/", "http://user@a/"] {
            assert_refused(&get(target), 400).await;
        }
        for line in [
            "A: b",
            "Host:",
            "Host: a,b",
            "Host: a/b",
            "Host: a:b",
            "Host: [a]",
        ] {
            assert_refused(&format!("GET / HTTP/1.1\r\n{line}\r\n\r\n"), 400).await;
        }
        assert_refused(
            "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            400,
        )
        .await;
        assert_refused("GET http://a/ HTTP/1.1\r\n\r\n", 400).await;
        assert_refused("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400).await;
        assert_refused("CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\n", 405).await;
    });
}

#[test]
fn heads_and_trailers_have_a_size_limit() {
    run(async {
        let head = |len: usize| {
            post(&format!(
                "A: {}\r\n\r\n",
                "b".repeat(len - post("A: \r\n\r\n").len())
            ))
        };
        assert_eq!(ask(&head(LIMITS.head_bytes)).await.0, OK);
        assert_refused(&head(LIMITS.head_bytes + 1), 431).await;
        assert_refused(&post(&"A: b\r\n".repeat(LIMITS.head_bytes / 6)), 431).await;
        let trailers = format!("0\r\nA: {}\r\n\r\n", "b".repeat(LIMITS.head_bytes));
        assert_eq!(ask(&chunked(&trailers)).await.1, Ending::Broken);
    });
}

#[test]
fn per_hop_fields_and_offers_of_http2_are_dropped() {
    run(async {
        let lines = "Connection: Upgrade, x-hop\r\nX-Hop: 1\r\nKeep-Alive: 1\r\nHTTP2-Settings: a\r\nKePt: b";
        for (offer, kept) in [
            ("websocket", true),
            ("h2c", false),
            ("websocket, H2C", false),
        ] {
            let (.., seen) = ask(&post(&format!("{lines}\r\nUpgrade: {offer}\r\n\r\n"))).await;
            assert_eq!(seen[0].fields, fields(&[("KePt", "b")]));
            assert_eq!(seen[0].upgrade, kept.then(|| offer.into()));
        }
    });
}

#[test]
fn an_absolute_target_overrides_the_host() {
    run(async {
        let (.., seen) = ask(&get("HTTPS://b:1?c")).await;
        assert_eq!((&*seen[0].host, &*seen[0].target), ("b:1", "/?c"));
    });
}

#[test]
fn responses_without_a_body_keep_the_connection() {
    run(async {
        for (request, end) in [
            (
                get("/status/200").replace("GET", "HEAD"),
                "Content-Length: 4\r\n\r\n",
            ),
            (get("/status/304"), "Content-Length: 4\r\n\r\n"),
            (get("/status/204"), "utf-8\r\n\r\n"),
        ] {
            let (answer, ..) = ask(&(request + &get("/"))).await;
            assert!(answer.ends_with(&format!("{end}{OK}")), "{answer}");
        }
    });
}

#[test]
fn an_old_client_gets_no_chunks_and_no_interim_response() {
    run(async {
        let requests =
            "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /hints HTTP/1.0\r\n\r\n";
        let first = OK.replace("Content", "Connection: keep-alive\r\nContent");
        let (answer, ending, _) = ask(requests).await;
        assert_eq!(
            answer,
            first + "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nlate"
        );
        assert_eq!(ending, Ending::Clean);
    });
}

#[test]
fn an_interim_response_does_not_wait_for_the_final_one() {
    run(async {
        let (mut io, start) = (serve_h1(&App::new(), WIDE).0, Instant::now());
        io.write_all(get("/hints").as_bytes()).await.unwrap();
        let mut first = Vec::with_capacity(1000);
        io.read_buf(&mut first).await.unwrap();
        assert!(first.starts_with(b"HTTP/1.1 103 ") && first.ends_with(b"\r\nLink: </a>\r\n\r\n"));
        assert_eq!(start.elapsed(), Duration::ZERO);
    });
}

#[test]
fn a_response_that_is_cut_or_of_the_wrong_length_breaks_the_connection() {
    run(async {
        for (request, end) in [
            (get("/cut"), "4\r\npart\r\n"),
            (get("/cut").replace("1.1", "1.0"), "\r\n\r\npart"),
        ] {
            let (answer, ending, _) = ask(&(request + &get("/"))).await;
            assert!(
                answer.ends_with(end) && ending == Ending::Broken,
                "{answer}"
            );
        }
        for target in ["/length/3", "/length/5"] {
            let (answer, ending, _) = ask(&get(target)).await;
            assert_eq!((&*answer, ending), ("", Ending::Broken));
        }
    });
}

#[test]
fn the_rest_of_a_body_that_was_answered_early_is_no_request() {
    run(async {
        let text = "PUT /status/413 HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n";
        let (answer, _, seen) = ask(&(text.to_owned() + &get("/"))).await;
        assert!(
            answer.contains("Connection: close") && seen.len() == 1,
            "{answer}"
        );
    });
}

#[test]
fn after_a_switch_bytes_pass_as_they_are() {
    run(async {
        let lines = "Upgrade: x\r\nConnection: Upgrade\r\n\r\nA b\n";
        let (answer, ending, _) = ask(&format!("GET /tunnel HTTP/1.1\r\nHost: a\r\n{lines}")).await;
        assert_eq!(
            answer,
            format!("HTTP/1.1 101 Switching Protocols\r\n{lines}")
        );
        assert_eq!(ending, Ending::Clean);
    });
}

#[test]
fn a_head_that_trickles_is_timed_from_its_first_byte() {
    run(async {
        let (mut io, start) = (serve_h1(&App::new(), WIDE).0, Instant::now());
        for byte in b"GET" {
            sleep(Duration::from_secs(3)).await;
            io.write_u8(*byte).await.unwrap();
        }
        assert!(read_text(&mut io).await.starts_with("HTTP/1.1 408 "));
        assert_eq!(start.elapsed(), Duration::from_secs(3) + LIMITS.head_time);
    });
}

#[test]
fn a_client_that_is_idle_or_does_not_read_is_dropped() {
    run(async {
        for (target, ending) in [("/", Ending::Clean), ("/bytes/9000", Ending::Broken)] {
            let ((mut io, server), start) = (serve_h1(&App::new(), 1000), Instant::now());
            io.write_all(get(target).as_bytes()).await.unwrap();
            assert_eq!(
                (server.await.unwrap(), start.elapsed()),
                (ending, LIMITS.idle_time)
            );
        }
    });
}

#[test]
fn only_a_few_empty_lines_may_come_before_a_head() {
    run(async {
        assert_eq!(
            ask(&format!("\r\n\r\n{}", get("/")).repeat(20)).await.0,
            OK.repeat(20)
        );
        assert_refused(&"\r\n".repeat(100), 400).await;
        assert!(ask("\n").await.0.starts_with("HTTP/1.1 400 "));
    });
}

//! Times the reading of an HTTP/1.1 request's head. `bench/run parse` compares two builds of it.

use manyshake_http::h1::parse_request;
use std::hint::black_box;
use std::time::Instant;

const SHORT: &str = "GET / HTTP/1.1\r\nHost: example.com\r\nAccept: */*\r\n\r\n";

const BROWSER: &str = "\
    GET /catalog/shoes/trail-runner-2?color=green&size=42&utm_source=newsletter HTTP/1.1\r\n\
    Host: www.example.com\r\n\
    Connection: keep-alive\r\n\
    sec-ch-ua: \"Chromium\";v=\"140\", \"Not=A?Brand\";v=\"24\"\r\n\
    sec-ch-ua-mobile: ?0\r\n\
    sec-ch-ua-platform: \"Linux\"\r\n\
    Upgrade-Insecure-Requests: 1\r\n\
    User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) \
    Chrome/140.0.0.0 Safari/537.36\r\n\
    Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,\
    image/apng,*/*;q=0.8\r\n\
    Sec-Fetch-Site: same-origin\r\n\
    Sec-Fetch-Mode: navigate\r\n\
    Sec-Fetch-Dest: document\r\n\
    Referer: https://www.example.com/catalog/shoes?page=2&sort=price\r\n\
    Accept-Encoding: gzip, deflate, br, zstd\r\n\
    Accept-Language: en-GB,en;q=0.9,de;q=0.8\r\n\
    Cookie: session=6f1c0b7e9a5d4c3b8e2f7a1d0c9b4e5f6a7b8c9d0e1f2a3b4c5d6e7f8091a2b3; theme=dark; \
    consent=necessary%2Cstatistics; cart=5b2e8c1f-7d4a-4e9b-a3c6-0f1e2d3c4b5a; \
    visitor=1.2.1234567890.1700000000\r\n\r\n";

const ROUNDS: usize = 25;
const HEADS_IN_A_ROUND: u32 = 20_000;

fn main() {
    for (name, head) in [("short", SHORT), ("browser", BROWSER)] {
        // The fastest round is the one that was disturbed least.
        let nanoseconds = (0..ROUNDS).map(|_| round(head)).fold(f64::MAX, f64::min);
        println!("{name} {} bytes {nanoseconds:.1} ns", head.len());
    }
}

/// Nanoseconds for one head.
fn round(head: &str) -> f64 {
    let start = Instant::now();
    for _ in 0..HEADS_IN_A_ROUND {
        let parsed = black_box(parse_request(black_box(head.as_bytes())));
        assert!(matches!(parsed, Ok(Some(parsed)) if parsed.len == head.len()));
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(HEADS_IN_A_ROUND)
}

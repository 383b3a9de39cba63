//! Long responses that the kernel moves from a plain backend to a plain client.

use super::{LOG, get, wait_for_access_line};
use crate::support::http::{Connection, Cut, HttpBackend, Message, Protocol, RawHttp1, Version};
use crate::support::*;
use std::io::{Read, Write};
use std::thread;

fn start(url: &str, site: &str) -> Server {
    let own = "names = 'a.test'\nlisten = '127.0.0.1:0'\ntls = false";
    let config = format!("{LOG}[[site]]\n{own}\nto = '{url}'\n{site}\n");
    Setup::new().config(config).start()
}

fn connect(server: &Server) -> Connection {
    Version::Http1.plain(dial(server.address))
}

/// A body that differs for each length.
fn body(len: usize) -> Vec<u8> {
    random_bytes(len as u64, len)
}

/// Answers `/LENGTH`.
fn backend() -> HttpBackend {
    HttpBackend::new(Protocol::Http)
        .answer(|request| Message::ok(body(request.target[1..].parse().unwrap())))
}

/// A worker opens a pipe for its first splice.
fn pipe_ends(server: &Server) -> usize {
    let links = std::fs::read_dir(server.proc_path("fd")).unwrap();
    let targets = links.filter_map(|link| std::fs::read_link(link.unwrap().path()).ok());
    targets
        .filter(|target| target.to_string_lossy().starts_with("pipe:"))
        .count()
}

#[test]
fn bodies_of_every_length_arrive_whole_are_counted_and_leave_both_connections_fit() {
    let backend = backend();
    let server = start(backend.url(), "");
    let (mut client, before) = (connect(&server), pipe_ends(&server));
    for len in [9 << 20, 1, 16_383, 300_001, 0, 20_480, 65_536, 3 << 20, 7] {
        let response = client.fetch(&Message::get(&format!("/{len}")));
        assert_same(&response.body, &body(len));
        wait_for_access_line(&server, &format!("127.0.0.1 a.test 200 {len}"));
    }
    assert_eq!(backend.connections(), 1);
    assert_eq!(pipe_ends(&server), before + 2);
}

#[test]
fn slow_fast_and_vanishing_clients_each_get_their_own_bytes() {
    let backend = backend();
    let server = start(backend.url(), "");
    thread::scope(|scope| {
        for number in 0..12 {
            let (mut socket, len) = (dial(server.address), (8 << 20) + number);
            scope.spawn(move || {
                write!(socket, "GET /{len} HTTP/1.0\r\n\r\n").unwrap();
                let mut got = Vec::new();
                if number % 3 > 0 {
                    for _ in 0..20 {
                        (&socket).take(50_000).read_to_end(&mut got).unwrap();
                        thread::sleep(std::time::Duration::from_millis(10));
                    }
                }
                if number % 3 < 2 {
                    socket.read_to_end(&mut got).unwrap();
                    let head_len = got.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
                    assert_same(&got[head_len..], &body(len));
                }
            });
        }
    });
}

#[test]
fn a_body_that_is_cut_short_is_seen_to_be() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = start(backend.url(), "");
    let (mut front, mut back) = (connect(&server).send(&get("a")), backend.accept());
    back.start_response(&Message::response(200).field("content-length", "1000000"));
    front.head();
    for _ in 0..9 {
        back.send(body(100_000));
        front.assert_receives(body(100_000));
    }
    drop(back);
    assert_eq!(front.body(), Err(Cut));
}

#[test]
fn what_a_backend_sends_past_its_length_reaches_nobody() {
    let backend = Backend::tcp().serve(|mut socket| {
        socket.read_exact(&mut [0; 16])?;
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2000000\r\n\r\n")?;
        let forged = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged";
        socket.write_all(&[&body(2_000_000)[..], forged].concat())?;
        socket.read_to_end(&mut Vec::new()).map(drop)
    });
    let server = start(&format!("http://{}", backend.url()), "");
    let client = RawHttp1::new(dial(server.address));
    for _ in 0..3 {
        client.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        assert_same(&client.response().body, &body(2_000_000));
    }
}

#[test]
fn compression_still_gets_all_of_a_body() {
    let text = b"0123456789".repeat(300_000);
    let page = Message::ok(&text).field("content-type", "text/html");
    let backend = HttpBackend::new(Protocol::Http).answer(move |_| page.clone());
    let server = start(backend.url(), "compress = true");
    let mut client = connect(&server);
    let response = client.fetch(&Message::get("/").field("accept-encoding", "zstd"));
    assert_same(&zstd::decode_all(&response.body[..]).unwrap(), &text);
    assert_same(&client.fetch(&Message::get("/")).body, &text);
}

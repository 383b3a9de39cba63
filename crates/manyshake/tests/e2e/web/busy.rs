//! A worker that finds many sockets ready at once, and so batches its reads and writes.

use crate::support::http::{HttpBackend, Message, Protocol, RawHttp1};
use crate::support::*;
use std::io::Write;

const CLIENTS: usize = 16;

/// Each response is short enough for a batch, and differs from every other.
fn body(number: usize) -> Vec<u8> {
    random_bytes(number as u64, 6000 + number % 1500)
}

fn start() -> (Server, HttpBackend) {
    let backend = HttpBackend::new(Protocol::Http)
        .answer(|request| Message::ok(body(request.target[1..].parse().unwrap())));
    let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
    (server, backend)
}

/// Each client sends `count` requests at once, of which the last asks for a close.
fn pipeline(server: &Server, count: usize) -> Vec<Client> {
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| server.connect()).collect();
    server.while_frozen(|| {
        for (own, client) in clients.iter_mut().enumerate() {
            let request = |number| format!("GET /{} HTTP/1.1\r\nHost: a\r\n", own * count + number);
            let requests: Vec<_> = (0..count).map(request).collect();
            let all = requests.join("\r\n") + "Connection: close\r\n\r\n";
            client.write_all(all.as_bytes()).unwrap();
            client.flush().unwrap();
        }
    });
    clients
}

fn assert_answered(clients: Vec<Client>, count: usize) {
    for (own, client) in clients.into_iter().enumerate() {
        let client = RawHttp1::new(client);
        for number in 0..count {
            assert_same(&client.response().body, &body(own * count + number));
        }
        assert_eq!(client.end(), End::Clean);
    }
}

#[test]
fn a_close_follows_the_last_response() {
    let (server, _backend) = start();
    assert_answered(pipeline(&server, 1), 1);
}

#[test]
fn clients_that_read_only_once_their_sockets_are_full_lose_nothing() {
    const COUNT: usize = 700;
    let (server, _backend) = start();
    let clients = pipeline(&server, COUNT);
    let mut last = 0;
    wait_until("the server can send no more", || {
        std::thread::sleep(std::time::Duration::from_millis(100));
        let sent = server.metric("requests_total");
        sent > 0 && std::mem::replace(&mut last, sent) == sent
    });
    assert_answered(clients, COUNT);
}

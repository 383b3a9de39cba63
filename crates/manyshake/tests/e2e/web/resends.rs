//! Requests that a backend did not process.

use super::Proxy;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use h2::Reason;
use std::io;
use std::net::{SocketAddr, TcpStream};

#[test]
fn a_refused_stream_is_sent_again_with_its_body_and_trailers() {
    for protocol in [Protocol::H2c, Protocol::HttpsH2] {
        let proxy = Proxy::with(protocol, "", "");
        for version in Version::each() {
            for len in [0, 10, 200_000] {
                let body = random_bytes(1, len);
                let request = Message::post("/").body(&body).trailer("sum", "1");
                let (mut front, mut back) = proxy.ask(version, &request);
                for _ in 0..2 {
                    back.reset(Reason::REFUSED_STREAM);
                    back = proxy.backend.accept();
                    let again = back.whole_request();
                    assert_same(&again.body, &body);
                    assert_eq!(again.trailers.get("sum"), Some("1"));
                }
                back.respond(&Message::ok("done"));
                assert_eq!(front.response().text(), "done");
            }
        }
    }
}

#[test]
fn an_upload_that_is_refused_midway_goes_on_where_it_was() {
    let proxy = Proxy::with(Protocol::H2c, "", "");
    for version in Version::each() {
        let head = Message::post("/").field("content-type", "text/plain");
        let (mut front, mut back) = proxy.begin(version, &head);
        for part in ["a", "b"] {
            front.send(part);
            back.assert_receives(part);
        }
        back.reset(Reason::REFUSED_STREAM);
        let mut back = proxy.backend.accept();
        front.send("c");
        front.finish();
        assert_eq!(back.whole_request().text(), "abc");
    }
}

#[test]
fn what_may_have_been_processed_or_was_not_kept_gets_502() {
    let proxy = Proxy::with(Protocol::H2c, "", "");
    for (len, reason) in [
        (10, Reason::INTERNAL_ERROR),
        (10, Reason::HTTP_1_1_REQUIRED),
        (300_000, Reason::REFUSED_STREAM),
    ] {
        let request = Message::post("/").body(random_bytes(1, len));
        let mut front = Version::Http1.connect(&proxy.server).send(&request);
        let mut back = proxy.backend.accept();
        back.whole_request();
        back.reset(reason);
        assert_eq!(front.response().status, 502);
    }
}

#[test]
fn a_backend_that_refuses_everything_is_asked_four_times() {
    let proxy = Proxy::with(Protocol::H2c, "", "");
    let mut front = (Version::Http1.connect(&proxy.server)).send(&Message::post("/"));
    for _ in 0..4 {
        proxy.backend.accept().reset(Reason::REFUSED_STREAM);
    }
    assert_eq!(front.response().status, 502);
    wait_until("the two that were made for it are closed", || {
        proxy.backend.closed_connections() == 2
    });
}

/// Passes each connection to `h2` if its hello offers that, and otherwise to `h1`.
fn by_alpn(h1: &HttpBackend, h2: &HttpBackend) -> Backend {
    let address = |backend: &HttpBackend| backend.url()["https://".len()..].parse().unwrap();
    let addresses: [SocketAddr; 2] = [h1, h2].map(address);
    Backend::tcp().serve(move |socket| {
        let (mut front, mut hello) = (TcpStream::from(socket), Vec::new());
        hello.extend(read_exactly(&mut front, 5));
        let len = u16::from_be_bytes([hello[3], hello[4]]);
        hello.extend(read_exactly(&mut front, len.into()));
        let offers_h2 = has_bytes(&hello, b"\x02h2\x08http/1.1");
        let back = TcpStream::connect(addresses[usize::from(offers_h2)])?;
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &back, &mut &front));
            io::copy(&mut io::Read::chain(&hello[..], &front), &mut &back)?;
            back.shutdown(std::net::Shutdown::Both)
        })
    })
}

#[test]
fn a_backend_that_requires_http1_gets_it_from_then_on_but_for_grpc() {
    for version in Version::each() {
        let h1 = HttpBackend::new(Protocol::Https).answer(|request| Message::ok(request.body));
        let h2 = HttpBackend::new(Protocol::HttpsH2);
        let both = by_alpn(&h1, &h2);
        let site = format!("to = 'https://{}'\nbackend_ca = 'ca.pem'", both.url());
        let server = Setup::site("", &site).start();
        let mut client = version.connect(&server);
        let mut front = client.send(&Message::post("/").body("first"));
        h2.accept().reset(Reason::HTTP_1_1_REQUIRED);
        assert_eq!(front.response().text(), "first");
        server.reload();
        let second = Message::post("/").body("second");
        assert_eq!(client.fetch(&second).text(), "second");
        let _call = client.send(&Message::post("/call").field("content-type", "application/grpc"));
        assert_eq!(h2.accept().request.target, "/call");
    }
}

#[test]
fn a_request_that_meets_a_closed_http2_connection_before_it_is_written_is_sent_on_another() {
    let backend = HttpBackend::new(Protocol::H2c).answer(|request| Message::ok(request.body));
    let address: SocketAddr = backend.url()["h2c://".len()..].parse().unwrap();
    let (sender, sockets) = std::sync::mpsc::channel();
    let relay = Backend::tcp().serve(move |front| {
        let back = TcpStream::connect(address)?;
        sender.send(front.try_clone()?).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &back, &mut &front));
            io::copy(&mut &front, &mut &back).map(drop)
        })
    });
    let server = Setup::site("", &format!("to = 'h2c://{}'", relay.url())).start();
    let (mut client, request) = (Version::Http1.connect(&server), Message::post("/"));
    assert_eq!(client.fetch(&request).status, 200);
    let mut front = server.while_frozen(|| {
        let front = client.send(&request);
        let pooled = sockets.recv().unwrap();
        pooled.shutdown(std::net::Shutdown::Both).unwrap();
        front
    });
    assert_eq!(front.response().status, 200);
}

//! Open QUIC connections through a reload, a shutdown and an upgrade.

use super::handshakes::assert_refused;
use super::settings::has_udp_socket;
use super::*;
use crate::support::http::Exchange;
use crate::support::quic::PendingQuic;
use quinn::{ConnectionError, TransportErrorCode};
use std::thread::{JoinHandle, spawn};

const H3_NO_ERROR: u32 = 0x100;

/// A response that the backend has begun.
struct Download(Exchange, JoinHandle<Vec<u8>>);

impl Download {
    fn start(quic: &Quic, backend: &HttpBackend) -> Self {
        let quic = quic.clone();
        let client = spawn(move || quic.get("/"));
        let mut exchange = backend.accept();
        exchange.start_response(&Message::response(200));
        Self(exchange, client)
    }

    /// It is longer than a congestion window, so the client's acknowledgements must get through.
    fn finish(mut self) {
        let body = random_bytes(5, 500_000);
        self.0.send(&body);
        self.0.finish();
        assert_same(&self.1.join().unwrap(), &body);
    }
}

#[track_caller]
fn assert_closes_in_order(quic: &Quic) {
    match quic.closed() {
        ConnectionError::ApplicationClosed(close) => {
            assert_eq!(close.error_code, H3_NO_ERROR.into())
        }
        other => panic!("{other}"),
    }
}

fn wait_until_refusing(server: &Server) {
    wait_until("it refuses", || {
        PendingQuic::new(&Tls::new(), server.address)
            .finish()
            .is_err()
    });
    assert_refused(&Tls::new(), server, TransportErrorCode::CONNECTION_REFUSED);
}

#[test]
fn a_shutdown_finishes_requests_and_refuses_new_connections() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = proxy(&backend, "timeouts.shutdown = '10m'").start();
    let [busy, idle] = [(); 2].map(|()| Quic::connect(&Tls::new(), server.address));
    let download = Download::start(&busy, &backend);
    server.wait_for_metric(BY_QUIC, 2);
    server.signal("TERM");
    assert_closes_in_order(&idle);
    wait_until_refusing(&server);
    download.finish();
    assert_closes_in_order(&busy);
    server.wait().succeeds();
}

#[test]
fn an_open_connection_gets_the_routes_of_a_reload() {
    let [old, new] = ["old", "new"].map(HttpBackend::saying);
    let server = proxy(&old, "").start();
    let quic = Quic::connect(&Tls::new(), server.address);
    assert_eq!(quic.get("/"), b"old");
    server.edit(old.url(), new.url());
    server.reload();
    assert_eq!(quic.get("/"), b"new");
    assert_eq!(server.metric(BY_QUIC), 1);
}

#[test]
fn a_reload_turns_http3_off_once_its_requests_are_finished_and_on_again() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = proxy(&backend, "http3 = true").start();
    let quic = Quic::connect(&Tls::new(), server.address);
    let download = Download::start(&quic, &backend);
    server.edit("http3 = true", "http3 = false");
    server.reload();
    wait_until_refusing(&server);
    download.finish();
    assert_closes_in_order(&quic);
    wait_until("the socket is closed", || !has_udp_socket(&server));

    server.edit("http3 = false", "http3 = true");
    server.reload();
    Download::start(&Quic::connect(&Tls::new(), server.address), &backend).finish();
}

#[test]
fn after_an_upgrade_the_old_process_finishes_its_requests_while_the_new_one_serves() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = proxy(&backend, "").args(["--workers", "2"]).start();
    let quics = [(); 3].map(|()| Quic::connect(&Tls::new(), server.address));
    // Two in a row, so that the first process's datagrams pass through both of the others.
    let first = Download::start(&quics[0], &backend);
    server.wait_for_metric(BY_QUIC, 3);
    let heir = Successor::of(&server, |name| server.signal(name));
    assert_closes_in_order(&quics[1]);
    assert_closes_in_order(&quics[2]);
    let of_the_second = Quic::connect(&Tls::new(), server.address);
    let second = Download::start(&of_the_second, &backend);
    let _last = Successor::of(&server, |name| heir.signal(name));
    Download::start(&Quic::connect(&Tls::new(), server.address), &backend).finish();
    first.finish();
    second.finish();
    assert_closes_in_order(&quics[0]);
    assert_closes_in_order(&of_the_second);
    server.wait().succeeds();
}

#[test]
fn a_process_between_two_upgrades_stays_for_the_requests_of_the_first_and_no_longer() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = proxy(&backend, "").start();
    let quic = Quic::connect(&Tls::new(), server.address);
    let download = Download::start(&quic, &backend);
    // This keeps the first process alive, and needs nothing of the second.
    let on_tcp =
        crate::support::http::RawHttp1::send(&server, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut unanswered = backend.accept();
    let middle = Successor::of(&server, |name| server.signal(name));
    let _last = Successor::of(&server, |name| middle.signal(name));
    let proc = |name| format!("/proc/{}/{name}", middle.0);
    wait_until("the second process has no workers", || {
        let mut threads = std::fs::read_dir(proc("task"))
            .into_iter()
            .flatten()
            .flatten();
        !threads.any(|thread| {
            let name = std::fs::read_to_string(thread.path().join("comm"));
            name.is_ok_and(|name| name.starts_with("worker"))
        })
    });
    download.finish();
    assert_closes_in_order(&quic);
    wait_until("the second process has ended", || {
        let status = std::fs::read_to_string(proc("status"));
        status.ok().is_none_or(|status| status.contains("zombie"))
    });
    unanswered.start_response(&Message::response(200));
    unanswered.finish();
    assert_eq!(on_tcp.response().status, 200);
}

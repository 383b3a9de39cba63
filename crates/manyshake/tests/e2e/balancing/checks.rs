//! The kinds of health check, and what follows from them.

use super::{answers, start, with_backup};
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// A server for checks, the status that it gives, and its port.
fn agent(protocol: Protocol, first: u16) -> (HttpBackend, Arc<AtomicU16>, String) {
    let status = Arc::new(AtomicU16::new(first));
    let shared = status.clone();
    let agent = HttpBackend::new(protocol).answer(move |request| match &*request.target {
        "/primary" => Message::response(shared.load(Relaxed)),
        _ => Message::response(404),
    });
    let port = agent.url().rsplit_once(':').unwrap().1.into();
    (agent, status, port)
}

#[test]
fn a_tcp_backend_that_fails_a_required_check_is_never_used_and_loses_its_connections() {
    for (protocol, tls, trust) in [
        (Protocol::Http, false, ""),
        (Protocol::Https, true, "backend_ca = 'ca.pem'"),
        (Protocol::HttpsH2, true, "backend_ca = 'ca.pem'"),
    ] {
        let (database, (_agent, status, port)) = (Backend::tcp(), agent(protocol, 503));
        let server = start(&format!(
            "to = '{}'\n{trust}\nhealth_check = {{ path = '/primary', port = {port}, tls = {tls}, \
             interval = '20ms', required = true }}",
            database.url()
        ));
        let refusal = End::Alert(rustls::AlertDescription::InternalError);
        assert_eq!(read_to_end(server.connect()).1, refusal);
        server.wait_for_line(&[database.url(), "is down", "503"]);

        status.store(200, Relaxed);
        server.wait_for_log("up again");
        let mut client = server.connect();
        client.write_all(b"write").unwrap();
        let first = database.accept();
        assert_eq!(read_exactly(&first, 5), b"write");
        status.store(503, Relaxed);
        assert_ne!(read_to_end(client).1, End::Clean);
        assert_eq!(read_to_end(&first), (vec![], End::Reset));
    }
}

#[test]
fn the_first_request_waits_for_the_first_required_check() {
    let (app, agent) = (HttpBackend::saying("a"), HttpBackend::new(Protocol::Http));
    let port = agent.url().rsplit_once(':').unwrap().1;
    let check = format!("{{ path = '/', port = {port}, interval = '1h', required = true }}");
    for (health, status) in [(200, 200), (500, 503)] {
        let server = start(&format!("to = '{}'\nhealth_check = {check}", app.url()));
        let mut front = Version::Http1.connect(&server).send(&Message::post("/"));
        agent.accept().respond(&Message::response(health));
        assert_eq!(front.response().status, status);
    }
    assert_eq!(app.connections(), 1);
}

#[test]
fn a_check_over_tls_with_no_request_verifies_the_certificate() {
    let backend = HttpBackend::new(Protocol::Https);
    let server = start(&format!(
        "to = '{}'\nbackend_ca = 'ca.pem'\nbackend_name = 'wrong.test'
         health_check = {{ tls = true, interval = '20ms' }}",
        backend.url()
    ));
    server.wait_for_line(&["is down", "wrong.test"]);
}

#[test]
fn a_backend_that_goes_down_loses_its_idle_connections_and_its_waiting_gets() {
    for protocol in Protocol::each_plain() {
        let (health, b) = (Arc::new(AtomicU16::new(200)), HttpBackend::saying("b"));
        let (status, (sender, hung)) = (health.clone(), std::sync::mpsc::channel());
        let a = HttpBackend::new(protocol).serve(move |mut back| {
            back.whole_request();
            match &*back.request.target {
                "/hang" => sender.send(back).unwrap(),
                "/up" => back.respond(&Message::response(status.load(Relaxed))),
                _ => back.respond(&Message::ok(back.connection.to_string())),
            }
        });
        let check = "health_check = { path = '/up', interval = '50ms' }";
        let server = start(&(with_backup(a.url(), b.url()) + check));
        let mut front = Version::Http1.connect(&server).send(&Message::get("/hang"));
        let (_held, pooled) = (hung.recv().unwrap(), answers(&server, 1));
        health.store(503, Relaxed);
        assert_eq!(front.response().text(), "b");
        health.store(200, Relaxed);
        server.wait_for_log("up again");
        let fresh = answers(&server, 1);
        assert!(fresh != "b" && fresh != pooled, "{fresh}");
    }
}

//! How connections to HTTP backends begin and end.

use super::start;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};

#[test]
fn a_connection_that_the_backend_will_not_keep_is_reset_so_that_its_port_is_free() {
    let backend = Backend::tcp();
    let server = start(&format!("to = 'http://{}'", backend.url()));
    let mut front = Version::Http1.connect(&server).send(&Message::get("/"));
    let mut back = backend.accept();
    let mut lines = BufReader::new(&back).lines();
    while !lines.next().unwrap().unwrap().is_empty() {}
    let response = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\na";
    back.write_all(response).unwrap();
    assert_eq!(front.response().text(), "a");
    let end = back.read(&mut [0]).map_err(|error| error.kind());
    assert_eq!(end, Err(ErrorKind::ConnectionReset));
}

#[test]
fn the_key_for_backends_is_never_served() {
    let backend = HttpBackend::new(Protocol::Https).answer(|_| Message::ok("a"));
    let site = format!(
        "root = '.'\n[[site.route]]\npath = '/app'\nto = '{}'\nbackend_ca = 'ca.pem'
         backend_cert = 'own.crt'\nbackend_key = 'own.key'",
        backend.url()
    );
    let setup = Setup::site("", &site).file("own.crt", Key::P384.cert_pem(&["proxy.test"]));
    let server = setup.file("own.key", Key::P384.key_pem()).start();
    let status = |path| Version::Http1.fetch(&server, &Message::get(path)).status;
    assert_eq!(
        ["/app", "/own.crt", "/own.key"].map(status),
        [200, 404, 404]
    );
}

//! What a FastCGI backend may send, and php-fpm would not.

use super::with_files;
use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::{Backend, Server, has_bytes};
use std::io::{Read, Write};

const END: &[u8] = b"\x01\x03\0\x01\0\x08\0\0\0\0\0\0\0\0\0\0";

fn record(kind: u8, content: &str) -> Vec<u8> {
    let header = [1, kind, 0, 1, 0, content.len() as u8, 3, 0];
    [&header, content.as_bytes(), &[0; 3]].concat()
}

fn server(backend: &Backend) -> Server {
    let site = format!("root = 'www'\nto = 'fastcgi://{}'", backend.address());
    with_files(&site, "index.php").start()
}

/// The backend answers a small request, which it must get in one piece, with `bytes`.
fn answer(server: &Server, backend: &Backend, bytes: &[u8]) -> Message {
    let mut client = Version::Http1.connect(server);
    let mut exchange = client.send(&Message::post("/").field("proxy", "a").body("hi"));
    let (mut socket, mut request) = (backend.accept(), [0; 4096]);
    let len = socket.read(&mut request).unwrap();
    assert!(request[..len].ends_with(b"\x01\x05\0\x01\0\x02\0\0hi\x01\x05\0\x01\0\0\0\0"));
    assert!(!has_bytes(&request, b"HTTP_PROXY"));
    socket.write_all(bytes).unwrap();
    drop(socket);
    exchange.response()
}

#[test]
fn a_head_is_read_as_cgi_has_it_and_a_bad_one_is_502() {
    let backend = Backend::tcp();
    let server = server(&backend);
    let whole = |output| [record(6, output), END.into()].concat();
    for (bytes, status, text) in [
        (whole("Location: /a\n\n"), 302, ""),
        (whole("status: 201\r\nLocation: /a\r\n\r\nb"), 201, "b"),
        (
            whole("Transfer-Encoding: chunked\r\n\r\nplain"),
            200,
            "plain",
        ),
        (whole("Content-Length: 2\r\n\r\nabcd"), 200, "ab"),
        (
            [record(6, "A: b\r"), record(7, "e"), whole("\n\r\nc")].concat(),
            200,
            "c",
        ),
    ] {
        let response = answer(&server, &backend, &bytes);
        assert_eq!((response.status, response.text()), (status, text));
        assert_eq!(response.fields.get("status"), None);
    }
    for bytes in [
        b"HTTP/1.1 200 OK\r\n\r\n".into(),
        whole("Status: 101\r\n\r\n"),
        whole("Status: 2000\r\n\r\n"),
        whole("no head"),
        record(6, "A: b\r\n"),
        b"\x01\x03\0\x01\0\x08\0\0\0\0\0\0\x02\0\0\0".into(),
    ] {
        assert_eq!(answer(&server, &backend, &bytes).status, 502);
    }
}

#[test]
fn a_flood_of_stderr_does_not_flood_the_log() {
    let backend = Backend::tcp();
    let server = server(&backend);
    let bytes = [record(7, "noise").repeat(1000), record(6, "\n"), END.into()].concat();
    assert_eq!(answer(&server, &backend, &bytes).status, 200);
    crate::support::wait_until("it is logged", || server.log().contains("noise"));
    assert!(server.log().matches("noise").count() <= 100);
}

#[test]
fn what_a_scripts_own_rule_has_copied_outlasts_an_internal_redirect() {
    let (php, store) = (Backend::tcp(), HttpBackend::new(Protocol::Http));
    let service = HttpBackend::new(Protocol::Http)
        .answer(|_| Message::ok("").field("authorization", "granted"));
    let site = format!(
        "root = 'www'\nto = 'fastcgi://{}'\n\
        [[site.route]]\npath = '/index.php'\nforward_auth = {{ url = '{}', copy = 'Authorization' }}\n\
        [[site.route]]\npath = '/store'\nto = '{}'\ninternal = true",
        php.address(),
        service.url(),
        store.url()
    );
    let server = with_files(&site, "index.php").start();
    let request = Message::get("/").field("authorization", "forged");
    let _front = Version::Http1.connect(&server).send(&request);
    let mut socket = php.accept();
    let redirect = record(6, "X-Accel-Redirect: /store\r\n\r\n");
    socket.write_all(&[&redirect, END].concat()).unwrap();
    assert_eq!(
        store.accept().request.fields.all("authorization"),
        ["granted"]
    );
}

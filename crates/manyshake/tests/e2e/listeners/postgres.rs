//! `tls = "postgres"`. The real client and server are among the interop tests.

use super::{setup, unused_address};
use crate::support::*;
use rustls::AlertDescription;
use std::io::Write;
use std::net::TcpStream;

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const GSSENC_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
const CANCEL_REQUEST: &[u8] = b"\0\0\0\x10\x04\xd2\x16\x2epid!key!";
const STARTUP: &[u8] = b"\0\0\0\x11\0\x03\0\0user\0me\0\0";

fn site(listen: &str, more: &str) -> String {
    format!("[[site]]\nlisten = '{listen}'\ntls = 'postgres'\ncert = 'all.pem'\n{more}\n")
}

fn start(backend: &Backend) -> Server {
    setup(&site("127.0.0.1:0", &format!("to = '{}'", backend.url()))).start()
}

/// Sends each request, and expects its answer.
fn negotiate(server: &Server, steps: &[(&[u8], &[u8])]) -> TcpStream {
    let socket = dial(server.address);
    for (request, answer) in steps {
        trickle(&socket, request, 3);
        assert_eq!(read_exactly(&socket, 1), *answer);
    }
    socket
}

#[test]
fn tls_starts_after_a_request_for_it_or_directly_with_the_protocols_name() {
    let backend = Backend::echo();
    let server = start(&backend);
    let (ssl, gss) = ((SSL_REQUEST, &b"S"[..]), (GSSENC_REQUEST, &b"N"[..]));
    let named = Tls::new().alpn(&["postgresql"]);
    for (tls, steps) in [
        (&Tls::new(), &[ssl][..]),
        (&named, &[ssl]),
        (&Tls::new(), &[gss, ssl]),
        (&named, &[]),
    ] {
        let mut client = tls.over(negotiate(&server, steps)).handshake().unwrap();
        client.assert_echoes(STARTUP);
    }
    let refused = End::Alert(AlertDescription::NoApplicationProtocol);
    assert_eq!(read_to_end(server.connect()).1, refused);
    let other = Tls::new().alpn(&["h2"]).over(dial(server.address));
    assert_eq!(End::from(other.handshake().err().unwrap()), refused);
}

#[test]
fn nothing_without_tls_reaches_the_backend_and_the_client_is_told_why() {
    let backend = Backend::tcp();
    let server = start(&backend);
    let gss = [(GSSENC_REQUEST, &b"N"[..])];
    for (steps, bytes, why) in [
        (&[][..], STARTUP, "sslmode=require"),
        (&gss, STARTUP, "sslmode=require"),
        (&[], &[SSL_REQUEST, STARTUP].concat(), "unencrypted data"),
        (&gss, GSSENC_REQUEST, "PostgreSQL protocol"),
        (&[], b"\0\x01\0\0\x04\xd2\x16\x2e", "PostgreSQL protocol"),
        (&[], b"GET / HTTP/1.1\r\n\r\n", "PostgreSQL protocol"),
    ] {
        let mut socket = negotiate(&server, steps);
        socket.write_all(bytes).unwrap();
        let (reply, _) = read_to_end(socket);
        assert_eq!(reply[..5], [b'E', 0, 0, 0, reply.len() as u8 - 1]);
        assert!(
            has_bytes(&reply, why.as_bytes()),
            "{}",
            reply.escape_ascii()
        );
    }
    let mut socket = negotiate(&server, &[(SSL_REQUEST, b"S")]);
    socket.write_all(STARTUP).unwrap();
    assert_eq!(read_to_end(socket).0, b"");
    backend.listener.set_nonblocking(true).unwrap();
    assert!(backend.listener.accept().is_err());
}

#[test]
fn a_cancel_request_reaches_each_backend_that_may_run_the_query() {
    let [one, two, other, closed] = [(); 4].map(|()| Backend::tcp());
    let address = unused_address().to_string();
    let sites = site(
        &address,
        &format!("names = 'a.test'\nto = ['{}', '{}']", one.url(), two.url()),
    ) + &site(
        &address,
        &format!("names = 'b.test'\nto = '{}'", other.url()),
    ) + &site(
        &address,
        &format!("names = 'c.test'\nto = '{}'\ndeny = 'all'", closed.url()),
    );
    let server = setup(&sites).start();
    let assert_cancel = |backends: &[&Backend]| {
        for backend in backends {
            assert_eq!(read_exactly(backend.accept(), 16), CANCEL_REQUEST);
        }
    };
    let socket = dial(server.address);
    trickle(&socket, CANCEL_REQUEST, 5);
    assert_cancel(&[&one, &two, &other]);
    assert_eq!(read_to_end(socket), (vec![], End::Clean));

    let with_tls = |message| {
        let socket = negotiate(&server, &[(SSL_REQUEST, b"S")]);
        let mut client = Tls::new().name("a.test").over(socket).handshake().unwrap();
        trickle(&mut client, message, 5);
        client
    };
    let client = with_tls(CANCEL_REQUEST);
    assert_cancel(&[&one, &two]);
    assert_eq!(read_to_end(client), (vec![], End::Clean));
    for backend in [&other, &closed] {
        backend.listener.set_nonblocking(true).unwrap();
        assert!(backend.listener.accept().is_err());
    }

    let echo = |socket: socket2::Socket| std::io::copy(&mut &socket, &mut &socket).map(drop);
    let _serving = [one.serve(echo), two.serve(echo)];
    assert_eq!(read_exactly(with_tls(STARTUP), STARTUP.len()), STARTUP);
}

#[test]
fn a_cancel_request_that_hangs_gives_way_and_a_client_beyond_the_limit_is_told() {
    let backend = Backend::tcp();
    let own = site("127.0.0.1:0", &format!("to = '{}'", backend.url()));
    let server = setup(&format!("limits.handshakes = 1\n{own}")).start();
    let mut canceller = dial(server.address);
    canceller.write_all(CANCEL_REQUEST).unwrap();
    let hanging = backend.accept();
    read_exactly(&hanging, CANCEL_REQUEST.len());
    let socket = negotiate(&server, &[(SSL_REQUEST, b"S")]);
    let mut client = Tls::new().over(socket).handshake().unwrap();
    client.write_all(STARTUP).unwrap();
    let far = backend.accept();
    assert_eq!(read_exactly(&far, STARTUP.len()), STARTUP);

    server.edit("limits.handshakes", "limits.connections");
    server.reload();
    let (reply, _) = read_to_end(dial(server.address));
    assert!(has_bytes(&reply, b"C53300\0Mtoo many connections"));
}

//! The difference between a tunnel that has ended and one that was cut.

use crate::support::*;
use rustls::AlertDescription::InternalError;
use socket2::Socket;
use std::io::{Read, Write};
use std::net::Shutdown;

/// Both ends of a tunnel that has carried nothing yet.
pub fn open(server: &Server, backend: &Backend) -> (Client, Socket) {
    fn skip_head(mut stream: impl Read) {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read_exactly(&mut stream, 1));
        }
    }
    let upgrade = "Connection: upgrade\r\nUpgrade: tcp\r\n\r\n";
    let mut client = server.connect();
    write!(client, "GET / HTTP/1.1\r\nHost: localhost\r\n{upgrade}").unwrap();
    let mut peer = backend.accept();
    skip_head(&peer);
    write!(peer, "HTTP/1.1 101 Switching\r\n{upgrade}").unwrap();
    skip_head(&mut client);
    (client, peer)
}

fn start(backend: &Backend, global: &str) -> Server {
    let global = format!("{global}\nlog.access = 'access.log'\nlog.format = '%s'");
    Setup::site(&global, &format!("to = 'http://{}'", backend.url())).start()
}

#[test]
fn an_idle_tunnel_looks_whole_to_neither_side_and_is_logged_as_timed_out() {
    let backend = Backend::tcp();
    let server = start(&backend, "timeouts.idle = '2s'");
    let (client, peer) = open(&server, &backend);
    assert_eq!(read_to_end(client).1, End::Alert(InternalError));
    assert_eq!(read_to_end(peer).1, End::Reset);
    assert_eq!(crate::access_log::lines(&server, 1), ["408"]);
}

#[test]
fn only_close_notify_ends_an_upload_and_no_end_loses_a_byte() {
    let backend = Backend::tcp();
    let server = start(&backend, "");
    let data = random_bytes(1, 1 << 20);
    for wanted in [End::Clean, End::Reset] {
        let (mut client, mut peer) = open(&server, &backend);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                client.write_all(&data).unwrap();
                if wanted == End::Clean {
                    client.close_notify();
                }
                client.socket.shutdown(Shutdown::Write).unwrap();
            });
            assert_same(&read_exactly(&peer, data.len()), &data);
        });
        peer.write_all(b"answer").unwrap();
        assert_eq!(read_exactly(&mut client, 6), b"answer");
        assert_eq!(read_to_end(peer), (vec![], wanted));
    }
    assert_eq!(crate::access_log::lines(&server, 2), ["101"; 2]);
}

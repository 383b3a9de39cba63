//! `tls = false`, with bytes passed through.

use super::{LOG, wait_for_access_line};
use crate::support::*;
use std::io::Write;
use std::net::Shutdown;

fn relay(global: &str, backend: &Backend, more: &str) -> Server {
    let site = format!(
        "listen = '127.0.0.1:0'\ntls = false\nto = '{}'",
        backend.url()
    );
    Setup::new()
        .config(format!("{global}\n[[site]]\n{site}\n{more}\n"))
        .start()
}

#[test]
fn the_backend_may_speak_first_and_either_side_may_close_first() {
    let backend = Backend::tcp();
    let server = relay(
        &format!("{LOG}refuse_unknown_names = true"),
        &backend,
        "names = 'mail'",
    );
    for is_client_first in [true, false] {
        let near = socket2::Socket::from(dial(server.address));
        let far = backend.accept();
        (&far).write_all(b"220 ").unwrap();
        assert_eq!(read_exactly(&near, 4), b"220 ");
        let order = if is_client_first {
            [(&near, &far), (&far, &near)]
        } else {
            [(&far, &near), (&near, &far)]
        };
        for (from, to) in order {
            { from }.write_all(b"bye").unwrap();
            from.shutdown(Shutdown::Write).unwrap();
            assert_eq!(read_to_end(to), (b"bye".into(), End::Clean));
        }
    }
    wait_for_access_line(&server, "127.0.0.1 mail 200 7");
}

#[test]
fn much_data_passes_both_ways_at_once() {
    let backend = Backend::echo();
    let server = relay("", &backend, "");
    let (socket, data) = (dial(server.address), random_bytes(1, 24 << 20));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (&socket).write_all(&data).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
        });
        assert_same(&read_to_end(&socket).0, &data);
    });
}

#[test]
fn a_reset_is_passed_on_as_one() {
    let backend = Backend::tcp();
    let server = relay("", &backend, "");
    let joined = || {
        let (mut near, far) = (dial(server.address), backend.accept());
        near.write_all(b"x").unwrap();
        read_exactly(&far, 1);
        (near, far)
    };
    let (near, far) = joined();
    reset(near);
    assert_eq!(read_to_end(far).1, End::Reset);
    let (near, far) = joined();
    reset(far);
    assert_eq!(read_to_end(near).1, End::Reset);
}

#[test]
fn rules_judge_the_client_behind_a_proxy_also_after_a_reload() {
    let backend = Backend::echo();
    let server = relay(
        "accept_proxy_from = '127.0.0.1'",
        &backend,
        "send_proxy = 1\nallow = '192.0.2.1'",
    );
    let start = |client: &str| {
        let (mut socket, text) = (
            dial(server.address),
            format!("PROXY TCP4 {client} 192.0.2.9 1 25\r\nEHLO"),
        );
        socket.write_all(text.as_bytes()).unwrap();
        (socket, text)
    };
    let (allowed, text) = start("192.0.2.1");
    assert_eq!(read_exactly(&allowed, text.len()), text.as_bytes());
    assert_eq!(read_to_end(start("192.0.2.2").0), (vec![], End::Reset));
    server.edit("allow", "deny");
    server.reload();
    assert_eq!(read_to_end(allowed), (vec![], End::Reset));
}

#[test]
fn a_client_beyond_the_limit_is_sent_nothing_and_an_idle_one_is_closed() {
    let backend = Backend::echo();
    let server = relay("limits.connections = 1", &backend, "# more");
    let echoed = || {
        let mut socket = dial(server.address);
        socket.write_all(b"x").unwrap();
        read_exactly(&socket, 1);
        socket
    };
    let first = echoed();
    assert_eq!(
        read_to_end(server.while_frozen(|| dial(server.address))),
        (vec![], End::Reset)
    );
    drop(first);
    server.wait_for_metric("open_connections", 0);
    server.edit("# more", "timeouts.idle = '1s'");
    server.reload();
    assert_eq!(read_to_end(echoed()).0, b"");
}

#[test]
fn clients_that_read_nothing_are_shed_for_memory_on_tcp_and_http() {
    let backend = Backend::tcp().serve(|mut socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        loop {
            socket.write_all(&[0; 64 << 10])?;
        }
    });
    for scheme in ["tcp", "http"] {
        let site = format!(
            "listen = '127.0.0.1:0'\ntls = false\nto = '{scheme}://{}'",
            backend.url()
        );
        let server = Setup::new()
            .config(format!("limits.memory = '16MiB'\n[[site]]\n{site}"))
            .start();
        let stalled: Vec<_> = (0..180).map(|_| dial(server.address)).collect();
        for mut socket in &stalled {
            // It may have been shed already.
            let _ = socket.write_all(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n");
        }
        wait_until("some are shed", || {
            server.metric("shed_connections_total reason=memory") > 0
        });
        wait_until("it is within its limit", || {
            server.metric("memory_bytes") <= 16 << 20
        });
    }
}

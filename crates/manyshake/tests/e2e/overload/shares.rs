//! Who gives way when connections, requests, handshakes or signatures run short.

use super::assert_refused;
use crate::support::http::{Connection, Exchange, HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::io::Write;
use std::time::{Duration, Instant};

fn client(host: u8) -> Tls {
    Tls::new().source(host)
}

fn try_connect(tls: &Tls, server: &Server) -> std::io::Result<Client> {
    tls.over(tls.dial(server.address)).handshake()
}

fn used(mut client: Client) -> Client {
    client.assert_echoes(b"in use");
    client
}

#[test]
fn idle_connections_make_room_on_any_worker_and_busy_ones_stay() {
    let backend = HttpBackend::new(Protocol::Http);
    let site = format!(
        "reply = 'hi'\n[[site.route]]\npath = '/slow'\nto = '{}'",
        backend.url()
    );
    let setup = Setup::site("limits = { connections = 4, handshakes = 64 }", &site);
    let server = setup.args(["--workers", "4"]).start();
    let mut busy = Version::Http1.connect(&server);
    let (mut front, mut back) = (busy.send(&Message::get("/slow")), backend.accept());
    let _silent: Vec<_> = Version::each().map(|it| it.connect(&server)).collect();
    // The second after which they count as idle.
    std::thread::sleep(Duration::from_millis(1500));

    let serve = |version: Version| {
        let mut connection = version.connect(&server);
        assert_eq!(connection.fetch(&Message::get("/")).text(), "hi");
        connection
    };
    let _new: Vec<_> = Version::each().map(serve).collect();
    assert_eq!(server.metric("shed_connections_total reason=idle"), 3);
    server.wait_for_metric("open_connections", 4);
    back.respond(&Message::ok("done"));
    assert_eq!(front.response().text(), "done");
}

#[test]
fn an_address_with_all_connections_gives_way_to_another() {
    for version in Version::each() {
        let backend = HttpBackend::new(Protocol::Http);
        let site = format!(
            "reply = 'hi'\n[[site.route]]\npath = '/slow'\nto = '{}'",
            backend.url()
        );
        let setup = Setup::site("limits = { connections = 6, handshakes = 64 }", &site);
        let server = setup.args(["--workers", "4"]).start();
        let hold = |_| {
            let mut connection = version.connect_as(&client(2), server.address);
            let front = connection.send(&Message::get("/slow"));
            (connection, front, backend.accept())
        };
        let _held: Vec<_> = (0..6).map(hold).collect();
        assert_refused(try_connect(&client(2), &server));

        let mut other = version.connect_as(&client(3), server.address);
        assert_eq!(other.fetch(&Message::get("/")).text(), "hi");
        assert_eq!(server.metric("shed_connections_total reason=fair_share"), 1);
        server.wait_for_metric("open_connections", 6);
    }
}

#[test]
fn behind_a_proxy_header_the_real_client_gives_way() {
    let backend = Backend::echo();
    let config = "accept_proxy_from = '127.0.0.1'\nlimits = { connections = 5, handshakes = 64 }";
    let server = Setup::proxy(&backend).config(config).start();
    let connect = |host: u8| {
        let mut socket = dial(server.address);
        write!(socket, "PROXY TCP4 192.0.2.{host} 192.0.2.99 1 2\r\n").unwrap();
        Tls::new().over(socket).handshake()
    };
    let mut all = [3, 2, 2, 2, 2].map(|host| used(connect(host).unwrap()));
    assert_refused(connect(2));
    used(connect(4).unwrap());
    server.wait_for_metric("open_connections", 4);
    // It has been quiet for longest.
    all[0].assert_echoes(b"still served");
}

#[test]
fn a_site_with_all_connections_gives_way_to_another() {
    for version in Version::each() {
        let backend = Backend::echo();
        let config = format!(
            "limits = {{ connections = 4, handshakes = 64 }}\n\
             [[site]]\ncert = 'localhost.pem'\nto = '{}'\n\
             [[site]]\ncert = 'b.pem'\nreply = 'hi'",
            backend.url()
        );
        let setup = Setup::new().key(Key::P256).config(config);
        let server = setup.cert("b.pem", Key::P256, &["b.test"]).start();
        let _held = [2, 3, 4, 5].map(|host| used(client(host).connect(&server)));
        assert_refused(try_connect(&client(6), &server));
        server.wait_for_metric("open_connections", 4);

        let mut other = version.connect_as(&client(6).name("b.test"), server.address);
        assert_eq!(other.fetch(&Message::get("/").host("b.test")).text(), "hi");
        server.wait_for_metric("open_connections", 4);
    }
}

#[test]
fn an_address_gains_no_connections_by_spreading_over_sites() {
    let backend = Backend::echo();
    let site = |name| format!("[[site]]\ncert = '{name}.pem'\nto = '{}'\n", backend.url());
    let limits = "limits = { connections = 8, handshakes = 64 }\n";
    let config = limits.to_owned() + &["localhost", "b", "c", "d"].map(site).concat();
    let mut setup = Setup::new().key(Key::P256).config(config);
    for name in ["b", "c", "d"] {
        setup = setup.cert(
            &format!("{name}.pem"),
            Key::P256,
            &[&format!("{name}.test")],
        );
    }
    let server = setup.start();
    let mut others = [3, 4, 5, 6].map(|host| used(client(host).connect(&server)));
    let names = ["b.test", "b.test", "c.test", "c.test"];
    let _held = names.map(|name| used(client(2).name(name).connect(&server)));
    assert_refused(try_connect(&client(2).name("d.test"), &server));
    (others.iter_mut()).for_each(|other| other.assert_echoes(b"still served"));
}

#[test]
fn an_address_with_all_descriptors_gives_way_to_another_that_waits_behind_it() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend).after("ulimit -n 64").start();
    let mut held = Vec::new();
    let _waiting = loop {
        let mut next = client(2).over(client(2).dial(server.address));
        next.flush().unwrap();
        let accepted = || server.metric("connections_total") > held.len() as u64;
        wait_until("it is taken or waits", || {
            accepted() || server.log().contains("descriptors")
        });
        if !accepted() {
            break [(); 5].map(|()| client(2).dial(server.address));
        }
        held.push(used(next.handshake().unwrap()));
    };
    used(client(3).connect(&server));
    assert_eq!(server.metric("shed_connections_total reason=fair_share"), 1);
}

/// Fills `limits.requests = 4` with requests that `hung` does not answer.
fn hang(
    hung: &HttpBackend,
    mut send: impl FnMut(u8) -> (Connection, Exchange),
) -> Vec<(Connection, Exchange, Exchange)> {
    let held = (0..4).map(|number| (send(number), hung.accept()));
    held.map(|((connection, front), back)| (connection, front, back))
        .collect()
}

fn send(version: Version, tls: &Tls, server: &Server, request: &Message) -> (Connection, Exchange) {
    let mut connection = version.connect_as(tls, server.address);
    let front = connection.send(request);
    (connection, front)
}

/// The oldest of `held` has had 503, and the others are answered.
#[track_caller]
fn assert_one_gave_way(server: &Server, mut held: Vec<(Connection, Exchange, Exchange)>) {
    assert_eq!(held[0].1.response().status, 503);
    held[0].2.wait_until_abandoned();
    for (_, front, back) in &mut held[1..] {
        back.respond(&Message::ok("done"));
        assert_eq!(front.response().text(), "done");
    }
    assert_eq!(server.metric("shed_requests_total"), 1);
}

#[test]
fn an_address_with_all_requests_gives_way_to_another_also_behind_a_trusted_proxy() {
    for (version, is_proxied) in Version::each().flat_map(|it| [(it, false), (it, true)]) {
        let backend = HttpBackend::new(Protocol::Http);
        let global = "limits.requests = 4\ntrusted_proxies = '127.0.0.9'";
        let server = Setup::site(global, &format!("to = '{}'", backend.url())).start();
        let ask = |host: u8, claimed: u8| {
            let (source, told) = if is_proxied {
                (9, host)
            } else {
                (host, claimed)
            };
            let hops = format!("192.0.2.{claimed}, 192.0.2.{told}");
            let request = Message::get("/").field("X-Forwarded-For", hops);
            send(version, &client(source), &server, &request)
        };
        let held = hang(&backend, |number| ask(2, 10 + number));
        assert_eq!(ask(2, 20).1.response().status, 503);

        let ((_connection, mut front), mut back) = (ask(3, 2), backend.accept());
        back.respond(&Message::ok("let in"));
        assert_eq!(front.response().text(), "let in");
        assert_one_gave_way(&server, held);
    }
}

#[test]
fn a_hung_backend_takes_no_requests_from_another_site_or_route() {
    let other_site = (Tls::new().name("b.test"), Message::get("/").host("b.test"));
    let other_route = (Tls::new(), Message::get("/well"));
    for version in Version::each() {
        for (tls, request) in [&other_site, &other_route] {
            let (hung, well) = (
                HttpBackend::new(Protocol::Http),
                HttpBackend::saying("well"),
            );
            let config = format!(
                "limits.requests = 4\n[[site]]\ncert = 'localhost.pem'\nto = '{}'\n\
                 [[site.route]]\npath = '/well'\nto = '{1}'\n\
                 [[site]]\ncert = 'b.pem'\nto = '{1}'",
                hung.url(),
                well.url()
            );
            let setup = Setup::new().key(Key::P256).config(config);
            let server = setup.cert("b.pem", Key::P256, &["b.test"]).start();
            let ask = |_| send(version, &Tls::new(), &server, &Message::get("/"));
            let held = hang(&hung, ask);
            assert_eq!(ask(4).1.response().status, 503);

            assert_eq!(
                send(version, tls, &server, request).1.response().text(),
                "well"
            );
            assert_one_gave_way(&server, held);
        }
    }
}

#[test]
fn a_flood_of_handshakes_pushes_out_only_its_own() {
    let backend = Backend::echo();
    let server = Setup::proxy(&backend)
        .config("limits.handshakes = 8")
        .start();
    let slow = client(3).over(client(3).dial(server.address));
    server.wait_for_metric("connections_total", 1);
    let _flood: Vec<_> = (0..40).map(|_| client(2).dial(server.address)).collect();
    wait_until("the flood has been taken", || {
        let failures = |reason| server.metric(&format!("handshake_failures_total reason={reason}"));
        failures("evicted") + failures("too_many_handshakes") == 33
    });
    used(slow.handshake().unwrap());
}

#[test]
fn an_address_that_fills_the_signing_queue_keeps_no_other_out() {
    let backend = Backend::echo();
    let setup = Setup::proxy(&backend).key(Key::Rsa2048);
    let server = setup.config("limits.signatures = 2").start();
    let clients = server.while_frozen(|| {
        [2, 2, 2, 2, 2, 2, 3].map(|host| {
            let mut client = client(host).over(client(host).dial(server.address));
            let hello = client.unsent();
            client.socket.write_all(&hello).unwrap();
            client
        })
    });
    for (position, client) in clients.into_iter().enumerate() {
        match position {
            2..6 => assert_refused(client.handshake()),
            _ => drop(used(client.handshake().unwrap())),
        }
    }
}

#[test]
fn a_connection_must_send_its_first_request_in_time() {
    let server = Setup::site("timeouts.first_request = '1s'", "reply = 'hi'").start();
    let mut kept = Version::Http1.connect(&server);
    assert_eq!(kept.fetch(&Message::get("/")).text(), "hi");
    let began = Instant::now();
    let _silent = [Version::Http2, Version::Http3].map(|version| version.connect(&server));
    assert_eq!(read_to_end(server.connect()), (Vec::new(), End::Clean));
    assert!(began.elapsed() >= Duration::from_millis(990));
    server.wait_for_metric("open_connections", 1);
    assert_eq!(server.metric("shed_connections_total reason=no_request"), 3);
    assert_eq!(kept.fetch(&Message::get("/")).text(), "hi");
}

//! Requests that clients send with their hello (RFC 8470).

mod tcp;

use super::Proxy;
use crate::support::http::{Connection, Exchange, HttpBackend, Message, Protocol, Version};
use crate::support::*;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Holds back what the server sends, so that the handshake completes only when the test says.
struct Gate {
    socket: UdpSocket,
    traffic: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    client: Option<SocketAddr>,
    is_open: bool,
    /// From the client, while the gate was shut.
    passed: Vec<Vec<u8>>,
    held: Vec<Vec<u8>>,
}

impl Gate {
    fn new(server: SocketAddr) -> Self {
        let gate = Self {
            socket: bind(PATIENCE),
            traffic: Arc::default(),
        };
        let (socket, traffic) = (
            gate.socket.try_clone().unwrap(),
            Arc::downgrade(&gate.traffic),
        );
        std::thread::spawn(move || {
            let mut buffer = [0; 10_000];
            while let (Ok((len, from)), Some(traffic)) =
                (socket.recv_from(&mut buffer), traffic.upgrade())
            {
                let (traffic, datagram) = (&mut *traffic.lock().unwrap(), buffer[..len].to_vec());
                let to = match from == server {
                    true => traffic.client.filter(|_| traffic.is_open),
                    false => Some(server),
                };
                traffic.client.get_or_insert(from);
                let _ = to.map(|to| socket.send_to(&datagram, to));
                match to {
                    None => traffic.held.push(datagram),
                    Some(_) if !traffic.is_open => traffic.passed.push(datagram),
                    Some(_) => {}
                }
            }
        });
        gate
    }

    /// Returns all that the client has sent so far.
    fn open(&self) -> Vec<Vec<u8>> {
        let traffic = &mut *self.traffic.lock().unwrap();
        traffic.is_open = true;
        for datagram in &traffic.held {
            self.socket
                .send_to(datagram, traffic.client.unwrap())
                .unwrap();
        }
        traffic.passed.clone()
    }
}

fn bind(patience: Duration) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(patience)).unwrap();
    socket
}

fn proxy(protocol: Protocol) -> Proxy {
    Proxy::with(protocol, "early_data = true", "")
}

/// Makes one connection for its ticket, and starts another, if that ticket allows early data.
fn resume(proxy: &Proxy) -> Option<(Connection, Gate)> {
    let mut tls = Tls::new();
    tls.config.enable_early_data = true;
    let mut front = Version::Http3
        .connect_as(&tls, proxy.server.address)
        .send(&Message::get("/first"));
    expect(proxy, "/first", None).respond(&Message::ok(""));
    front.response();
    let gate = Gate::new(proxy.server.address);
    Some((
        Connection::early(&tls, gate.socket.local_addr().unwrap())?,
        gate,
    ))
}

/// The backend's next request must be for `target`, with this `Early-Data`.
#[track_caller]
fn expect(proxy: &Proxy, target: &str, mark: Option<&str>) -> Exchange {
    let mut back = proxy.backend.accept();
    back.request = back.whole_request();
    assert_eq!(
        (&*back.request.target, back.request.fields.get("early-data")),
        (target, mark)
    );
    back
}

#[test]
fn a_safe_request_goes_ahead_marked_and_any_other_waits() {
    let proxy = proxy(Protocol::Http);
    let (mut client, gate) = resume(&proxy).unwrap();
    let mut order = client.send(&Message::post("/order").body("one"));
    let mut page = client.send(&Message::get("/page"));
    expect(&proxy, "/page", Some("1")).respond(&Message::ok("page"));
    // By now the order would have overtaken this.
    let _later = client.send(&Message::get("/later"));
    let _held = expect(&proxy, "/later", Some("1"));

    gate.open();
    assert_eq!(page.response().text(), "page");
    let mut back = expect(&proxy, "/order", None);
    assert_eq!(back.request.text(), "one");
    back.respond(&Message::ok("ordered"));
    assert_eq!(order.response().text(), "ordered");
}

#[test]
fn a_425_makes_us_ask_once_more_after_the_handshake() {
    for protocol in Protocol::each_plain() {
        let proxy = proxy(protocol);
        for status in [200, 425] {
            let (mut client, gate) = resume(&proxy).unwrap();
            let mut front = client.send(&Message::get("/page"));
            expect(&proxy, "/page", Some("1")).respond(&Message::response(425));
            for _ in 0..2 {
                let _later = client.send(&Message::get("/later"));
                expect(&proxy, "/later", Some("1")).respond(&Message::ok(""));
            }
            gate.open();
            expect(&proxy, "/page", None).respond(&Message::response(status).body("second"));
            let response = front.response();
            assert_eq!((response.status, response.text()), (status, "second"));
        }
        assert_eq!(proxy.server.metric("backend_failures_total"), 0);
    }
}

#[test]
fn a_425_goes_back_to_an_earlier_hop_that_marked_the_request() {
    let proxy = proxy(Protocol::Http);
    let (mut client, gate) = resume(&proxy).unwrap();
    let mut front = client.send(&Message::get("/page").field("early-data", "0"));
    expect(&proxy, "/page", Some("1")).respond(&Message::response(425));
    gate.open();
    assert_eq!(front.response().status, 425);

    for version in Version::each() {
        let marked = Message::get("/").field("early-data", "1");
        let (request, response) = proxy.pass(version, &marked, &Message::response(425));
        assert_eq!(
            (request.fields.get("early-data"), response.status),
            (Some("1"), 425)
        );
    }
}

#[test]
fn a_replay_does_not_reach_the_backend() {
    let proxy = proxy(Protocol::Http);
    let (mut client, gate) = resume(&proxy).unwrap();
    let mut front = client.send(&Message::get("/once"));
    expect(&proxy, "/once", Some("1")).respond(&Message::ok(""));
    let flight = gate.open();
    front.response();
    drop((client, front));

    // Until the first connection is forgotten, the copies go to that.
    let socket = bind(Duration::from_millis(100));
    wait_until("the copy is answered as a new handshake", || {
        for datagram in &flight {
            socket.send_to(datagram, proxy.server.address).unwrap();
        }
        socket.recv(&mut [0; 2000]).is_ok_and(|len| len >= 1200)
    });
    let _front = Version::Http3
        .connect(&proxy.server)
        .send(&Message::get("/next"));
    expect(&proxy, "/next", None);
}

#[test]
fn early_data_is_off_by_default_and_where_certificates_are_asked_for() {
    assert!(resume(&Proxy::new()).is_none());
    let site = "client_ca = 'ca.pem'\nclient_cert = 'optional'";
    assert!(resume(&Proxy::with(Protocol::Http, "early_data = true", site)).is_none());
}

#[test]
fn a_request_that_is_judged_by_its_address_waits() {
    let service = HttpBackend::saying("");
    waits_for("allow = '127.0.0.1'");
    waits_for(&format!("forward_auth = '{}'", service.url()));
}

fn waits_for(rule: &str) {
    let route = format!("[[site.route]]\npath = '/office'\n{rule}");
    let proxy = Proxy::with(Protocol::Http, "early_data = true", &route);
    let (mut client, gate) = resume(&proxy).unwrap();
    let _guarded = client.send(&Message::get("/office"));
    let _open = ["/page", "/later"].map(|target| {
        let front = client.send(&Message::get(target));
        expect(&proxy, target, Some("1")).respond(&Message::ok(""));
        front
    });
    gate.open();
    expect(&proxy, "/office", None);
}

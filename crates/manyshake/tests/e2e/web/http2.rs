//! HTTP/2 frame by frame: the order of responses on a slow link, and a flood.

use crate::support::http::{HttpBackend, Message, Protocol, Version};
use crate::support::*;
use socket2::{Domain, Socket, Type};
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const PRIORITY_UPDATE: u8 = 16;

const MIB: usize = 1 << 20;
/// The stream that follows six others.
const SEVENTH: u32 = 13;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u32).to_be_bytes();
    [&len[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A client with a small receive buffer, which pauses after each DATA frame.
struct SlowClient {
    client: Client,
    /// The connection's window stays at its first 64 KiB, and is not made huge.
    has_small_window: bool,
    /// The bytes of DATA so far, for each stream in order.
    received: [usize; 7],
    time_per_byte: Duration,
    has_seen_reset: bool,
}

impl SlowClient {
    fn connect(server: &Server, has_small_window: bool) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(64 << 10).unwrap();
        socket.set_tcp_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.connect(&server.address.into()).unwrap();
        let mut client = Tls::new()
            .alpn(&["h2"])
            .over(socket.into())
            .handshake()
            .unwrap();
        client
            .write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
            .unwrap();
        let mut this = Self {
            client,
            has_small_window,
            received: [0; 7],
            time_per_byte: Duration::from_nanos(125),
            has_seen_reset: false,
        };
        const HUGE_STREAM_WINDOWS: [u8; 6] = [0, 4, 0x40, 0, 0, 0];
        this.send(SETTINGS, 0, 0, &HUGE_STREAM_WINDOWS);
        if !has_small_window {
            this.send(WINDOW_UPDATE, 0, 0, &(1u32 << 30).to_be_bytes());
        }
        this
    }

    fn send(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.client
            .write_all(&frame(kind, flags, stream, payload))
            .unwrap();
    }

    /// An empty `priority` is left out.
    fn get(&mut self, stream: u32, path: &str, priority: &str) {
        const IS_WHOLE: u8 = 0x1 | 0x4;
        let fields = [
            (":method", "GET"),
            (":scheme", "https"),
            (":authority", "localhost"),
            (":path", path),
            (
                if priority.is_empty() {
                    "other"
                } else {
                    "priority"
                },
                priority,
            ),
        ];
        // Literals without indexing (RFC 7541, section 6.2.2).
        let literal = |(name, value): (&str, &str)| {
            [
                &[0, name.len() as u8],
                name.as_bytes(),
                &[value.len() as u8],
                value.as_bytes(),
            ]
            .concat()
        };
        self.send(HEADERS, IS_WHOLE, stream, &fields.map(literal).concat());
    }

    /// The next frame's kind, stream and payload.
    fn read(&mut self) -> (u8, u32, Vec<u8>) {
        let head = read_exactly(&mut self.client, 9);
        let len = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        let (kind, stream) = (head[3], u32::from_be_bytes(head[5..].try_into().unwrap()));
        let payload = read_exactly(&mut self.client, len as usize);
        self.has_seen_reset |= kind == RST_STREAM;
        if kind == DATA && len > 0 {
            self.received[stream as usize / 2] += payload.len();
            sleep(self.time_per_byte * len);
            if self.has_small_window {
                self.send(WINDOW_UPDATE, 0, 0, &len.to_be_bytes());
            }
        }
        (kind, stream, payload)
    }

    fn wait_for_heads(&mut self, mut count: usize) {
        while count > 0 {
            count -= usize::from(self.read().0 == HEADERS);
        }
    }

    /// Also stops at a reset.
    fn read_until(&mut self, is_met: impl Fn(&[usize; 7]) -> bool) {
        while !is_met(&self.received) && !self.has_seen_reset {
            self.read();
        }
    }
}

/// Every response has 2 MiB, and that to `/urgent` says that it is. Only `/backend` comes from a
/// backend, since one that stalls rightly lets others go first.
fn start(global: &str) -> (Server, HttpBackend) {
    let backend = HttpBackend::new(Protocol::Http).answer(|_| Message::ok(vec![7; 2 * MIB]));
    let (url, reply) = (backend.url(), format!("reply = '{}'", "7".repeat(2 * MIB)));
    let site = format!(
        "{reply}\n[[site.route]]\npath = '/backend'\nto = '{url}'\n\
         [[site.route]]\npath = '/urgent'\n{reply}\nresponse_headers.set.priority = 'u=0'"
    );
    (Setup::site(global, &site).start(), backend)
}

#[test]
fn an_urgent_response_is_done_before_a_mebibyte_of_six_earlier_ones() {
    let (server, _backend) = start("");
    for has_small_window in [false, true] {
        for (path, priority, update) in [
            ("/", "u=0", None),
            ("/", "u=7", Some("u=0")),
            ("/urgent", "u=7", None),
        ] {
            let mut client = SlowClient::connect(&server, has_small_window);
            (1..SEVENTH)
                .step_by(2)
                .for_each(|stream| client.get(stream, "/backend", "u=3"));
            client.read_until(|received| received.iter().any(|&len| len > 0));
            client.get(SEVENTH, path, priority);
            if let Some(update) = update {
                let payload = [&SEVENTH.to_be_bytes(), update.as_bytes()].concat();
                client.send(PRIORITY_UPDATE, 0, 0, &payload);
            }
            client.read_until(|received| received[6] == 2 * MIB);
            let others: usize = client.received[..6].iter().sum();
            assert!(
                others < MIB && !client.has_seen_reset,
                "{path} {priority}: {others}"
            );
        }
    }
}

#[test]
fn incremental_streams_share_and_the_others_go_in_order() {
    let (server, _backend) = start("");
    for (priority, shares) in [("u=3, i", true), ("u=3", false)] {
        let mut client = SlowClient::connect(&server, false);
        [1, 3]
            .into_iter()
            .for_each(|stream| client.get(stream, "/", priority));
        client.wait_for_heads(2);
        client.read_until(|received| received.contains(&(2 * MIB)));
        let [first, second, ..] = client.received;
        match shares {
            true => assert!(first.min(second) > MIB, "{first} {second}"),
            false => assert!(first == 2 * MIB && second < MIB, "{first} {second}"),
        }
    }
}

#[test]
fn a_small_response_does_not_wait_for_a_download() {
    let site = format!(
        "reply = '{}'\n[[site.route]]\npath = '/small'\nreply = 'abc'",
        "7".repeat(3 * MIB)
    );
    let server = Setup::site("", &site).start();
    for (download, small) in [("", ""), ("u=3", "i"), ("u=0, i", "u=4")] {
        let mut client = SlowClient::connect(&server, true);
        client.get(1, "/", download);
        client.read_until(|received| received[0] > 0);
        client.get(3, "/small", small);
        client.read_until(|received| received[1] == 3);
        assert!(client.received[0] < 256 << 10, "{:?}", client.received);
    }
}

#[test]
fn an_uploads_window_grows_if_the_round_trip_is_long() {
    const ACK: u8 = 1;
    let backend = HttpBackend::saying("ok");
    let server = Setup::site("", &format!("to = '{}'", backend.url())).start();
    let mut client = SlowClient::connect(&server, false);
    while client.read().0 != SETTINGS {}
    sleep(Duration::from_secs(1));
    client.send(SETTINGS, ACK, 0, &[]);
    // POST, https, / and the authority `localhost`.
    client.send(HEADERS, 0x4, 1, b"\x83\x87\x84\x01\x09localhost");
    let (mut window, mut sent) = (256 << 10, 0);
    while window <= 256 << 10 {
        assert!(sent < 20 * MIB);
        for _ in 0..window / (16 << 10) {
            client.send(DATA, 0, 1, &[0; 16 << 10]);
            (window, sent) = (window - (16 << 10), sent + (16 << 10));
        }
        if let (WINDOW_UPDATE, 1, increment) = client.read() {
            window += u32::from_be_bytes(increment.try_into().unwrap());
        }
    }
}

#[test]
fn a_request_on_a_skipped_stream_ends_the_connection_even_after_a_reset() {
    const PROTOCOL_ERROR: [u8; 4] = [0, 0, 0, 1];
    let (server, _backend) = start("");
    let mut client = SlowClient::connect(&server, false);
    client.get(5, "not a path", "");
    client.get(3, "/", "");
    client.send(PING, 0, 0, &[0; 8]);
    let mut frames = std::iter::repeat_with(|| client.read());
    let (kind, _, payload) = frames.find(|it| [PING, GOAWAY].contains(&it.0)).unwrap();
    assert_eq!((kind, &payload[4..8]), (GOAWAY, &PROTOCOL_ERROR[..]));
}

#[test]
fn a_stream_that_waits_its_turn_is_not_idle() {
    let (server, _backend) = start("timeouts.idle = '2s'");
    let mut client = SlowClient::connect(&server, false);
    client.get(1, "/", "u=0");
    client.get(3, "/backend", "u=7");
    let usual = std::mem::replace(&mut client.time_per_byte, Duration::from_micros(2));
    client.read_until(|received| received[0] == 2 * MIB);
    client.time_per_byte = usual;
    client.read_until(|received| received[1] == 2 * MIB);
    assert!(!client.has_seen_reset);
}

#[test]
fn a_flood_of_pings_ends_that_connection_only() {
    const ENHANCE_YOUR_CALM: [u8; 4] = [0, 0, 0, 11];
    let (server, _backend) = start("");
    let mut bystander = Version::Http2.connect(&server);
    let mut flooder = SlowClient::connect(&server, false);
    flooder
        .client
        .write_all(&frame(PING, 0, 0, &[0; 8]).repeat(5000))
        .unwrap();
    let (.., farewell) = std::iter::repeat_with(|| flooder.read())
        .find(|frame| frame.0 == GOAWAY)
        .unwrap();
    assert_eq!(farewell[4..8], ENHANCE_YOUR_CALM);
    assert_eq!(read_to_end(flooder.client), (vec![], End::Clean));
    assert_eq!(bystander.fetch(&Message::get("/")).status, 200);
}

//! ECH under QUIC, with quinn as the client.

use super::counts;
use crate::support::ech::*;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::quic::{
    Impairments, PendingQuic, Quic, Relay, block_on, first_flight, loopback_socket,
};
use crate::support::*;
use quinn::ConnectionError;
use rustls::Side;
use rustls::crypto::aws_lc_rs::{cipher_suite::TLS13_AES_128_GCM_SHA256, default_provider};
use rustls::quic::{DirectionalKeys, Version};
use std::net::SocketAddr;
use std::time::Duration;

const ECH_REQUIRED: u8 = 121;

fn backend() -> HttpBackend {
    HttpBackend::new(Protocol::Http).answer(|_| Message::ok("the hidden site"))
}

fn start(key: &EchKey, certificate: Key) -> (HttpBackend, Server) {
    let backend = backend();
    let server = setup(&[key], certificate, backend.url(), "").start();
    (backend, server)
}

#[track_caller]
fn visit(tls: &Tls, address: SocketAddr) {
    assert_eq!(Quic::connect(tls, address).get("/"), b"the hidden site");
}

#[track_caller]
fn assert_is_offered(pending: PendingQuic, key: &EchKey) {
    let Err(ConnectionError::TransportError(error)) = pending.finish() else {
        panic!("it is not rejected");
    };
    assert_eq!(error.code, quinn::TransportErrorCode::crypto(ECH_REQUIRED));
    assert_contains(&error.reason, &key.public_hex());
}

#[test]
fn it_is_accepted_and_resumes_and_an_observer_finds_no_inner_name() {
    let key = EchKey::new();
    let (_backend, server) = start(&key, Key::P256);
    let shows = |tls: &Tls| {
        let seen = observe(server.address, |address| visit(tls, address));
        [PUBLIC.as_bytes(), HIDDEN.as_bytes(), RETRY_RANDOM].map(|part| has_bytes(&seen, part))
    };
    for (provider, is_retried) in [(default_provider(), false), (needing_a_retry(), true)] {
        let tls = key.client_with(provider);
        assert_eq!(shows(&tls), [true, false, is_retried]);
        assert_eq!(shows(&tls), [true, false, false]);
    }
    assert_eq!(counts(&server), [4, 0]);
    server.wait_for_metric("handshakes_total transport=quic resumed=true", 2);
    assert_eq!(shows(&Tls::new().name(HIDDEN)), [false, true, false]);
}

#[test]
fn an_old_key_is_replaced_and_grease_connects() {
    let (key, old) = (EchKey::new(), EchKey::new());
    let (_backend, server) = start(&key, Key::P256);
    for provider in [default_provider(), needing_a_retry()] {
        let tls = old.client_with(provider.clone());
        assert_is_offered(PendingQuic::new(&tls, server.address), &key);
        visit(&greasing(provider), server.address);
    }
    assert_eq!(counts(&server), [0, 4]);
}

#[test]
fn handshakes_that_wait_for_signatures_together_keep_their_own_edits() {
    let (key, old) = (EchKey::new(), EchKey::new());
    let (_backend, server) = start(&key, Key::Rsa2048);
    let dial_each = |_| {
        let clients = [key.client(), old.client(), Tls::new().name(HIDDEN)];
        clients.map(|tls| PendingQuic::new(&tls, server.address))
    };
    for [current, stale, plain] in server.while_frozen(|| [(); 4].map(dial_each)) {
        assert_is_offered(stale, &key);
        for pending in [current, plain] {
            assert_eq!(pending.finish().unwrap().get("/"), b"the hidden site");
        }
    }
}

#[test]
fn early_data_is_taken_under_the_inner_hello() {
    let (key, backend) = (EchKey::new(), backend());
    let setup = setup(&[&key], Key::P256, backend.url(), "");
    let sites = std::fs::read_to_string(setup.path("config.toml")).unwrap();
    let server = setup
        .file("config.toml", format!("early_data = true\n{sites}"))
        .start();
    let mut tls = key.client();
    tls.config.enable_early_data = true;
    visit(&tls, server.address);
    let (quic, is_taken) = PendingQuic::new(&tls, server.address).early().ok().unwrap();
    assert_eq!(quic.get("/"), b"the hidden site");
    assert!(block_on(is_taken));
    assert_eq!(counts(&server), [2, 0]);
}

#[test]
fn a_refusal_gives_no_reason_for_an_inner_hello() {
    let key = EchKey::new();
    let server = setup(&[&key], Key::P256, Backend::dead().url(), "").start();
    let reason = |tls: &Tls| match PendingQuic::new(tls, server.address).finish() {
        Err(ConnectionError::ConnectionClosed(close)) => close.reason,
        _ => panic!("a TCP site is served over QUIC"),
    };
    assert_eq!(reason(&key.client()), "");
    assert_ne!(reason(&Tls::new().name(HIDDEN)), "");
}

#[test]
fn the_flight_is_as_long_for_one_site_as_for_another() {
    let (key, backend) = (EchKey::new(), backend());
    let filler = format!("{0}.{0}.{0}.test", "x".repeat(61));
    let names = [&["long.test"][..], &[filler.as_str(); 6]].concat();
    let more = format!("[[site]]\ncert = 'long.pem'\nto = '{}'", backend.url());
    let server = setup(&[&key], Key::P256, backend.url(), &more)
        .cert("long.pem", Key::Rsa2048, &names)
        .start();
    let lengths = |tls: &dyn Fn() -> Tls| {
        [HIDDEN, "long.test"].map(|name| flight_len(&tls().name(name), server.address))
    };
    let [short, long] = lengths(&|| key.client());
    // An acknowledgement's delay and ranges take a few bytes more or less, and so may a header.
    assert!(short.abs_diff(long) < 80, "{short}, {long}");
    let [short, long] = lengths(&Tls::new);
    assert!(short + 400 < long, "{short}, {long}");

    let impairments = Impairments {
        loss: 0.15,
        reordering: 0.3,
        ..Impairments::default()
    };
    let relay = Relay::new(server.address, impairments);
    visit(&key.client(), relay.address);
}

/// The bytes of the datagrams that answer a hello, before any is sent again.
fn flight_len(tls: &Tls, server: SocketAddr) -> usize {
    let (socket, mut buffer) = (loopback_socket(server), [0; 2048]);
    for datagram in first_flight(tls) {
        socket.send_to(&datagram, server).unwrap();
    }
    let mut total = 0;
    while let Ok(len) = socket.recv(&mut buffer) {
        // A shorter first one only acknowledges a part of the hello.
        if len >= 1200 || total > 0 {
            total += len;
            // The flight leaves at once, and a probe a second later.
            let pause = Duration::from_millis(300);
            socket.set_read_timeout(Some(pause)).unwrap();
        }
    }
    total
}

/// All that an observer can read while `act` talks through the address that it is given: the
/// datagrams, and the handshake messages in each side's Initial packets.
fn observe(server: SocketAddr, act: impl FnOnce(SocketAddr)) -> Vec<u8> {
    let socket = loopback_socket(server);
    let address = socket.local_addr().unwrap();
    let relay = std::thread::spawn(move || {
        let (mut seen, mut buffer, mut client) = ([vec![], vec![]], vec![0; 1 << 16], server);
        while let (len @ 1.., from) = socket.recv_from(&mut buffer).unwrap() {
            let to = if from == server { client } else { server };
            client = if from == server { client } else { from };
            let _ = socket.send_to(&buffer[..len], to);
            seen[usize::from(from == server)].push(buffer[..len].to_vec());
        }
        seen
    });
    act(address);
    loopback_socket(server).send_to(&[], address).unwrap();
    let [upward, downward] = relay.join().unwrap();

    // RFC 9001, section 5.2: the keys follow from the first packet's destination.
    let id = &upward[0][6..][..upward[0][5].into()];
    let suite = TLS13_AES_128_GCM_SHA256.tls13().unwrap().quic_suite();
    let keys = suite.unwrap().keys(id, Side::Client, Version::V1);
    let hellos = [(&upward, &keys.local), (&downward, &keys.remote)].map(|(datagrams, keys)| {
        let mut stream = Vec::new();
        let initials = datagrams.iter().filter(|each| each[0] & 0xb0 == 0x80);
        initials.for_each(|each| read_frames(&open_initial(each, keys), &mut stream));
        stream
    });
    assert_eq!([hellos[0][0], hellos[1][0]], [1, 2]);
    [upward.concat(), downward.concat(), hellos.concat()].concat()
}

/// The frames of the Initial packet that starts `datagram`.
fn open_initial(datagram: &[u8], keys: &DirectionalKeys) -> Vec<u8> {
    let mut rest = &datagram[5..];
    for _id_id_and_token in 0..3 {
        let len = varint(&mut rest);
        rest = &rest[len..];
    }
    let len = varint(&mut rest);
    let start = datagram.len() - rest.len();
    let mut packet = datagram[..start + len].to_vec();
    let (head, tail) = packet.split_at_mut(start);
    let (number, sample) = tail.split_at_mut(4);
    let unmasked = (keys.header).decrypt_in_place(&sample[..16], &mut head[0], number);
    unmasked.unwrap();
    let end = start + 1 + usize::from(packet[0] & 3);
    let (header, payload) = packet.split_at_mut(end);
    let number = header[start..]
        .iter()
        .fold(0, |n, &b| n << 8 | u64::from(b));
    let frames = keys.packet.decrypt_in_place(number, header, payload);
    frames.unwrap().into()
}

/// Puts what CRYPTO frames carry in its place in `stream`.
fn read_frames(mut frames: &[u8], stream: &mut Vec<u8>) {
    while let Some(&kind) = frames.split_off_first() {
        let mut number = || varint(&mut frames);
        match kind {
            0 | 1 => {}
            2 | 3 => {
                let [_largest, _delay, ranges] = [(); 3].map(|()| number());
                for _ in 0..1 + 2 * ranges + if kind == 3 { 3 } else { 0 } {
                    number();
                }
            }
            6 => {
                let (offset, len) = (number(), number());
                stream.resize(stream.len().max(offset + len), 0);
                stream[offset..][..len].copy_from_slice(frames.split_off(..len).unwrap());
            }
            _ => panic!("frame {kind} in an Initial packet"),
        }
    }
}

fn varint(bytes: &mut &[u8]) -> usize {
    let number = bytes.split_off(..1 << (bytes[0] >> 6)).unwrap();
    (number[1..].iter()).fold(usize::from(number[0] & 63), |n, &b| n << 8 | usize::from(b))
}

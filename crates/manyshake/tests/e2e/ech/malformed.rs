//! Each broken rule of RFC 9849 gets its alert.

use super::forged::*;
use crate::support::ech::*;
use crate::support::*;
use rustls::AlertDescription::{self, *};
use std::io::Write;
use std::net::TcpStream;

/// What is wrong, the change that makes it so, and the alert for it.
type Case = (&'static str, fn(&mut Forged), AlertDescription);

/// An extension of the outer type that is well-formed.
const OFFER: &[u8] = &[0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0];

/// These apply to the first hello and to the second alike.
#[rustfmt::skip]
const EITHER: &[Case] = &[
    ("inner type outside", |f| f.outer.set(ECH, &[1]), IllegalParameter),
    ("unknown type", |f| f.head[0] = 2, IllegalParameter),
    ("empty extension", |f| f.outer.set(ECH, &[]), DecodeError),
    ("short extension", |f| f.outer.set(ECH, &OFFER[..10]), DecodeError),
    ("long extension", |f| f.outer.set(ECH, &[OFFER, &[0]].concat()), DecodeError),
    ("empty payload", |f| f.outer.set(ECH, &[0, 0, 1, 0, 1, 0, 0, 0, 0, 0]), DecodeError),
    ("two offers", |f| (0..2).for_each(|_| f.outer.add(ECH, OFFER)), IllegalParameter),
    ("outer extension twice", |f| f.outer.add(0x1a1a, &[]), IllegalParameter),
    ("references outside", |f| f.outer.refer_to(&[GROUPS]), IllegalParameter),
    ("bytes behind the outer", |f| f.outer.tail = vec![0], DecodeError),
    ("padding", |f| f.inner.tail[19] = 1, IllegalParameter),
    ("inner session ID", |f| f.inner.session_id = vec![9; 32], IllegalParameter),
    ("short inner", |f| f.inner_len = 50, DecodeError),
    ("empty inner", |f| f.inner_len = 0, DecodeError),
    ("no inner type", |f| f.inner.remove(ECH), IllegalParameter),
    ("outer type inside", |f| f.inner.set(ECH, OFFER), IllegalParameter),
    ("long inner type", |f| f.inner.set(ECH, &[1, 0]), IllegalParameter),
    ("TLS 1.2 too", |f| f.inner.set(VERSIONS, &[4, 3, 4, 3, 3]), IllegalParameter),
    ("only TLS 1.2, by reference", |f| { f.outer.set(VERSIONS, &[2, 3, 3]); f.inner.remove(VERSIONS); f.inner.refer_to(&[VERSIONS, GROUPS, SIGNATURES, KEY_SHARE]) }, IllegalParameter),
    ("no versions", |f| f.inner.remove(VERSIONS), IllegalParameter),
    ("short inner name", |f| f.inner.set(SERVER_NAME, &[0, 9, 0]), DecodeError),
    ("missing reference", |f| f.outer.remove(SIGNATURES), IllegalParameter),
    ("repeated reference", |f| f.inner.refer_to(&[GROUPS, SIGNATURES, KEY_SHARE, KEY_SHARE]), IllegalParameter),
    ("references out of order", |f| f.inner.refer_to(&[SIGNATURES, GROUPS, KEY_SHARE]), IllegalParameter),
    ("reference to the offer", |f| { f.inner.remove(ECH); f.inner.refer_to(&[GROUPS, SIGNATURES, KEY_SHARE, ECH]) }, IllegalParameter),
    ("two lists of references", |f| f.inner.add(OUTER_EXTENSIONS, &[2, 0x1a, 0x1a]), IllegalParameter),
    ("own and referred to", |f| f.inner.add(GROUPS, &[0, 2, 0, 29]), IllegalParameter),
    ("no reference", |f| f.inner.refer_to(&[]), DecodeError),
    ("half a reference", |f| f.inner.set(OUTER_EXTENSIONS, &[3, 0, 10, 0]), DecodeError),
    ("a bomb", |f| { f.outer.add(21, &[0; 60_000]); f.inner.refer_to(&[21; 127]) }, IllegalParameter),
];

#[rustfmt::skip]
const SECOND: &[Case] = &[
    ("no offer", |f| f.is_sealed = false, MissingExtension),
    ("another suite", |f| f.head[4] = 3, IllegalParameter),
    ("another identifier", |f| f.head[5] ^= 1, IllegalParameter),
    ("an encapsulated key", |f| f.enc = vec![9; 32], IllegalParameter),
    ("a skipped nonce", |f| drop(f.records()), DecryptError),
    ("another inner name", |f| f.inner.name(PUBLIC), IllegalParameter),
    ("still no share", |f| f.share(false), IllegalParameter),
];

fn start() -> (EchKey, Server) {
    let key = EchKey::new();
    let server = setup(&[&key], Key::P256, Backend::dead().url(), "").start();
    (key, server)
}

/// A connection that has had its HelloRetryRequest, and a valid answer to that.
fn retried(server: &Server, key: &EchKey) -> (TcpStream, Forged) {
    let (mut socket, mut forged) = (dial(server.address), Forged::new(key));
    forged.share(false);
    socket.write_all(&forged.records()).unwrap();
    let retry = read_record(&socket);
    assert!(has_bytes(&retry, RETRY_RANDOM) && has_bytes(&retry, b"\xfe\x0d\0\x08"));
    assert_eq!(read_record(&socket), [20, 3, 3, 0, 1, 1]);
    forged.share(true);
    forged.enc.clear();
    (socket, forged)
}

#[track_caller]
fn assert_answered(mut socket: TcpStream, records: &[u8]) {
    socket.write_all(records).unwrap();
    let answer = read_record(&socket);
    assert_eq!((answer[0], answer[5]), (22, 2), "{answer:?}");
    assert!(!has_bytes(&answer, RETRY_RANDOM));
}

#[track_caller]
fn assert_refused(mut socket: TcpStream, records: &[u8], what: &str, alert: AlertDescription) {
    socket.write_all(records).unwrap();
    let expected = vec![21, 3, 3, 0, 2, 2, alert.into()];
    assert_eq!(read_record(&socket), expected, "{what}");
    assert_eq!(read_to_end(socket), (vec![], End::Clean), "{what}");
}

#[test]
fn a_malformed_first_hello_gets_its_alert() {
    let (key, server) = start();
    assert_answered(dial(server.address), &Forged::new(&key).records());
    assert_eq!(super::counts(&server), [1, 0]);
    for &(what, spoil, alert) in EITHER {
        let mut forged = Forged::new(&key);
        spoil(&mut forged);
        assert_refused(dial(server.address), &forged.records(), what, alert);
    }
    server.wait_for_metric("handshake_failures_total reason=tls", EITHER.len() as u64);
}

#[test]
fn a_malformed_second_hello_gets_its_alert() {
    let (key, server) = start();
    let (socket, mut forged) = retried(&server, &key);
    assert_answered(socket, &forged.records());
    for &(what, spoil, alert) in EITHER.iter().chain(SECOND) {
        let (socket, mut forged) = retried(&server, &key);
        spoil(&mut forged);
        assert_refused(socket, &forged.records(), what, alert);
    }
    for (what, records, alert) in [
        (
            "too long",
            &b"\x16\x03\x03\0\x04\x01\x01\0\0"[..],
            DecodeError,
        ),
        (
            "no hello",
            b"\x16\x03\x03\0\x04\x14\0\0\0",
            UnexpectedMessage,
        ),
        (
            "interleaved",
            b"\x16\x03\x03\0\x01\x01\x14\x03\x03\0\x01\x01",
            UnexpectedMessage,
        ),
    ] {
        assert_refused(retried(&server, &key).0, records, what, alert);
    }
}

#[test]
fn an_offer_that_does_not_open_is_answered_in_the_outer_name() {
    let (key, server) = start();
    let changes: [fn(&mut Forged); 5] = [
        |f| f.head[4] = 2,
        |f| f.head[5] ^= 1,
        |f| f.enc.clear(),
        |f| f.enc = vec![0; 32],
        |f| drop(f.records()),
    ];
    for change in changes {
        let mut forged = Forged::new(&key);
        change(&mut forged);
        assert_answered(dial(server.address), &forged.records());
    }
    // The seal covers the outer hello.
    let mut records = Forged::new(&key).records();
    records[20] ^= 1;
    assert_answered(dial(server.address), &records);
    assert_eq!(super::counts(&server), [0, 6]);
}

#[test]
fn a_hello_of_as_many_extensions_as_fit_is_accepted() {
    let (key, server) = start();
    let mut forged = Forged::new(&key);
    (100..8100).for_each(|kind| forged.inner.add(0x4000 + kind, &[]));
    (100..8100).for_each(|kind| forged.outer.add(0x2000 + kind, &[]));
    let last = (7976..8100).map(|kind| 0x2000 + kind);
    let kinds = [GROUPS, SIGNATURES, KEY_SHARE].into_iter().chain(last);
    forged.inner.refer_to(&kinds.collect::<Vec<_>>());
    assert_answered(dial(server.address), &forged.records());
    assert_eq!(super::counts(&server), [1, 0]);
}

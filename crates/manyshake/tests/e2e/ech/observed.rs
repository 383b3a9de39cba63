//! What someone on the path sees.

use crate::support::ech::*;
use crate::support::*;

/// The bytes in each direction of a connection that echoes a word.
fn capture(server: &Server, tls: &Tls) -> [Vec<u8>; 2] {
    let observer = Observer::before(server.address);
    let mut client = tls.over(dial(observer.address)).handshake().unwrap();
    client.assert_echoes(b"hello");
    client.close_notify();
    assert_eq!(read_to_end(client).1, End::Clean);
    observer.capture()
}

fn record_lengths(mut bytes: &[u8]) -> Vec<usize> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| read_record(&mut bytes).len())).collect()
}

#[test]
fn the_inner_name_appears_nowhere() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let server = setup(&[&key], Key::P256, backend.url(), "").start();
    let shows = |tls: &Tls| {
        let seen = capture(&server, tls).concat();
        [PUBLIC, HIDDEN].map(|name| has_bytes(&seen, name.as_bytes()))
    };
    for tls in [key.client(), key.client_with(needing_a_retry())] {
        for _full_and_resumed in 0..2 {
            assert_eq!(shows(&tls), [true, false]);
        }
    }
    assert_eq!(shows(&Tls::new().name(HIDDEN)), [false, true]);
}

#[test]
fn records_are_as_long_for_one_site_as_for_another() {
    let (backend, key) = (Backend::echo(), EchKey::new());
    let long = format!("{0}.{0}.test", "x".repeat(61));
    let more = format!(
        "[[site]]\ncert = 'long.pem'\nto = '{}'\nalpn = 'a-long-protocol'",
        backend.url()
    );
    let server = setup(&[&key], Key::P256, backend.url(), &more)
        .cert("long.pem", Key::Rsa2048, &[&long, "another.test"])
        .start();
    let lengths = |tls: Tls| {
        let tls = tls.alpn(&["a-long-protocol"]);
        ["full", "resumed"].map(|_| capture(&server, &tls).map(|bytes| record_lengths(&bytes)))
    };
    assert_eq!(lengths(key.client()), lengths(key.client().name(&long)));
    assert_eq!(server.metric("handshakes_total resumed=true"), 2);

    let [plain, plain_long] = [HIDDEN, &long].map(|name| lengths(Tls::new().name(name)));
    assert_ne!(plain[0][1], plain_long[0][1]);
}

//! The record layer, from outside.

use crate::raw::{ALERT, CHANGE_CIPHER_SPEC, DATA, HANDSHAKE, RawClient};
use crate::support::*;
use rustls::AlertDescription::*;
use rustls::SignatureAlgorithm::ECDSA;
use rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
use rustls::version::TLS13;
use rustls::{ALL_VERSIONS, SupportedCipherSuite};
use std::io::Write;
use std::time::Duration;

fn suites() -> impl Iterator<Item = SupportedCipherSuite> {
    let all = ALL_CIPHER_SUITES.iter().copied();
    all.filter(|suite| suite.usable_for_signature_algorithm(ECDSA))
}

/// With no tickets, every record that the server sends is the record layer's.
fn start(backend: &Backend) -> Server {
    Setup::proxy(backend).args(["--no-tickets"]).start()
}

#[test]
fn each_aes_gcm_path_carries_every_suite_or_refuses_to_start() {
    let backend = Backend::echo();
    let mut rng = fastrand::Rng::with_seed(1);
    for (path, is_present) in machine::aes_gcm_paths() {
        let setup = || Setup::proxy(&backend).args(["--aes-gcm", path]);
        if !is_present {
            setup().run("serve").fails(1, &[path, "CPU"]);
            continue;
        }
        let chacha = match path {
            "avx512" | "library" => path,
            _ if machine::has_avx2_chacha() => "avx2",
            _ => "library",
        };
        let lines = format!("aes-gcm  {path}\nchacha20 {chacha}\n");
        assert_contains(&setup().run("check").succeeds(), &lines);
        let server = setup().start();
        for suite in suites() {
            let mut client = Tls::suite(suite).connect(&server);
            let random = [(); 20].map(|()| rng.usize(1..3000));
            for len in [1, 15, 16, 17, 16383, 16384, 16385, 200_000]
                .into_iter()
                .chain(random)
            {
                client.assert_echoes(&random_bytes(rng.u64(..), len));
            }
        }
    }
}

#[test]
fn many_tiny_records_may_come_at_once_or_byte_by_byte() {
    let backend = Backend::echo();
    let server = start(&backend);
    for version in ALL_VERSIONS {
        let mut client = Tls::version(version).connect(&server);
        for (count, piece_len) in [(1000, usize::MAX), (5, 1)] {
            let data = random_bytes(2, count);
            let records: Vec<_> = data.chunks(1).flat_map(|byte| client.seal(byte)).collect();
            trickle(&client.socket, &records, piece_len);
            assert_same(&read_exactly(&mut client, count), &data);
        }
    }
}

#[test]
fn data_flows_across_key_updates() {
    let backend = Backend::echo();
    let server = start(&backend);
    for suite in suites().filter(|suite| suite.version() == &TLS13) {
        let mut client = Tls::suite(suite).connect(&server);
        for round in 0..8 {
            let data = random_bytes(round, 30_000);
            client.tls.writer().write_all(&data[..10_000]).unwrap();
            for _ in 0..=round % 2 {
                client.tls.refresh_traffic_keys().unwrap();
            }
            client.write_all(&data[10_000..]).unwrap();
            assert_same(&read_exactly(&mut client, data.len()), &data);
        }
    }
}

#[test]
fn a_request_for_a_key_update_is_answered_even_if_it_is_split() {
    let backend = Backend::echo();
    let server = start(&backend);
    for piece_len in [5, 1] {
        let mut client = RawClient::connect(&server);
        for piece in [24, 0, 0, 1, 1].chunks(piece_len) {
            client.send(HANDSHAKE, piece, 0);
        }
        assert_eq!(client.receive(), (HANDSHAKE, vec![24, 0, 0, 1, 0]));
    }
}

#[test]
fn padding_and_empty_records_add_nothing_and_nothing_follows_close_notify() {
    let backend = Backend::tcp();
    let server = start(&backend);
    let mut client = RawClient::connect(&server);
    client.send(DATA, b"a\0\0", 300);
    client.send(DATA, b"", 0);
    client.send(DATA, b"", 16384);
    client.send(DATA, b"b", 16383);
    client.send(ALERT, &[1, 0], 7);
    client.send(DATA, b"too late", 0);
    assert_eq!(
        read_to_end(backend.accept()),
        (b"a\0\0b".into(), End::Clean)
    );
}

#[test]
fn data_behind_a_long_run_of_empty_records_needs_no_further_packet() {
    let backend = Backend::tcp();
    let server = start(&backend);
    let (mut client, peer) = (RawClient::connect(&server), backend.accept());
    server.while_frozen(|| {
        for data in [b"a", b"b", b"c"] {
            (0..300).for_each(|_| client.send(DATA, b"", 0));
            client.send(DATA, data, 0);
        }
    });
    assert_eq!(read_exactly(&peer, 3), b"abc");

    server.while_frozen(|| {
        (0..300).for_each(|_| client.send(DATA, b"", 0));
        client.send(DATA, b"last", 0);
        drop(client);
    });
    assert_eq!(read_to_end(peer), (b"last".into(), End::Reset));
}

#[test]
fn a_damaged_record_gets_its_alert_and_never_reaches_the_backend() {
    type Damage = fn(&mut Vec<u8>);
    let damages: [(Damage, _); 6] = [
        (|record| record[20] ^= 1, BadRecordMac),
        (|record| *record.last_mut().unwrap() ^= 0x80, BadRecordMac),
        (|record| record[4] -= 1, BadRecordMac),
        // It is lost, so the next one is out of order.
        (Vec::clear, BadRecordMac),
        (|record| record[3] = 0x49, RecordOverflow),
        (|record| record[0] = 99, UnexpectedMessage),
    ];
    let backend = Backend::tcp();
    let server = start(&backend);
    let mut count = 0;
    for suite in suites() {
        for (damage, alert) in damages {
            let (mut client, peer) = (Tls::suite(suite).connect(&server), backend.accept());
            let mut records = [&b"good"[..], &[7; 100], b"later"].map(|data| client.seal(data));
            damage(&mut records[1]);
            client.socket.write_all(&records.concat()).unwrap();
            assert_eq!(
                read_to_end(client),
                (vec![], End::Alert(alert)),
                "{suite:?}"
            );
            assert_eq!(read_to_end(peer), (b"good".into(), End::Reset));
            count += 1;
        }
    }
    assert_eq!(server.metric("bad_records_total"), count);
}

#[test]
fn a_record_that_is_authentic_but_out_of_place_gets_its_alert() {
    let backend = Backend::tcp();
    let server = start(&backend);
    for (kind, content, padding, alert) in [
        (DATA, &[7; 16385][..], 0, RecordOverflow),
        (DATA, &[7; 16000], 385, RecordOverflow),
        (0, &[], 20, UnexpectedMessage),
        (CHANGE_CIPHER_SPEC, &[1], 0, UnexpectedMessage),
        (HANDSHAKE, &[], 0, UnexpectedMessage),
        (HANDSHAKE, &[1, 0, 0, 0], 0, UnexpectedMessage),
        (HANDSHAKE, &[24, 0, 0, 1, 2], 0, IllegalParameter),
        (HANDSHAKE, &[24, 0, 0, 2, 0, 0], 0, DecodeError),
        (ALERT, &[1, 0, 0], 0, DecodeError),
    ] {
        let (mut client, peer) = (RawClient::connect(&server), backend.accept());
        client.send(kind, content, padding);
        assert_eq!(
            client.receive(),
            (ALERT, vec![2, alert.into()]),
            "{alert:?}"
        );
        assert_eq!(read_to_end(peer), (vec![], End::Reset));
    }
}

#[test]
fn a_fatal_alert_from_the_client_resets_the_backend() {
    let backend = Backend::tcp();
    let server = start(&backend);
    let (mut client, peer) = (RawClient::connect(&server), backend.accept());
    client.send(DATA, b"partial", 0);
    client.send(ALERT, &[2, InternalError.into()], 0);
    assert_eq!(read_to_end(peer), (b"partial".into(), End::Reset));
}

#[test]
fn records_start_small_and_grow_and_start_small_again_after_idleness() {
    const LEN: usize = 1 << 20;
    let backend = Backend::tcp().serve(|mut peer| {
        loop {
            std::io::Read::read_exact(&mut peer, &mut [0])?;
            peer.write_all(&vec![7; LEN])?;
        }
    });
    let server = start(&backend);
    let mut client = RawClient::connect(&server);
    for pause in [0, 1200] {
        std::thread::sleep(Duration::from_millis(pause));
        client.send(DATA, b"?", 0);
        let mut lengths = Vec::new();
        while lengths.iter().sum::<usize>() < LEN {
            lengths.push(client.receive().1.len());
        }
        const FRAMING: usize = 5 + 1 + 16;
        assert!(
            lengths[..10].iter().all(|len| len + FRAMING <= 1400),
            "{lengths:?}"
        );
        assert_eq!(lengths.iter().max(), Some(&16384));
    }
}

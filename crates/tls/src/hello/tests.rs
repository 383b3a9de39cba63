//! The gatherer against rustls's `Acceptor`, which reads the same bytes.

use super::*;
use crate::cipher::Ciphers;
use crate::testing::{NAME, any_len, client, client_config, client_config_with, sent_by, sites};
use crate::testing::{comparable_name, read_by_rustls};
use fastrand::Rng;
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, cipher_suite, default_provider};

/// Messages from rustls's client.
fn real_hellos() -> Vec<Vec<u8>> {
    let configs = [
        client_config_with(default_provider()),
        client_config(ALL_CIPHER_SUITES),
        client_config(&[cipher_suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]),
    ];
    let hello = |config, name| sent_by(&mut client(config, name)).split_off(HEADER_LEN);
    let names = [NAME, "Long-Name.Example.TEST", "192.0.2.1"];
    let hellos = configs
        .iter()
        .map(|config| names.map(|name| hello(config, name)));
    hellos.flatten().collect()
}

/// A message with nothing in it but what rustls insists on, and `extensions`.
fn hello_with(extensions: &[(u16, &[u8])]) -> Vec<u8> {
    let vector = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let signature_algorithms = [(13, &[0, 2, 4, 3][..])];
    let extensions = signature_algorithms.iter().chain(extensions);
    let extensions = extensions.flat_map(|(kind, data)| [kind.to_be_bytes().into(), vector(data)]);
    let extensions = vector(&extensions.flatten().collect::<Vec<_>>());
    let body = [
        &[3, 3][..],
        &[7; 32],
        &[0, 0, 2, 0xc0, 0x2b, 1, 0],
        &extensions,
    ]
    .concat();
    [&[CLIENT_HELLO, 0][..], &vector(&body)].concat()
}

fn in_records(mut message: &[u8], mut len: impl FnMut() -> usize) -> Vec<u8> {
    let mut wire = Vec::new();
    while !message.is_empty() {
        let piece = message.split_off(..len().min(message.len())).unwrap();
        wire.extend([HANDSHAKE, 3, 1]);
        wire.extend((piece.len() as u16).to_be_bytes());
        wire.extend_from_slice(piece);
    }
    wire
}

/// Pushes `wire` in pieces. Returns the hello, and how many bytes are left behind it.
fn gather(
    mut wire: &[u8],
    mut len: impl FnMut() -> usize,
) -> Result<Option<(ClientHello, usize)>, HelloError> {
    let mut gatherer = ClientHelloReader::default();
    while !wire.is_empty() {
        let mut piece = wire.split_off(..len().min(wire.len())).unwrap();
        if let Some(hello) = gatherer.push(&mut piece)? {
            return Ok(Some((hello, piece.len() + wire.len())));
        }
        assert_eq!(piece, []);
    }
    Ok(None)
}

#[test]
fn real_hellos_are_gathered_from_any_records_and_pieces() {
    let mut rng = Rng::with_seed(1);
    for message in real_hellos() {
        for _ in 0..40 {
            let mut wire = in_records(&message, || any_len(&mut rng, 2000));
            let name = read_by_rustls(&wire).unwrap();
            let cut = rng.usize(..wire.len());
            assert!(matches!(gather(&wire[..cut], || 100), Ok(None)));

            wire.extend(b"\x17behind");
            let (hello, left) = gather(&wire, || any_len(&mut rng, 2000)).unwrap().unwrap();
            assert_eq!((comparable_name(&hello), left), (name, 7));
            assert_eq!(hello.to_records(), in_records(&message, || MAX_PLAINTEXT));
        }
    }
}

#[test]
fn a_mutated_hello_is_read_as_rustls_reads_it_or_refused() {
    let (mut rng, hellos, sites) = (Rng::with_seed(2), real_hellos(), sites(Ciphers::LIBRARY));
    let (mut valid, mut invalid) = (0, 0);
    for _ in 0..3000 {
        let message = rng.choice(&hellos).unwrap();
        let mut wire = in_records(message, || 20 + any_len(&mut rng, 4000));
        for _ in 0..rng.u8(1..4) {
            let position = rng.usize(..wire.len());
            match rng.u8(..8) {
                0 => wire.insert(position, rng.u8(..)),
                1 => drop(wire.remove(position)),
                2..5 => wire[position] ^= 1 << rng.u8(..8),
                _ => wire[position] = rng.u8(..3),
            }
        }
        let outcome = |gathered: Result<Option<(ClientHello, usize)>, _>| {
            gathered.map(|whole| whole.map(|(hello, left)| (hello.message, left)))
        };
        let in_pieces = gather(&wire, || any_len(&mut rng, 300));
        assert_eq!(outcome(in_pieces), outcome(gather(&wire, || usize::MAX)));

        match (gather(&wire, || usize::MAX), read_by_rustls(&wire)) {
            (Ok(Some((hello, _))), Some(name)) => {
                assert_eq!(comparable_name(&hello), name, "{wire:02x?}");
                valid += 1;
            }
            (Ok(Some((hello, _))), None) => {
                let (_, mut handshake) = sites.accept(&hello).unwrap();
                assert!(handshake.advance().is_err(), "{wire:02x?}");
                assert_eq!(handshake.take_output()[..6], [21, 3, 3, 0, 2, 2]);
                invalid += 1;
            }
            // rustls would refuse it only in its next step.
            (Err(HelloError::OldVersion), _) => {}
            // rustls also takes record versions that no TLS has, such as SSL 2's.
            (_, Some(_)) => assert!(has_foreign_version(&wire), "{wire:02x?}"),
            (_, None) => {}
        }
    }
    assert!(valid > 300 && invalid > 100, "{valid} and {invalid}");
}

fn has_foreign_version(wire: &[u8]) -> bool {
    let &[_, major, _, high, low, ref rest @ ..] = wire else {
        return false;
    };
    let next = rest.get(usize::from(u16::from_be_bytes([high, low]))..);
    major != 3 || next.is_some_and(has_foreign_version)
}

#[test]
fn the_largest_hello_may_come_a_byte_at_a_time_in_one_byte_records() {
    const PADDING: u16 = 21;
    let with_padding = |padding: &[u8]| {
        let groups = (10, &[0, 2, 0, 23][..]);
        hello_with(&[(PADDING, padding), groups, (0, b"\0\x09\0\0\x06a.test")])
    };
    let room = MESSAGE_HEADER_LEN + MAX_BODY_LEN - with_padding(&[]).len();
    let message = with_padding(&vec![0; room]);
    let (hello, left) = gather(&in_records(&message, || 1), || 1).unwrap().unwrap();
    assert_eq!((hello.server_name(), left), (Some(NAME), 0));

    let (_, mut handshake) = sites(Ciphers::LIBRARY).accept(&hello).unwrap();
    assert!(!handshake.advance().unwrap());
    assert_eq!(handshake.take_output()[0], HANDSHAKE);
}

#[test]
fn key_shares_count_only_with_tls13() {
    let share = (51, &[0, 5, 0, 29, 0, 1, 9][..]);
    let has_share = |versions: &[u8], group| {
        let hello = ClientHello::parse(hello_with(&[share, (43, versions)]));
        hello.unwrap().has_share(group)
    };
    assert!(has_share(&[4, 3, 3, 3, 4], NamedGroup::X25519));
    assert!(!has_share(&[4, 3, 3, 3, 4], NamedGroup::secp256r1));
    assert!(!has_share(&[4, 3, 3, 4, 3], NamedGroup::X25519));
}

#[test]
fn what_is_no_hello_is_named_as_soon_as_it_shows() {
    use {Alert::*, HelloError::*};
    for (wire, error) in [
        (&b"G"[..], PlainHttp),
        (b"PRI * HTTP/2.0", PlainHttp),
        (b"SSH-2.0", NotTls),
        (b"\x16\x02", NotTls),
        (b"\x17\x03\x03", NotTls),
        (b"\x16\x03\x01\0\0", Malformed(DecodeError)),
        (b"\x16\x03\x01\x40\x01", Malformed(RecordOverflow)),
        (b"\x16\x03\x01\0\x04\x01\x01\0\0", Malformed(DecodeError)),
        (b"\x16\x03\x01\0\x04\x01\0\0\0", Malformed(DecodeError)),
        (
            b"\x16\x03\x01\0\x04\x02\0\0\x40",
            Malformed(UnexpectedMessage),
        ),
        (
            b"\x16\x03\x01\0\x45\x01\0\0\x40",
            Malformed(UnexpectedMessage),
        ),
        (b"\x16\x03\x01\0\x01\x01G", Malformed(UnexpectedMessage)),
    ] {
        assert_eq!(
            gather(wire, || 1).err(),
            Some(error),
            "{}",
            wire.escape_ascii()
        );
    }
}

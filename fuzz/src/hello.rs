//! The first bytes of a TLS connection, through the gatherer and into the handshake.
//!
//! Input: a byte that chooses the pieces, and the bytes from the client. If that byte's top bit
//! is set they are the body of a hello, and get headers with the right lengths.

use crate::tools::{byte, pieces, within_memory};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::record::Alert;
use manyshake_tls::testing::{
    NAME, client, client_config, client_config_with, connect, sent_by, sites,
};
use manyshake_tls::testing::{comparable_name, read_by_rustls};
use manyshake_tls::{ClientHello, ClientHelloReader, HelloError, Sites};
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, default_provider};
use std::sync::LazyLock;

const BODY_ONLY: u8 = 0x80;

static SITES: LazyLock<Sites> = LazyLock::new(|| sites(Ciphers::LIBRARY));

/// Pieces do not matter, the name is the one that rustls reads, and a refusal has its alert.
pub fn check(mut input: &[u8]) {
    let seed = byte(&mut input);
    let wire = match seed & BODY_ONLY {
        0 => input.to_vec(),
        _ => with_headers(input),
    };
    let whole = gather([&wire[..]]);
    let in_pieces = within_memory(1024 + 8 * wire.len(), || gather(pieces(&wire, seed)));
    assert_eq!(summary(&whole), summary(&in_pieces));

    match (whole, read_by_rustls(&wire)) {
        (Ok(Some((hello, len))), theirs) => {
            if let Some(name) = &theirs {
                assert_eq!(&comparable_name(&hello), name);
            }
            let is_refused = shake_hands(&hello, &wire[len..], seed);
            assert!(is_refused || theirs.is_some());
        }
        (Ok(None), theirs) => assert_eq!(theirs, None),
        (Err(HelloError::Malformed(Alert::DecodeError)), Some(_)) => {
            // rustls skips an empty record, which RFC 8446, section 5.1, forbids.
            assert!(wire.windows(5).any(|w| matches!(w, [22, 3, _, 0, 0])));
        }
        (Err(_), _) => {}
    }
}

/// Hellos of rustls's client, with every suite, with tickets, and with what may follow them.
pub fn seeds() -> Vec<Vec<u8>> {
    let single = ALL_CIPHER_SUITES.chunks(1).map(client_config);
    let mut seeds = Vec::new();
    for mut config in single.chain([client_config_with(default_provider())]) {
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let wire = sent_by(&mut client(&config, NAME));
        let halves = [record(&wire[5..50]), record(&wire[50..])].concat();
        let behind = b"\x14\x03\x03\0\x01\x01\x17\x03\x03\0\x11seventeen bytes..";
        seeds.push([&[1], &halves[..], behind].concat());
        seeds.push([&[BODY_ONLY | 2], &wire[9..]].concat());
        // Now with a ticket, which opens in this process.
        connect(&SITES, &mut client(&config, NAME)).unwrap();
        seeds.push([&[BODY_ONLY | 2], &sent_by(&mut client(&config, NAME))[9..]].concat());
    }
    seeds
}

type Gathered = Result<Option<(ClientHello, usize)>, HelloError>;

/// The hello, and how many bytes it took.
fn gather<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Gathered {
    let (mut gatherer, mut given) = (ClientHelloReader::default(), 0);
    for mut piece in pieces {
        given += piece.len();
        if let Some(hello) = gatherer.push(&mut piece)? {
            return Ok(Some((hello, given - piece.len())));
        }
        assert_eq!(piece, b"");
    }
    Ok(None)
}

fn summary(gathered: &Gathered) -> Result<Option<(Option<&str>, usize)>, &HelloError> {
    let whole = gathered.as_ref()?.as_ref();
    Ok(whole.map(|(hello, len)| (hello.server_name(), *len)))
}

/// Returns whether the hello itself is refused. No client without the keys gets to the end.
fn shake_hands(hello: &ClientHello, behind: &[u8], seed: u8) -> bool {
    let (_, mut handshake) = SITES.accept(hello).unwrap();
    let first = handshake.advance();
    assert_ne!(handshake.take_output(), b"", "{first:?}");
    if first.is_err() {
        return true;
    }
    for piece in pieces(behind, seed) {
        handshake.receive(piece);
        match handshake.advance() {
            Ok(is_complete) => assert!(!is_complete),
            Err(_) => break,
        }
    }
    false
}

fn with_headers(body: &[u8]) -> Vec<u8> {
    record(&[&[1], &(body.len() as u32).to_be_bytes()[1..], body].concat())
}

fn record(content: &[u8]) -> Vec<u8> {
    let len = (content.len() as u16).to_be_bytes();
    [&[22, 3, 1], &len[..], content].concat()
}

crate::tools::test_seeds!();

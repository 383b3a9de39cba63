//! The record layer, against a client that has the keys and seals with rustls's encrypters.
//!
//! Input: a byte for the suite, a byte for the AES-GCM path, and steps. A step is a byte of
//! flags, a content type, a length, and that much content.

use crate::tools::{byte, pieces, within_memory};
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::record::{MIN_SEAL_BUFFER, Opened, ReceiveError};
use manyshake_tls::testing::Peer;
use manyshake_tls::{RecordLayer, Sites};
use rustls::SupportedCipherSuite as Suite;
use rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
use std::io::Read;
use std::sync::LazyLock;
use std::time::Instant;

const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;
const MAX_PLAINTEXT: usize = 1 << 14;

/// The content is sealed by us, and not by the client.
const OURS: u8 = 0x80;
/// The content is made about as long as a record may be.
const LONG: u8 = 0x40;
/// A bit of the record is flipped.
const DAMAGED: u8 = 0x20;

static SITES: LazyLock<Vec<Sites>> = LazyLock::new(|| {
    let paths = Ciphers::available().into_iter();
    paths.map(manyshake_tls::testing::sites).collect()
});

/// Only whole, undamaged data comes out, nothing follows an error, and we seal as rustls does.
pub fn check(mut input: &[u8]) {
    let suites = suites();
    let suite = suites[usize::from(byte(&mut input)) % suites.len()];
    let sites = &SITES[usize::from(byte(&mut input)) % SITES.len()];
    let (peer, session) = Peer::connect(sites, suite);
    let mut pair = Pair {
        peer,
        session,
        is_tls13: suite.tls13().is_some(),
        message: Vec::new(),
    };
    while !input.is_empty() {
        let [flags, kind, len] = [(); 3].map(|()| byte(&mut input));
        let content = input.split_off(..usize::from(len).min(input.len()));
        let mut content = content.unwrap().to_vec();
        if flags & LONG != 0 {
            content.resize(MAX_PLAINTEXT - 8 + usize::from(flags % 16), 0);
        }
        if flags & OURS != 0 {
            pair.send(&content, MIN_SEAL_BUFFER + usize::from(kind).pow(2));
        } else if !pair.receive(flags, kind, &content) {
            return;
        }
    }
}

/// For each suite: data, key updates, a renegotiation, alerts, padding and damage.
pub fn seeds() -> Vec<Vec<u8>> {
    let step =
        |flags, kind, content: &[u8]| [&[flags, kind, content.len() as u8], content].concat();
    let data = [step(1, APPLICATION_DATA, b"data"), step(OURS, 9, b"answer")].concat();
    let middles = [
        step(0, HANDSHAKE, &key_update(1)),
        [step(0, HANDSHAKE, &[24, 0]), step(0, HANDSHAKE, &[0, 1, 0])].concat(),
        step(2, HANDSHAKE, &[1, 0, 0, 2, 3, 3]),
        [step(0, ALERT, &[1, 90]), step(0, ALERT, &[1, 0])].concat(),
        step(3, 0, b"padded\x17\0\0"),
        [
            step(LONG | 8, APPLICATION_DATA, b"a"),
            step(OURS | LONG, 200, b"b"),
        ]
        .concat(),
        step(DAMAGED, APPLICATION_DATA, b"data"),
    ];
    let with_suite = |suite| {
        let data = &data;
        let seed = move |middle: &Vec<u8>| [&[suite, suite / 2][..], data, middle, data].concat();
        middles.iter().map(seed)
    };
    (0..suites().len() as u8).flat_map(with_suite).collect()
}

struct Pair {
    peer: Peer,
    session: Box<RecordLayer>,
    is_tls13: bool,
    /// What the client has sent of a TLS 1.3 handshake message.
    message: Vec<u8>,
}

impl Pair {
    /// Returns whether the connection goes on.
    fn receive(&mut self, flags: u8, kind: u8, content: &[u8]) -> bool {
        let mut record = self.peer.record(kind, content);
        if flags & DAMAGED != 0 {
            let position = (usize::from(flags % 32) + 32 * usize::from(kind % 4)) % record.len();
            record[position] ^= 1 << (kind % 8);
            let outcome = self
                .session
                .open(&mut &mut record[..])
                .map(|opened| opened == Opened::Incomplete);
            assert!(matches!(outcome, Ok(true) | Err(ReceiveError::Bad(_))));
            return false;
        }
        let fits = content.len() <= MAX_PLAINTEXT;
        // In TLS 1.3 the type is the last byte that is not zero.
        let (kind, content) = match content.iter().rposition(|&byte| byte != 0) {
            Some(last) if self.is_tls13 && kind == 0 => (content[last], &content[..last]),
            _ => (kind, content),
        };
        let is_data = fits && kind == APPLICATION_DATA && self.message.is_empty();
        if self.is_tls13 && kind == HANDSHAKE {
            self.message.extend(content);
        }
        let is_update = fits
            && [0, 1]
                .iter()
                .any(|&request| self.message == key_update(request));

        match self.open(&mut record, flags) {
            Ok(Opened::Data(data)) => {
                assert_eq!(data, if is_data { content } else { &[] });
                assert!(is_data || (fits && [ALERT, HANDSHAKE].contains(&kind)));
                assert!(is_update || self.message.len() < 5);
                if is_update {
                    assert!(self.session.owes_reply() || self.message == key_update(0));
                    self.message.clear();
                    self.peer.use_next_key();
                }
                return true;
            }
            Ok(Opened::Incomplete) => panic!("the record is whole"),
            Ok(Opened::Closed) => assert!(matches!((kind, content), (ALERT, [_, 0]))),
            Err(error) => assert!(!is_data && !is_update, "{error}"),
        }
        let more = &mut self.peer.data(b"more")[..];
        assert!(self.session.open(&mut { more }).is_err());
        false
    }

    /// Shows the record as it grows.
    fn open<'a>(&mut self, record: &'a mut [u8], seed: u8) -> Result<Opened<'a>, ReceiveError> {
        let (original, mut len) = (record.to_vec(), 0);
        for piece in pieces(&original, seed) {
            assert_eq!(
                self.session.open(&mut &mut record[..len])?,
                Opened::Incomplete
            );
            len += piece.len();
        }
        assert_eq!(record, original);
        within_memory(4096, || self.session.open(&mut { record }))
    }

    /// Seals as much of `data` as fits into `room`.
    fn send(&mut self, data: &[u8], room: usize) {
        let mut expected = match (self.session.owes_reply(), self.is_tls13) {
            (false, _) => Vec::new(),
            (true, true) => self.peer.expect_key_update(),
            (true, false) => self.peer.expect(ALERT, &[1, 100]),
        };
        let mut buffer = vec![0; room];
        let sealed = self.session.seal(&mut buffer, Instant::now(), |contents| {
            let mut rest = data;
            for content in contents {
                let len = rest.read(content).unwrap();
                if len > 0 {
                    expected.extend(self.peer.expect(APPLICATION_DATA, &content[..len]));
                }
            }
            data.len() - rest.len()
        });
        assert_eq!(sealed.unwrap(), expected);
    }
}

/// Without those for RSA, which protect records no differently and take longer to set up.
fn suites() -> Vec<Suite> {
    let is_quick =
        |suite: &Suite| suite.usable_for_signature_algorithm(rustls::SignatureAlgorithm::ECDSA);
    ALL_CIPHER_SUITES.iter().copied().filter(is_quick).collect()
}

fn key_update(request: u8) -> [u8; 5] {
    [24, 0, 0, 1, request]
}

crate::tools::test_seeds!();

//! The handshake with clients that split their flights, send early data or misbehave.

use super::*;
use crate::Sites;
use crate::record::{HANDSHAKE, Opened};
use crate::testing::*;
use manyshake_batch::Algorithm;
use rustls::ProtocolVersion;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_256_GCM_SHA384;
use rustls::crypto::aws_lc_rs::{ALL_CIPHER_SUITES, default_provider, kx_group};
use rustls::crypto::cipher::{AeadKey, InboundOpaqueMessage, Iv, OutboundPlainMessage};
use rustls::crypto::tls13::{OkmBlock, expand};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{AlertDescription, ClientConfig, ClientConnection, ServerConnection};
use rustls::{ContentType, Tls13CipherSuite};
use std::io::Write;
use std::sync::OnceLock;

/// Checks that the first data from `client` is what the session opens first.
fn assert_carries_data(client: &mut ClientConnection, mut established: Established) {
    client.writer().write_all(b"data").unwrap();
    established.unread.extend(sent_by(client));
    let opened = established.session.open(&mut &mut established.unread[..]);
    assert_eq!(opened, Ok(Opened::Data(b"data")));
}

/// A TLS 1.3 handshake that has come as far as waiting for the client's Finished.
fn before_finished(sites: &Sites, client: &mut ClientConnection) -> Handshake {
    let mut handshake = accept(sites, &sent_by(client));
    assert!(!handshake.advance().unwrap());
    deliver(client, &handshake.take_output()).unwrap();
    handshake
}

#[test]
fn flights_may_come_in_small_records_a_byte_at_a_time() {
    let sites = sites(Ciphers::LIBRARY);
    for &suite in ALL_CIPHER_SUITES {
        let mut config = client_config(&[suite]);
        config.max_fragment_size = Some(32);
        for resumed in [false, true] {
            let mut client = client(&config, NAME);
            let mut handshake = accept(&sites, &sent_by(&mut client));
            let mut flight = Vec::new().into_iter();
            while !handshake.advance().unwrap() {
                deliver(&mut client, &handshake.take_output()).unwrap();
                if flight.len() == 0 {
                    flight = sent_by(&mut client).into_iter();
                }
                handshake.receive(&[flight.next().unwrap()]);
            }
            let established = complete(handshake, &mut client).unwrap();
            assert_eq!(established.negotiated.resumed, resumed);
            assert_carries_data(&mut client, established);
        }
    }
}

/// Keeps the secret that protects the client's Finished.
#[derive(Debug, Default)]
struct FinishedSecret(OnceLock<Vec<u8>>);

impl rustls::KeyLog for FinishedSecret {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        if label == "CLIENT_HANDSHAKE_TRAFFIC_SECRET" {
            self.0.set(secret.to_vec()).unwrap();
        }
    }
}

impl FinishedSecret {
    /// RFC 8446, section 7.3.
    fn key_and_iv(&self, suite: &Tls13CipherSuite) -> (AeadKey, Iv) {
        let secret = OkmBlock::new(self.0.get().unwrap());
        let expander = suite.hkdf_provider.expander_for_okm(&secret);
        let key = expand::<_, 32>(&*expander, &[b"\0\x20\x09tls13 key\0"]);
        (key, expand::<_, 12>(&*expander, &[b"\0\x0c\x08tls13 iv\0"]))
    }
}

#[test]
fn the_parts_of_a_finished_are_not_taken_for_skipped_early_data() {
    let (sites, mut rng) = (sites(Ciphers::LIBRARY), fastrand::Rng::with_seed(1));
    let suite = TLS13_AES_256_GCM_SHA384.tls13().unwrap();
    for _ in 0..50 {
        let (mut config, secret) = (
            client_config(&[suite.into()]),
            Arc::<FinishedSecret>::default(),
        );
        config.key_log = secret.clone();
        let mut client = client(&config, NAME);
        let mut handshake = before_finished(&sites, &mut client);

        let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
        let mut sealed = records(&sent_by(&mut client)).pop().unwrap()[HEADER_LEN..].to_vec();
        let sealed = InboundOpaqueMessage::new(kind, version, &mut sealed);
        let (key, iv) = secret.key_and_iv(suite);
        let mut finished = suite
            .aead_alg
            .decrypter(key, iv)
            .decrypt(sealed, 0)
            .unwrap()
            .payload;

        let (key, iv) = secret.key_and_iv(suite);
        let (mut encrypter, mut sequence) = (suite.aead_alg.encrypter(key, iv), 0..);
        while !finished.is_empty() {
            let part = finished
                .split_off(..any_len(&mut rng, finished.len()))
                .unwrap();
            let padded = [part, &[HANDSHAKE], &vec![0; rng.usize(..30)]].concat();
            let (&last, payload) = padded.split_last().unwrap();
            let message = OutboundPlainMessage {
                typ: last.into(),
                version,
                payload: payload.into(),
            };
            let record = encrypter.encrypt(message, sequence.next().unwrap());
            handshake.receive(&record.unwrap().encode());
        }
        let established = complete(handshake, &mut client).unwrap();
        assert_carries_data(&mut client, established);
    }
}

#[test]
fn a_damaged_finished_gets_an_alert() {
    let mut client = client(&client_config(ALL_CIPHER_SUITES), NAME);
    let mut handshake = before_finished(&sites(Ciphers::LIBRARY), &mut client);
    let mut flight = sent_by(&mut client);
    *flight.last_mut().unwrap() ^= 1;
    handshake.receive(&flight);
    assert!(handshake.advance().is_err());
    let alert = rustls::Error::AlertReceived(AlertDescription::BadRecordMac);
    assert_eq!(deliver(&mut client, &handshake.take_output()), Err(alert));
}

#[test]
fn an_oversized_record_is_refused_by_its_header() {
    let mut client = client(&client_config(ALL_CIPHER_SUITES), NAME);
    let mut handshake = before_finished(&sites(Ciphers::LIBRARY), &mut client);
    handshake.receive(&[23, 3, 3, 0x48, 0x01]);
    assert!(handshake.advance().is_err());
    let outcome = deliver(&mut client, &handshake.take_output());
    assert!(matches!(outcome, Err(rustls::Error::AlertReceived(_))));
}

#[test]
fn a_message_that_never_ends_is_cut_off() {
    let mut client = client(&client_config(&ALL_CIPHER_SUITES[3..]), NAME);
    let mut handshake = accept(&sites(Ciphers::LIBRARY), &sent_by(&mut client));
    handshake.receive(&[22, 3, 3, 0, 4, 16, 0, 0xff, 0xff]);
    assert!(!handshake.advance().unwrap());
    handshake.take_output();
    handshake.receive(&[22, 3, 3, 0, 1, 0].repeat(MAX_PENDING / 6));
    assert!(matches!(handshake.advance(), Err(HandshakeError::TooLong)));
    assert_eq!(
        handshake.take_output(),
        Alert::DecodeError.to_plain_record()
    );
}

#[test]
fn a_message_that_claims_too_much_gets_an_alert() {
    let mut client = client(&client_config(&ALL_CIPHER_SUITES[3..]), NAME);
    let mut handshake = accept(&sites(Ciphers::LIBRARY), &sent_by(&mut client));
    assert!(!handshake.advance().unwrap());
    handshake.take_output();
    handshake.receive(&[22, 3, 3, 0, 4, 16, 1, 0, 0]);
    assert!(handshake.advance().is_err());
    assert_eq!(
        handshake.take_output(),
        Alert::DecodeError.to_plain_record()
    );
}

#[test]
fn a_protected_message_that_claims_too_much_gets_a_protected_alert() {
    let suite = TLS13_AES_256_GCM_SHA384.tls13().unwrap();
    let (mut config, secret) = (
        client_config(&[suite.into()]),
        Arc::<FinishedSecret>::default(),
    );
    config.key_log = secret.clone();
    let mut client = client(&config, NAME);
    let mut handshake = before_finished(&sites(Ciphers::LIBRARY), &mut client);
    let message = OutboundPlainMessage {
        typ: ContentType::Handshake,
        version: ProtocolVersion::TLSv1_2,
        payload: [20, 1, 0, 0][..].into(),
    };
    let (key, iv) = secret.key_and_iv(suite);
    let record = suite.aead_alg.encrypter(key, iv).encrypt(message, 0);
    handshake.receive(&record.unwrap().encode());
    assert!(handshake.advance().is_err());
    let alert = rustls::Error::AlertReceived(AlertDescription::DecodeError);
    assert_eq!(deliver(&mut client, &handshake.take_output()), Err(alert));
}

/// A client that has sent `len` bytes of early data, with a ticket from another server.
fn with_early_data(mut config: ClientConfig, len: usize) -> ClientConnection {
    let key = pkcs8(Algorithm::EcdsaP256);
    let chain = vec![self_signed(&key, NAME).into()];
    let mut other = ServerConfig::builder_with_provider(config.crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.to_vec()).into())
        .unwrap();
    other.max_early_data_size = u32::MAX;
    let mut other = ServerConnection::new(Arc::new(other)).unwrap();

    config.enable_early_data = true;
    let mut first = client(&config, NAME);
    while first.wants_write() {
        let mut reply = Vec::new();
        other.read_tls(&mut &sent_by(&mut first)[..]).unwrap();
        other.process_new_packets().unwrap();
        other.write_tls(&mut reply).unwrap();
        deliver(&mut first, &reply).unwrap();
    }
    let mut second = client(&config, NAME);
    second
        .early_data()
        .unwrap()
        .write_all(&vec![1; len])
        .unwrap();
    second
}

#[test]
fn early_data_for_an_earlier_server_is_skipped() {
    let sites = sites(Ciphers::LIBRARY);
    for (first_group, kind) in [
        (kx_group::X25519, HandshakeKind::Full),
        (kx_group::MLKEM768, HandshakeKind::FullWithHelloRetryRequest),
    ] {
        // In the smallest records the Finished is split too.
        for (len, record_len) in [
            (1, None),
            (9000, None),
            (14_336, Some(1400)),
            (2000, Some(32)),
        ] {
            let mut config = client_config_with(CryptoProvider {
                kx_groups: vec![first_group, kx_group::SECP256R1],
                ..default_provider()
            });
            config.max_fragment_size = record_len;
            let mut client = with_early_data(config, len);
            let established = connect(&sites, &mut client).unwrap();
            assert_eq!(client.handshake_kind(), Some(kind));
            assert_carries_data(&mut client, established);
        }
    }
}

#[test]
fn skipped_records_are_not_kept() {
    let mut client = with_early_data(client_config(ALL_CIPHER_SUITES), 1);
    let mut handshake = before_finished(&sites(Ciphers::LIBRARY), &mut client);
    // Being empty, they never use up rustls's allowance.
    handshake.receive(&[23, 3, 3, 0, 0].repeat(MAX_PENDING / 4));
    assert!(!handshake.advance().unwrap());
    handshake.receive(&sent_by(&mut client));
    let established = complete(handshake, &mut client).unwrap();
    assert_carries_data(&mut client, established);
}

#[test]
fn all_the_early_data_that_servers_commonly_allow_is_skipped_but_not_much_more() {
    let sites = sites(Ciphers::LIBRARY);
    for (len, connects) in [(16_384, true), (100_000, false)] {
        let mut client = with_early_data(client_config(ALL_CIPHER_SUITES), len);
        assert_eq!(connect(&sites, &mut client).is_ok(), connects);
    }
}

#[test]
fn our_tickets_allow_no_early_data() {
    let (sites, mut config) = (sites(Ciphers::LIBRARY), client_config(ALL_CIPHER_SUITES));
    config.enable_early_data = true;
    for resumed in [false, true] {
        let mut client = client(&config, NAME);
        assert!(client.early_data().is_none());
        assert_eq!(
            connect(&sites, &mut client).unwrap().negotiated.resumed,
            resumed
        );
    }
}

//! Keys, and the records that ECH leaves on the wire. The end-to-end tests have the rest.

use super::*;
use crate::cipher::Ciphers;
use crate::record::MAX_PLAINTEXT;
use crate::testing::*;
use crate::{ClientHelloReader, Sites, TlsOptions};
use rustls::EncryptedClientHelloError::NoCompatibleConfig;
use rustls::client::{EchConfig, EchMode, EchStatus};
use rustls::crypto::aws_lc_rs::hpke::ALL_SUPPORTED_SUITES;

const PUBLIC_NAME: &str = "public.test";

fn mode(list: &[u8]) -> Result<EchMode, rustls::Error> {
    EchConfig::new(list.into(), ALL_SUPPORTED_SUITES).map(EchMode::from)
}

#[test]
fn a_key_takes_the_configurations_that_are_for_it() {
    let (pkcs8, own) = EchKey::generate(PUBLIC_NAME).unwrap();
    let (_, other) = EchKey::generate("other.test").unwrap();
    let later_version = extension(0xfe0e, b"unknown");
    assert_eq!(
        mode(&vector::<2>(&later_version)).err(),
        Some(NoCompatibleConfig.into())
    );
    let list = vector::<2>(&[&later_version, &other[2..], &own[2..]].concat());
    assert_eq!(EchKey::new(&pkcs8, &list).unwrap().config_list(), own);

    let error = |list: &[u8]| EchKey::new(&pkcs8, list).err();
    assert_eq!(error(&other), Some(EchKeyError::Mismatch));
    let many = vector::<2>(&own[2..].repeat(40));
    assert_eq!(error(&many), Some(EchKeyError::TooLong));
    for len in 0..own.len() {
        assert_eq!(error(&own[..len]), Some(EchKeyError::Damaged));
    }
    let mut with_sha384 = own.clone();
    with_sha384[46] = 2;
    assert_eq!(error(&with_sha384), Some(EchKeyError::UnknownSuite(2, 1)));
}

#[test]
fn a_public_name_is_one_that_clients_take() {
    let long = "a".repeat(63);
    for name in ["localhost", "A-1.example", "1.0xg", &long] {
        assert!(EchKey::generate(name).is_ok(), "{name}");
    }
    let too_long = [&*long; 4].join(".");
    for name in [
        "",
        ".a",
        "a.",
        "a..b",
        "-a.b",
        "a_b.c",
        "*.a.b",
        "192.0.2.1",
        "a.0x",
        "a.0XfF",
        &too_long,
        &(long + "a"),
    ] {
        let error = EchKey::generate(name).err();
        assert_eq!(error, Some(EchKeyError::BadPublicName), "{name}");
    }
}

#[test]
fn edits_and_padding_never_overfill_a_record() {
    let (pkcs8, one) = EchKey::generate(PUBLIC_NAME).unwrap();
    let list = vector::<2>(&one[2..].repeat(key::MAX_CONFIGS_LEN / one[2..].len()));
    let (_, old) = EchKey::generate(PUBLIC_NAME).unwrap();
    for filler_len in [12_000, 13_500, 15_500, 40_000] {
        let mut site = site(NAME);
        (site.certificates.iter_mut()).for_each(|each| each.chain.push(vec![1; filler_len]));
        let mut options = TlsOptions::new(Ciphers::LIBRARY);
        options.ech_keys = vec![EchKey::new(&pkcs8, &list).unwrap().into()];
        let sites = Sites::new(vec![site], options, None);

        for (known, status) in [(&list, EchStatus::Accepted), (&old, EchStatus::Rejected)] {
            let mut client = client(&client_config_with_ech(mode(known).unwrap()), NAME);
            let hello = ClientHelloReader::default().push(&mut &sent_by(&mut client)[..]);
            let mut hello = hello.unwrap().unwrap();
            let ech = sites.open_ech(&mut hello).unwrap();
            let mut handshake = sites.accept(&hello).unwrap().1.with_ech(ech);
            handshake.advance().unwrap();
            let flight = handshake.take_output();
            let longest = records(&flight).into_iter().map(<[u8]>::len).max();
            assert!(longest.unwrap() <= 5 + MAX_PLAINTEXT + 1 + 16);

            let result = deliver(&mut client, &flight);
            assert_eq!(client.ech_status(), status);
            if status == EchStatus::Accepted {
                handshake.receive(&sent_by(&mut client));
                complete(handshake, &mut client).unwrap();
            } else {
                let error = result.unwrap_err().to_string();
                assert!(error.contains("EncryptedClientHello(Some("), "{error}");
            }
        }
    }
}

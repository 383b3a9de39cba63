//! Encrypted Client Hello, with a valid seal around whatever the inner hello is.
//!
//! Input: parts, each behind a length of two bytes. They are an ECHConfigList, and then for the
//! first and the second hello the extensions of the outer one and the encoded inner one.

use crate::tools::within_memory;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::ech::EchKey;
use manyshake_tls::testing::{NAME, site};
use manyshake_tls::{ClientHello, HelloError, Sites, TlsOptions};
use rustls::crypto::aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_AES_128;
use rustls::crypto::hpke::{Hpke, HpkePublicKey, HpkeSealer};
use std::sync::LazyLock;
use zeroize::Zeroizing;

const ECH: u16 = 0xfe0d;
const OUTER_EXTENSIONS: u16 = 0xfd00;
const SESSION_ID: &[u8] = &[4, 1, 2, 3, 4];
const SUITES_AND_COMPRESSION: &[u8] = &[0, 2, 0x13, 1, 1, 0];
/// Two parts fit a hello.
const MAX_PART_LEN: usize = 30_000;

static KEY: LazyLock<(Zeroizing<Vec<u8>>, Vec<u8>)> =
    LazyLock::new(|| EchKey::generate("public.test").unwrap());
static SITES: LazyLock<Sites> = LazyLock::new(|| {
    let mut options = TlsOptions::new(Ciphers::LIBRARY);
    options.ech_keys = vec![EchKey::new(&KEY.0, &KEY.1).unwrap().into()];
    Sites::new(vec![site(NAME)], options, None)
});

/// An inner hello is what a plain decoder makes of it, and no handshake completes.
pub fn check(mut input: &[u8]) {
    let [list, outer, encoded, second_outer, second_encoded] = [(); 5].map(|()| part(&mut input));
    if let Ok(key) = EchKey::new(&KEY.0, list) {
        assert!(EchKey::new(&KEY.0, &key.config_list()).is_ok());
    }

    let (sites, (enc, mut sealer)) = (&*SITES, setup_sealer());
    let message = seal(&mut *sealer, &enc, outer, encoded);
    let Ok(mut hello) = ClientHello::parse(message.clone()) else {
        return;
    };
    let ech = match within_memory(16_384 + 8 * message.len(), || sites.open_ech(&mut hello)) {
        Ok(ech) => ech,
        Err(error) => return assert!(matches!(error, HelloError::Malformed(_))),
    };
    if ech.as_ref().is_some_and(|ech| ech.is_accepted()) {
        assert_eq!(hello.message()[4..], decode(outer, encoded).unwrap());
        assert!(hello.message().len() < message.len());
    } else {
        assert_eq!(hello.message(), message);
    }

    let mut handshake = sites.accept(&hello).unwrap().1.with_ech(ech);
    let first = handshake.advance();
    assert_ne!(handshake.take_output(), b"", "{first:?}");
    if first.is_ok() {
        let second = seal(&mut *sealer, &[], second_outer, second_encoded);
        for piece in second.chunks(1 << 14) {
            handshake.receive(&[&[22, 3, 3][..], &vector(piece)].concat());
        }
        assert!(!matches!(handshake.advance(), Ok(true)));
    }
}

/// Hellos that are accepted, at once and after a HelloRetryRequest, and one that is rejected.
pub fn seeds() -> Vec<Vec<u8>> {
    let name = vector(&[&[0][..], &vector(NAME.as_bytes())].concat());
    let inner = [
        extension(0, &name),
        extension(OUTER_EXTENSIONS, &[6, 0, 10, 0, 13, 0, 51]),
        extension(43, &[2, 3, 4]),
        extension(ECH, &[1]),
    ];
    let encoded = [body(&[0], &inner.concat()), vec![0; 9]].concat();
    let outer = |shares: &[u8]| {
        let extensions = [
            extension(10, &[0, 2, 0, 29]),
            extension(43, &[4, 3, 4, 3, 3]),
            extension(13, &[0, 2, 4, 3]),
            extension(51, &vector(shares)),
        ];
        extensions.concat()
    };
    let (with_share, without) = (outer(&[&[0, 29, 0, 32][..], &[9; 32]].concat()), outer(&[]));
    let grease = [&without[..], &extension(ECH, &offer(&[9; 32], &[1; 40]))].concat();
    let seed = |first: &[u8]| {
        [&KEY.1[..], first, &encoded, &with_share, &encoded]
            .map(vector)
            .concat()
    };
    vec![seed(&with_share), seed(&without), seed(&grease)]
}

fn setup_sealer() -> (Vec<u8>, Box<dyn HpkeSealer>) {
    let info = [b"tls ech\0", &KEY.1[2..]].concat();
    let public = HpkePublicKey(KEY.1[11..43].into());
    let (enc, sealer) = (DH_KEM_X25519_HKDF_SHA256_AES_128.setup_sealer(&info, &public)).unwrap();
    (enc.0, sealer)
}

/// The outer hello. It gets the sealed extension, unless it has one of its own.
fn seal(sealer: &mut dyn HpkeSealer, enc: &[u8], outer: &[u8], encoded: &[u8]) -> Vec<u8> {
    let has_own = extensions(outer).is_some_and(|all| all.iter().any(|each| each.0 == ECH));
    let with = |payload: &[u8]| match has_own {
        true => body(SESSION_ID, outer),
        false => body(
            SESSION_ID,
            &[&extension(ECH, &offer(enc, payload)), outer].concat(),
        ),
    };
    let payload = sealer.seal(&with(&vec![0; encoded.len() + 16]), encoded);
    [&[1, 0][..], &vector(&with(&payload.unwrap()))].concat()
}

/// RFC 9849, section 5.1, with no thought for speed. `None` if it breaks a rule.
fn decode(outer: &[u8], encoded: &[u8]) -> Option<Vec<u8>> {
    let (start, [0, rest @ ..]) = encoded.split_at_checked(34)? else {
        return None;
    };
    let mut rest = rest;
    let suites = take_vector(&mut rest)?;
    let compression = rest.split_off(..1 + usize::from(*rest.first()?))?;
    let (own, outer) = (extensions(take_vector(&mut rest)?)?, extensions(outer)?);
    let (mut all, mut positions) = (Vec::new(), Vec::new());
    for (kind, data) in own {
        if kind != OUTER_EXTENSIONS {
            all.extend(extension(kind, data));
            continue;
        }
        for &named in data.get(1..)?.as_chunks().0 {
            let named = u16::from_be_bytes(named);
            let position = outer.iter().position(|each| each.0 == named)?;
            all.extend(extension(named, outer[position].1));
            positions.push(position);
        }
    }
    let is_valid = positions.is_sorted_by(|a, b| a < b) && rest.iter().all(|&byte| byte == 0);
    is_valid.then(|| {
        [
            start,
            SESSION_ID,
            &vector(suites),
            compression,
            &vector(&all),
        ]
        .concat()
    })
}

fn extensions(mut bytes: &[u8]) -> Option<Vec<(u16, &[u8])>> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let kind = u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?);
        all.push((kind, take_vector(&mut bytes)?));
    }
    Some(all)
}

fn part<'a>(input: &mut &'a [u8]) -> &'a [u8] {
    let part = take_vector(input).unwrap_or_else(|| std::mem::take(input));
    &part[..part.len().min(MAX_PART_LEN)]
}

fn take_vector<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?);
    bytes.split_off(..usize::from(len))
}

fn body(session_id: &[u8], extensions: &[u8]) -> Vec<u8> {
    [
        &[3, 3][..],
        &[7; 32],
        session_id,
        SUITES_AND_COMPRESSION,
        &vector(extensions),
    ]
    .concat()
}

fn offer(enc: &[u8], payload: &[u8]) -> Vec<u8> {
    [
        &[0, 0, 1, 0, 1, KEY.1[6]][..],
        &vector(enc),
        &vector(payload),
    ]
    .concat()
}

fn extension(kind: u16, data: &[u8]) -> Vec<u8> {
    [&kind.to_be_bytes()[..], &vector(data)].concat()
}

fn vector(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

crate::tools::test_seeds!();

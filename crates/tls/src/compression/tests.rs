use crate::cipher::Ciphers;
use crate::testing::*;
use crate::{Certificate, Pattern, Sites, Staple, TlsOptions, TlsSite};
use manyshake_batch::Algorithm;
use rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
use std::time::{Duration, Instant};

fn sites_with(count: usize, staples: &[Staple]) -> Sites {
    let site = |number| {
        let name = format!("{number}.test");
        let mut certificate: Certificate = certificate(Algorithm::EcdsaP256, &name);
        // Names repeat in a real chain too.
        certificate.chain.push(certificate.chain[0].clone());
        TlsSite {
            names: vec![Pattern::new(&name).unwrap()],
            certificates: vec![certificate],
            staples: staples.into(),
            ..TlsSite::default()
        }
    };
    let options = TlsOptions::new(Ciphers::LIBRARY);
    Sites::new((0..count).map(site).collect(), options, None)
}

fn is_compressed(sites: &Sites, name: &'static str, with: &'static Decompressor) -> bool {
    let mut config = client_config(ALL_CIPHER_SUITES);
    config.cert_decompressors = vec![with];
    DECOMPRESSED.set(0);
    connect(sites, &mut client(&config, name)).unwrap();
    DECOMPRESSED.get() == 1
}

#[test]
fn the_first_client_gets_a_compressed_chain_with_a_staple_a_lapsed_one_or_none() {
    let staple = |valid| Staple {
        certificate: 0,
        response: vec![7; 500],
        valid,
    };
    for staples in [&[][..], &[staple(0..u64::MAX)], &[staple(0..1)]] {
        let sites = sites_with(1, staples);
        assert!(is_compressed(&sites, "0.test", &Decompressor::Brotli));
        assert!(is_compressed(&sites, "0.test", &Decompressor::Zlib));
    }
}

#[test]
fn among_many_sites_a_chain_is_compressed_after_it_is_first_asked_for() {
    let sites = sites_with(10, &[]);
    let chain = sites.chains().last().unwrap();
    let form = &chain.forms[super::Codec::Brotli as usize][0];
    assert!(form.bytes.get().is_none());
    // With the thread kept from it, a handshake neither compresses nor waits.
    form.is_requested.store(true, super::Relaxed);
    assert!(!is_compressed(&sites, "9.test", &Decompressor::Brotli));
    form.is_requested.store(false, super::Relaxed);

    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_compressed(&sites, "9.test", &Decompressor::Brotli) {
        assert!(Instant::now() < deadline);
    }
    assert!(
        chain.forms[super::Codec::Zlib as usize][0]
            .bytes
            .get()
            .is_none()
    );
}

#[test]
fn a_message_about_another_chain_is_not_replaced() {
    let sites = sites_with(2, &[]);
    let [own, other] = [0, 1].map(|number| {
        let mut message = Vec::new();
        let chain = sites.chains().nth(number).unwrap();
        chain.encode(false, |piece| message.extend_from_slice(piece));
        message
    });
    let get = |message: &[u8]| {
        sites
            .chains()
            .next()
            .unwrap()
            .get(super::Codec::Zlib, message)
            .is_some()
    };
    assert!(get(&own));
    assert!(!get(&other) && !get(&own[1..]) && !get(&[&own[..], &[0]].concat()));
}

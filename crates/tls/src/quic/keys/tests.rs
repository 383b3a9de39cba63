use super::*;
use rustls::crypto::aws_lc_rs::DEFAULT_CIPHER_SUITES;
use rustls::{CipherSuite, Side, SupportedCipherSuite};

/// Keys for `suite` from the secrets that Initial packets use, which any suite can expand.
fn derive(suites: &[SupportedCipherSuite], suite: CipherSuite, side: Side) -> quic::Keys {
    let suite = suites.iter().find(|other| other.suite() == suite).unwrap();
    let suite = suite.tls13().unwrap().quic_suite().unwrap();
    suite.keys(b"connection", side, quic::Version::V1)
}

fn each_pair(mut test: impl FnMut(crypto::KeyPair, quic::Keys, quic::Keys)) {
    let suites = DEFAULT_CIPHER_SUITES
        .iter()
        .map(SupportedCipherSuite::suite);
    let suites: Vec<_> = suites
        .filter_map(|suite| Some((suite, Cipher::of(suite)?)))
        .collect();
    assert_eq!(suites.len(), 3);
    for (suite, cipher) in suites {
        for ciphers in Ciphers::available() {
            let ours = derive(&crate::suites::all(Ciphers::LIBRARY), suite, Side::Server);
            test(
                KeyFactory(ciphers, cipher).both(ours).0,
                derive(DEFAULT_CIPHER_SUITES, suite, Side::Server),
                derive(DEFAULT_CIPHER_SUITES, suite, Side::Client),
            );
        }
    }
}

/// A packet's number, header and text, and where its sample starts.
fn random_packet(random: &mut fastrand::Rng) -> (u64, Vec<u8>, Vec<u8>, usize) {
    let (sample_at, longest) = (random.usize(..4), [4, 40, 1500, 9000][random.usize(..4)]);
    let mut header = vec![0; random.usize(2..64)];
    let mut text = vec![0; random.usize(sample_at..longest)];
    random.fill(&mut header);
    random.fill(&mut text);
    (random.u64(..1 << 62), header, text, sample_at)
}

/// The bits of the mask that a short header with a number of four bytes uses.
fn mask_by_rustls(keys: &DirectionalKeys, sample: &[u8]) -> Mask {
    let mut header = [3, 0, 0, 0, 0];
    let (first, number) = header.split_first_mut().unwrap();
    keys.header.encrypt_in_place(sample, first, number).unwrap();
    *first ^= 3;
    header
}

fn used_bits(mut mask: Mask) -> Mask {
    mask[0] &= 0x1f;
    mask
}

#[test]
fn packets_are_sealed_as_rustls_seals_them() {
    let mut random = fastrand::Rng::with_seed(1);
    each_pair(|mut ours, server, _| {
        let theirs = &server.local.packet;
        for _ in 0..200 {
            let (number, header, mut text, sample_at) = random_packet(&mut random);
            if random.bool() {
                ours.own.trim();
            }
            let mut expected = text.clone();
            let tag = theirs.encrypt_in_place(number, &header, &mut expected);
            expected.extend(tag.unwrap().as_ref());
            let (tag, mask) = ours.own.seal(number, &header, &mut text, sample_at);
            assert_eq!([&text[..], &tag].concat(), expected);
            let sample = &expected[sample_at..][..16];
            assert_eq!(used_bits(mask), mask_by_rustls(&server.local, sample));
        }
        assert_eq!(
            ours.own.confidentiality_limit(),
            theirs.confidentiality_limit()
        );
        assert_eq!(ours.own.integrity_limit(), theirs.integrity_limit());
    });
}

#[test]
fn what_rustls_seals_opens_unless_a_bit_is_changed() {
    let mut random = fastrand::Rng::with_seed(2);
    each_pair(|ours, _, client| {
        for _ in 0..200 {
            let (number, header, plain, _) = random_packet(&mut random);
            let mut text = plain.clone();
            let tag = client
                .local
                .packet
                .encrypt_in_place(number, &header, &mut text);
            let mut packet = [&header[..], &text, tag.unwrap().as_ref()].concat();
            let sample = packet.last_chunk().unwrap();
            let mask = ours.peer.mask(sample).unwrap();
            assert_eq!(used_bits(mask), mask_by_rustls(&client.local, sample));
            let open = |packet: &[u8]| {
                let (header, rest) = packet.split_at(header.len());
                let (text, tag) = rest.split_last_chunk().unwrap();
                let mut text = text.to_vec();
                ours.peer
                    .open(number, header, &mut text, tag)
                    .then_some(text)
            };
            assert_eq!(open(&packet), Some(plain));
            let place = random.usize(..packet.len());
            packet[place] ^= 1 << random.u8(..8);
            assert_eq!(open(&packet), None);
        }
    });
}

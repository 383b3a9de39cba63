use super::*;
use rustls::crypto::aws_lc_rs::DEFAULT_CIPHER_SUITES;
use rustls::{Side, SupportedCipherSuite};

/// Keys for `suite` from the secrets that Initial packets use, which any suite can expand.
fn derive(suites: &[SupportedCipherSuite], suite: CipherSuite, side: Side) -> quic::Keys {
    let suite = suites.iter().find(|other| other.suite() == suite).unwrap();
    let suite = suite.tls13().unwrap().quic_suite().unwrap();
    suite.keys(b"connection", side, quic::Version::V1)
}

fn each_pair(mut test: impl FnMut(crypto::Keys, quic::Keys, quic::Keys)) {
    let suites = DEFAULT_CIPHER_SUITES
        .iter()
        .map(SupportedCipherSuite::suite);
    let suites: Vec<_> = suites
        .filter_map(|suite| Some((suite, cipher_of(suite)?)))
        .collect();
    assert_eq!(suites.len(), 3);
    for (suite, cipher) in suites {
        for ciphers in Ciphers::available() {
            let ours = derive(&crate::sha256::suites(), suite, Side::Server);
            test(
                Maker(ciphers, cipher).both(ours).0,
                derive(DEFAULT_CIPHER_SUITES, suite, Side::Server),
                derive(DEFAULT_CIPHER_SUITES, suite, Side::Client),
            );
        }
    }
}

/// A packet of either form with room for its tag, and where its number and its payload start.
fn random_packet(random: &mut fastrand::Rng) -> (Vec<u8>, usize, usize) {
    let first = random.u8(..);
    let number_at = random.usize(1..60);
    let payload_at = number_at + number_len(first);
    let longest = [4, 40, 1500, 9000][random.usize(..4)];
    let payload_len = random.usize(SAMPLE_OFFSET - number_len(first)..longest);
    let mut packet = vec![0; payload_at + payload_len + TAG_LEN];
    random.fill(&mut packet);
    packet[0] = first;
    (packet, number_at, payload_at)
}

fn seal_by_rustls(keys: &DirectionalKeys, number: u64, packet: &mut [u8], starts: [usize; 2]) {
    let [number_at, payload_at] = starts;
    let (header, rest) = packet.split_at_mut(payload_at);
    let (text, tag) = rest.split_last_chunk_mut::<TAG_LEN>().unwrap();
    tag.copy_from_slice(
        keys.packet
            .encrypt_in_place(number, header, text)
            .unwrap()
            .as_ref(),
    );
    let sample = packet[number_at + SAMPLE_OFFSET..][..SAMPLE_LEN].to_vec();
    let (start, rest) = packet.split_at_mut(number_at);
    let number = &mut rest[..payload_at - number_at];
    keys.header
        .encrypt_in_place(&sample, &mut start[0], number)
        .unwrap();
}

#[test]
fn packets_are_sealed_as_rustls_seals_them() {
    let mut random = fastrand::Rng::with_seed(1);
    each_pair(|ours, server, _| {
        for _ in 0..200 {
            let (mut packet, number_at, payload_at) = random_packet(&mut random);
            let (mut expected, number) = (packet.clone(), random.u64(..1 << 62));
            seal_by_rustls(
                &server.local,
                number,
                &mut expected,
                [number_at, payload_at],
            );
            ours.packet.local.encrypt(number, &mut packet, payload_at);
            ours.header.local.encrypt(number_at, &mut packet);
            assert_eq!(packet, expected);
        }
        let (ours, theirs) = (ours.packet.local, server.local.packet);
        assert_eq!(ours.confidentiality_limit(), theirs.confidentiality_limit());
        assert_eq!(ours.integrity_limit(), theirs.integrity_limit());
    });
}

#[test]
fn what_rustls_seals_opens_unless_a_bit_is_changed() {
    let mut random = fastrand::Rng::with_seed(2);
    each_pair(|ours, _, client| {
        for _ in 0..200 {
            let (plain, number_at, payload_at) = random_packet(&mut random);
            let (mut packet, number) = (plain.clone(), random.u64(..1 << 62));
            seal_by_rustls(&client.local, number, &mut packet, [number_at, payload_at]);
            ours.header.remote.decrypt(number_at, &mut packet);
            let open = |packet: &[u8]| {
                let (header, payload) = packet.split_at(payload_at);
                let mut payload = BytesMut::from(payload);
                let result = ours.packet.remote.decrypt(number, header, &mut payload);
                result.ok().map(|()| [header, &payload].concat())
            };
            assert_eq!(open(&packet).unwrap(), plain[..plain.len() - TAG_LEN]);
            assert_eq!(open(&packet[..payload_at + TAG_LEN - 1]), None);
            packet[random.usize(..plain.len())] ^= 1 << random.u8(..8);
            assert_eq!(open(&packet), None);
        }
    });
}

//! The record layer against rustls, and what the tests of its topics share.

mod agreement;
mod control;
mod damage;
mod sizes;

use super::*;
use crate::Sites;
use crate::testing::{Peer, sites};
use rustls::SupportedCipherSuite as Suite;
use rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
use std::time::Instant;

/// Runs `test` for every suite of `versions`, on every path of this CPU.
fn for_each_suite(versions: &[Version], mut test: impl FnMut(&Sites, Suite)) {
    for ciphers in Ciphers::available() {
        let sites = sites(ciphers);
        for &suite in ALL_CIPHER_SUITES {
            let version = suite.tls13().map_or(Version::Tls12, |_| Version::Tls13);
            if versions.contains(&version) {
                println!("{suite:?} on {}", ciphers.name());
                test(&sites, suite);
            }
        }
    }
}

const BOTH: &[Version] = &[Version::Tls12, Version::Tls13];
const TLS12: &[Version] = &[Version::Tls12];
const TLS13: &[Version] = &[Version::Tls13];

/// Seals as much of `data` as one call takes, and moves `data` past that.
fn seal_some(session: &mut RecordLayer, data: &mut &[u8], room: usize, now: Instant) -> Vec<u8> {
    let mut buffer = vec![0xee; room];
    let sealed = session.seal(&mut buffer, now, |contents| {
        std::io::Read::read_vectored(data, contents).unwrap()
    });
    sealed.unwrap().to_vec()
}

fn seal_at(session: &mut RecordLayer, mut data: &[u8], now: Instant) -> Vec<u8> {
    let mut wire = seal_some(session, &mut data, 128 << 10, now);
    while !data.is_empty() {
        wire.extend(seal_some(session, &mut data, 128 << 10, now));
    }
    wire
}

fn seal(session: &mut RecordLayer, data: &[u8]) -> Vec<u8> {
    seal_at(session, data, Instant::now())
}

/// Opens the whole records in `wire`, and leaves the rest there.
fn open_some(session: &mut RecordLayer, wire: &mut Vec<u8>) -> Result<Vec<u8>, ReceiveError> {
    let (mut input, mut data) = (&mut wire[..], Vec::new());
    loop {
        match session.open(&mut input)? {
            Opened::Data(more) => data.extend_from_slice(more),
            Opened::Incomplete => break,
            Opened::Closed => panic!("closed"),
        }
    }
    *wire = input.to_vec();
    Ok(data)
}

fn open(session: &mut RecordLayer, mut wire: Vec<u8>) -> Result<Vec<u8>, ReceiveError> {
    let data = open_some(session, &mut wire)?;
    assert_eq!(wire, []);
    Ok(data)
}

fn close(session: &mut RecordLayer, alert: Option<Alert>) -> Vec<u8> {
    session.close(alert, &mut [0; MIN_SEAL_BUFFER]).to_vec()
}

fn has_ended(session: &mut RecordLayer) -> bool {
    session.seal(&mut [0; MIN_SEAL_BUFFER], Instant::now(), |_| 1) == Err(Ended)
}

/// Checks that `record` yields nothing but `error`, and that a good record cannot follow it.
#[track_caller]
fn assert_refused(
    peer: &mut Peer,
    session: &mut RecordLayer,
    mut record: Vec<u8>,
    error: ReceiveError,
) {
    assert_eq!(session.open(&mut &mut record[..]), Err(error));
    assert!(session.open(&mut &mut peer.data(b"more")[..]).is_err());
    if let ReceiveError::Bad(alert) = error {
        let expected = peer.expect(ALERT, &[FATAL, alert as u8]);
        assert_eq!(close(session, Some(alert)), expected);
    }
}

fn key_update(request: u8) -> [u8; 5] {
    [KEY_UPDATE, 0, 0, 1, request]
}

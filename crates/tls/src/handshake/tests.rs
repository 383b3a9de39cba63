//! The handshake with clients that split their flights, send early data or misbehave.

use super::*;
use crate::Sites;
use crate::record::Opened;
use crate::testing::*;
use rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES;
use rustls::{AlertDescription, ClientConnection};
use std::io::Write;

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
fn a_message_that_never_ends_is_cut_off() {
    let mut client = client(&client_config(&ALL_CIPHER_SUITES[3..]), NAME);
    let mut handshake = accept(&sites(Ciphers::LIBRARY), &sent_by(&mut client));
    handshake.receive(&[22, 3, 3, 0, 4, 16, 0, 0xff, 0xff]);
    assert!(!handshake.advance().unwrap());
    handshake.receive(&[22, 3, 3, 0, 1, 0].repeat(MAX_PENDING / 6));
    assert!(matches!(handshake.advance(), Err(HandshakeError::TooLong)));
}

//! Times the sealing and opening of tickets, against rustls's own ticketer.

use manyshake_os::process::thread_cpu_time;
use manyshake_tls::cipher::Ciphers;
use manyshake_tls::{ClientHelloReader, Sites, TicketKey, TlsOptions, TlsSite, Transport};
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider};
use rustls::server::ProducesTickets;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use std::hint::black_box;
use std::sync::Arc;

const COUNT: u32 = 20_000;
const TRIALS: usize = 7;

fn main() {
    let ticketers = [ours(), Ticketer::new().unwrap()];
    println!("bytes  step  ours, ns  rustls, ns  ratio");
    // Without a client's certificate, and with one.
    for len in [90, 1000] {
        let session = vec![0; len];
        for step in ["seal", "open"] {
            let [ours, theirs] = ticketers.each_ref().map(|ticketer| {
                let ticket = ticketer.encrypt(&session).unwrap();
                nanoseconds(|| match step {
                    "seal" => ticketer.encrypt(&session),
                    _ => ticketer.decrypt(&ticket),
                })
            });
            println!(
                "{len:5}  {step}  {ours:8.0}  {theirs:10.0}  {:5.2}",
                theirs / ours
            );
        }
    }
}

fn nanoseconds(step: impl Fn() -> Option<Vec<u8>>) -> f64 {
    let trial = |_| {
        let start = thread_cpu_time();
        (0..COUNT).for_each(|_| drop(black_box(step().unwrap())));
        thread_cpu_time() - start
    };
    (0..TRIALS).map(trial).min().unwrap().as_nanos() as f64 / f64::from(COUNT)
}

/// The one that a handshake would be given.
fn ours() -> Arc<dyn ProducesTickets> {
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(RootCertStore::empty());
    let (config, name) = (config.with_no_client_auth(), "a.test".try_into().unwrap());
    let mut flight = Vec::new();
    let mut client = ClientConnection::new(config.into(), name).unwrap();
    client.write_tls(&mut flight).unwrap();
    let hello = ClientHelloReader::default()
        .push(&mut &flight[..])
        .unwrap()
        .unwrap();
    let options = TlsOptions {
        ticket_key: Some(TicketKey::new(&[1; 32])),
        ..TlsOptions::new(Ciphers::LIBRARY)
    };
    let sites = Sites::new(vec![TlsSite::default()], options, None);
    let choice = sites.choose(&hello, Transport::Tcp).unwrap();
    choice.config.ticketer.clone()
}

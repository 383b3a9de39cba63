//! The client against a rustls server.

use crate::clock::poisson;
use crate::hello::Offer;
use crate::load::{Load, Pace, Tally};
use crate::report::percentile;
use crate::request::Request;
use crate::share::Group;
use fastrand::Rng;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivateKeyDer;
use rustls::{HandshakeKind, ServerConfig, ServerConnection, StreamOwned};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

const CLIENTS: usize = 6;

type Accepted = StreamOwned<ServerConnection, TcpStream>;

/// Each client makes one handshake. The server checks it, and then does `finish`.
fn run(group: Group, fragment_len: Option<usize>, finish: fn(Accepted)) -> Tally {
    let mut config = server_config();
    config.max_fragment_size = fragment_len;
    serve(
        config,
        group,
        |_| {},
        move |mut client| {
            assert_eq!(client.read(&mut [0]).unwrap(), 0, "a clean close");
            assert_eq!(client.conn.handshake_kind(), Some(HandshakeKind::Full));
            assert_eq!(client.conn.server_name(), Some("site.test"));
            let agreed = client.conn.negotiated_key_exchange_group().unwrap();
            assert_eq!(agreed.name().to_array(), group.id());
            finish(client);
        },
    )
}

fn server_config() -> ServerConfig {
    let made = rcgen::generate_simple_self_signed(["site.test".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    builder
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap()
}

fn serve(
    config: ServerConfig,
    group: Group,
    adjust: impl FnOnce(&mut Load),
    handle: impl Fn(Accepted) + Sync,
) -> Tally {
    let (config, listener) = (Arc::new(config), TcpListener::bind("127.0.0.1:0").unwrap());
    let offer = Offer {
        name: "site.test",
        group,
        http: true,
        tickets: true,
    };
    let mut load = Load {
        address: listener.local_addr().unwrap(),
        hellos: offer.hellos(),
        started: 0.into(),
        request: None,
        needs_ticket: false,
        pace: Pace::Connections(CLIENTS / 2),
        round_trip: Duration::ZERO,
        seed: 0,
        end: Instant::now(),
    };
    adjust(&mut load);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for socket in listener.incoming().take(CLIENTS) {
                let connection = ServerConnection::new(config.clone()).unwrap();
                handle(StreamOwned::new(connection, socket.unwrap()));
            }
        });
        load.run(2).unwrap()
    })
}

#[test]
fn a_delayed_client_waits_a_round_trip_and_counts_only_with_a_ticket() {
    const ROUND_TRIP: Duration = Duration::from_millis(10);
    for (tickets, failures) in [(1, 0), (0, CLIENTS)] {
        let mut config = server_config();
        config.send_tls13_tickets = tickets;
        let adjust = |load: &mut Load| {
            load.request = Some(Request::get("site.test", "/", "body".into()));
            (load.needs_ticket, load.round_trip) = (true, ROUND_TRIP);
        };
        let tally = serve(config, Group::X25519mlkem768, adjust, |mut client| {
            let start = Instant::now();
            client.read_exact(&mut [0]).unwrap();
            assert!(start.elapsed() >= ROUND_TRIP);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\nbody").unwrap();
            let _ = client.read_to_end(&mut Vec::new()); // it ends with a reset
        });
        assert_eq!(
            (tally.latencies.len(), tally.failures),
            (CLIENTS - failures, failures)
        );
    }
}

#[test]
fn random_arrivals_have_exponential_gaps_that_the_seed_decides() {
    let mean = Duration::from_secs(1);
    let gaps = |seed| -> Vec<_> {
        let end = Instant::now() + 10_000 * mean;
        let times: Vec<_> = poisson(mean, Rng::with_seed(seed), end).collect();
        times.windows(2).map(|pair| pair[1] - pair[0]).collect()
    };
    let first = gaps(1);
    assert!((9_700..10_300).contains(&first.len()));
    let long = first.iter().filter(|gap| **gap > mean).count();
    assert!((3_500..3_850).contains(&long), "{long} is not 1/e of them");
    assert_eq!(first[..100], gaps(1)[..100]);
    assert_ne!(first[..100], gaps(2)[..100]);
}

#[test]
fn a_server_accepts_the_handshakes_however_it_splits_its_messages() {
    for (group, fragment_len) in [
        (Group::X25519, None),
        (Group::X25519, Some(128)),
        (Group::X25519mlkem768, None),
    ] {
        let tally = run(group, fragment_len, |mut client| {
            client.conn.send_close_notify();
            client.flush().unwrap();
        });
        assert_eq!((tally.latencies.len(), tally.failures), (CLIENTS, 0));
    }
}

#[test]
fn a_handshake_that_the_server_does_not_confirm_has_failed() {
    let tally = run(Group::X25519, None, drop);
    assert_eq!((tally.latencies.len(), tally.failures), (0, CLIENTS));
}

#[test]
fn a_response_counts_only_when_it_is_whole_and_right() {
    let request = Request::get("site.test", "/", "body".into());
    let verdict = |response: &str| request.is_answered(response.as_bytes()).ok();
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n"), Some(false));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbod"), Some(false));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbody"), Some(true));
    assert_eq!(verdict("HTTP/1.1 200 OK\r\n\r\nbodY"), None);
    assert_eq!(verdict("HTTP/1.1 502 No\r\n\r\nbody"), None);
}

#[test]
fn only_loopback_addresses_are_taken() {
    assert!(crate::loopback("127.0.0.2:443").is_ok());
    assert!(crate::loopback("[::1]:443").is_ok());
    assert!(crate::loopback("192.0.2.1:443").is_err());
}

#[test]
fn percentiles_go_by_rank() {
    let sorted: Vec<_> = (1..=200).map(Duration::from_secs).collect();
    let found = [50, 99, 100].map(|percent| percentile(&sorted, percent).as_secs());
    assert_eq!(found, [100, 198, 200]);
    assert_eq!(percentile(&[], 50), Duration::ZERO);
}

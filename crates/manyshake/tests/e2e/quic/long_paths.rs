//! Windows that grow, and the choice of congestion control.

use super::paths::ETHERNET;
use super::*;
use crate::support::http::Version;
use crate::support::quic::{Impairments, Relay};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[test]
fn an_upload_over_a_long_path_gets_a_window_to_match() {
    let backend = HttpBackend::new(Protocol::Http);
    let server = proxy(&backend, "").start();
    let relay = Relay::new(server.address, ETHERNET);
    let mut client = Version::Http3.connect_as(&Tls::new(), relay.address);
    let mut upload = client.start(&Message::post("/"));
    *relay.delay.lock().unwrap() = Duration::from_millis(50);
    let body = random_bytes(1, 2 << 20);
    let _received = std::thread::scope(|scope| {
        scope.spawn(|| upload.send(&body));
        let mut received = backend.accept();
        received.assert_receives(&body);
        relay.allowance.store(0, Relaxed);
        received
    });
    // Nothing more reaches the server, so this fits only in a window that has grown.
    upload.send([0; 300 << 10]);
}

#[test]
fn uploads_to_a_stalled_backend_stop_no_other_on_their_connection() {
    const STALLED: usize = 12;
    let (stalled, backend) = (HttpBackend::new(Protocol::H2c), echo_backend());
    let routes = format!(
        "route = [{{ path = '/', to = '{}' }}, {{ path = '/stalled', to = '{}' }}]",
        backend.url(),
        stalled.url()
    );
    let server = Setup::site("", &routes).start();
    let quic = Quic::connect(&Tls::new(), server.address);
    let uploads = [(); STALLED].map(|()| quic.fetch("POST", "/stalled", vec![0; 2 << 20], |_| ()));
    block_on(async { uploads.map(tokio::spawn) });
    let _unread = [(); STALLED].map(|()| stalled.accept());
    // By its end the others have sent all that they may.
    assert_echoes(&quic, 2 << 20);
}

#[test]
fn each_congestion_control_brings_a_download_through_delay_and_loss() {
    let backend = echo_backend();
    for name in ["cubic", "bbr"] {
        let server = proxy(&backend, &format!("http3_congestion_control = '{name}'")).start();
        let relay = Relay::new(
            server.address,
            Impairments {
                loss: 0.02,
                ..ETHERNET
            },
        );
        *relay.delay.lock().unwrap() = Duration::from_millis(2);
        assert_echoes(&Quic::connect(&Tls::new(), relay.address), 500_000);
    }
    let outcome = Setup::site("http3_congestion_control = 'reno'", "").run("check");
    outcome.fails(1, &["config.toml:1", "reno", "cubic"]);
}

/// Only CUBIC asks routers for their marks, which tells the two apart.
#[test]
fn the_default_follows_tcp_and_no_packet_of_a_handshake_is_marked() {
    let tcp = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_congestion_control").unwrap();
    for (setting, is_cubic) in [
        ("http3_congestion_control = 'cubic'", true),
        ("http3_congestion_control = 'bbr'", false),
        ("", !tcp.starts_with("bbr")),
    ] {
        let server = Setup::site(setting, "").start();
        let relay = Relay::new(server.address, ETHERNET);
        assert_welcomes(&Quic::connect(&Tls::new(), relay.address));
        let marks = relay.marks.lock().unwrap();
        assert_eq!(
            (marks[0], marks.contains(&true)),
            (false, is_cubic),
            "{setting}"
        );
    }
}

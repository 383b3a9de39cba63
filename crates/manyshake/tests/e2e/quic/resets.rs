//! Stateless resets: ours after a restart, and a client's.

use super::floods::{connect, send};
use super::paths::ETHERNET;
use super::strangers::{replies, stranger};
use super::*;
use crate::support::http::Version;
use crate::support::quic::{Relay, loopback_socket};
use quinn::ConnectionError;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc::channel;
use tempfile::{TempDir, tempdir};

/// The folder stands for a host.
fn on(host: &TempDir) -> Setup {
    Setup::site("", "").after(&format!(
        "export RUNTIME_DIRECTORY={}",
        host.path().display()
    ))
}

fn crash(server: Server) {
    server.signal("KILL");
    server.wait();
}

/// A packet of a connection that stays open.
fn packet_for(server: &Server) -> (Vec<u8>, Quic, Relay) {
    let relay = Relay::new(server.address, ETHERNET);
    let quic = Quic::connect(&Tls::new(), relay.address);
    assert_welcomes(&quic);
    let (tap, datagrams) = channel();
    *relay.tap.lock().unwrap() = Some(tap);
    let request = quic.fetch("GET", "/", Vec::new(), |_| ());
    block_on(async { drop(tokio::spawn(request)) });
    let packet = datagrams.iter().find(|it| it[0] < 0x80).unwrap();
    (packet, quic, relay)
}

fn answers(server: &Server, packet: &[u8]) -> Vec<Vec<u8>> {
    let socket = stranger(server);
    socket.send(packet).unwrap();
    replies(&socket)
}

#[test]
fn after_a_crash_the_next_process_resets_the_old_connections() {
    let old = Setup::site("", "").args(["--workers", "3"]).start();
    let (address, quic) = (
        old.address.to_string(),
        Quic::connect(&Tls::new(), old.address),
    );
    assert_welcomes(&quic);
    crash(old);
    let _new = Setup::site("", "").args(["--listen", &address]).start();
    assert!(block_on(quic.fetch("GET", "/", Vec::new(), |_| ())).is_err());
    assert_eq!(quic.closed(), ConnectionError::Reset);
}

#[test]
fn no_server_gives_away_the_token_of_a_live_connection_or_of_another_host() {
    let [host, other_host] = [(); 2].map(|()| tempdir().unwrap());
    let [owner, neighbour, elsewhere] = [&host, &host, &other_host].map(|it| on(it).start());
    let (packet, ..) = &packet_for(&owner);
    assert!(answers(&neighbour, packet).is_empty());
    crash(owner);
    assert!(answers(&elsewhere, packet).is_empty());
    let resets = answers(&neighbour, packet);
    assert!(resets.len() == 1 && resets[0].len() < packet.len());
}

#[test]
fn a_key_file_that_others_can_read_is_not_used() {
    let host = tempdir().unwrap();
    let old = on(&host).start();
    let (packet, ..) = &packet_for(&old);
    crash(old);
    let file = host
        .path()
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    let new = on(&host).start();
    new.wait_for_line(&[
        "cannot keep a key",
        file.to_str().unwrap(),
        "only this user",
    ]);
    assert!(answers(&new, packet).is_empty());
    assert_welcomes(&Quic::connect(&Tls::new(), new.address));
}

#[test]
fn the_key_is_not_served_from_a_root_that_has_its_folder() {
    let host = tempdir().unwrap();
    let folder = host.path().display();
    std::fs::write(host.path().join("page"), "public").unwrap();
    let setup = Setup::site("", &format!("root = '{folder}'"));
    let server = setup
        .after(&format!("export RUNTIME_DIRECTORY={folder}"))
        .start();
    let key = format!("manyshake-{}.quic-key", manyshake_os::locks::user_id());
    assert!(host.path().join(&key).exists());
    let get = |name| Version::Http1.fetch(&server, &Message::get(&format!("/{name}")));
    assert_eq!(["page", &key].map(|name| get(name).status), [200, 404]);
}

#[test]
fn a_reset_from_the_client_ends_its_connection() {
    const TOKEN: [u8; 16] = *b"a token of reset";
    let server = Setup::site("timeouts.idle = '10m'", "")
        .args(["--workers", "2"])
        .start();
    let relay = Relay::new(server.address, ETHERNET);
    let (quic, stream) = connect(relay.address);
    // NEW_CONNECTION_ID, which retires all others.
    let _stream = send(
        &quic,
        stream,
        &[b"\x18\x14\x14\x08a new id", &TOKEN[..]].concat(),
    );
    let (socket, reset) = (loopback_socket(relay.address), [[0x41; 16], TOKEN].concat());
    wait_until("the connection has ended", || {
        socket.send_to(&reset, relay.address).unwrap();
        server.metric("open_connections") == 0
    });
}

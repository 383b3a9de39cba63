//! The same bytes arrive whatever the network does, and whatever the kernel lacks.

use super::*;
use crate::support::quic::{Impairments, OpenKeys, Relay};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

const LEN: usize = 400_000;

fn echoes_through(impairments: Impairments) {
    let backend = echo_backend();
    let server = proxy(&backend, "").start();
    let relay = Relay::new(server.address, impairments);
    assert_echoes(&Quic::connect(&Tls::new(), relay.address), LEN);
    assert!(relay.harmed.load(Relaxed) >= 10);
}

/// So that there are many packets to harm.
pub(super) const ETHERNET: Impairments = Impairments {
    loss: 0.0,
    reordering: 0.0,
    duplication: 0.0,
    damage: 0.0,
    longest: Some(1472),
};

#[test]
fn five_percent_are_lost() {
    echoes_through(Impairments {
        loss: 0.05,
        ..ETHERNET
    });
}

#[test]
fn datagrams_come_late_or_twice() {
    echoes_through(Impairments {
        reordering: 0.2,
        duplication: 0.05,
        ..ETHERNET
    });
}

#[test]
fn datagrams_are_damaged() {
    let backend = echo_backend();
    let server = proxy(&backend, "").start();
    let relay = Relay::new(server.address, ETHERNET);
    let quic = Quic::connect(&Tls::new(), relay.address);
    relay.impairments.lock().unwrap().damage = 0.05;
    assert_echoes(&quic, LEN);
    assert!(relay.harmed.load(Relaxed) >= 10);
}

#[test]
fn keys_are_updated_under_every_cipher_and_path() {
    let backend = echo_backend();
    let paths = crate::support::machine::aes_gcm_paths().into_iter();
    for (path, _) in paths.filter(|&(_, is_present)| is_present) {
        let server = proxy(&backend, "").args(["--aes-gcm", path]).start();
        let suites = rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES.iter();
        for &suite in suites.filter(|suite| suite.tls13().is_some()) {
            let (keys, tls) = OpenKeys::of(suite);
            let quic = Quic::connect(&tls, server.address);
            let before = keys.made();
            wait_until(
                "the keys of this suite have been updated three times",
                || {
                    quic.connection.force_key_update();
                    assert_echoes(&quic, 50_000);
                    keys.made() >= before + 3 * 2
                },
            );
        }
    }
}

#[test]
fn a_connection_follows_its_client_from_port_to_port_among_workers() {
    let backend = echo_backend();
    let server = proxy(&backend, "").args(["--workers", "4"]).start();
    let quic = Quic::connect(&Tls::new(), server.address);
    // The kernel gives three in four of these ports to another worker.
    for _ in 0..8 {
        assert_echoes(&quic, 1);
        let (mover, mut has_moved) = (quic.clone(), false);
        let change_once = move |_| {
            if !std::mem::replace(&mut has_moved, true) {
                mover.change_address();
            }
        };
        let body = random_bytes(2, 100_000);
        assert_same(
            &block_on(quic.fetch("POST", "/", body.clone(), change_once)).unwrap(),
            &body,
        );
    }
    assert!(quic.connection.stats().frame_rx.path_challenge >= 8);
    assert_eq!(server.metric("connections_total"), 1);
}

/// The average length of the datagrams that bring one response.
fn datagram_len(quic: &Quic) -> u64 {
    let before = quic.connection.stats().udp_rx;
    assert_same(&quic.get("/file"), &random_bytes(3, 200_000));
    let after = quic.connection.stats().udp_rx;
    (after.bytes - before.bytes) / (after.datagrams - before.datagrams)
}

fn file_site() -> Setup {
    Setup::site("", "root = 'www'").file("www/file", random_bytes(3, 200_000))
}

#[test]
fn datagrams_grow_to_jumbo_size_and_shrink_when_the_path_does() {
    let server = file_site().start();
    let relay = Relay::new(server.address, Impairments::default());
    let quic = Quic::connect(&Tls::new(), relay.address);
    wait_until("they have grown", || datagram_len(&quic) > 7000);
    relay.impairments.lock().unwrap().longest = Some(1300);
    assert!(datagram_len(&quic) <= 1300);
}

#[test]
fn a_kernel_without_gso_and_gro_will_do() {
    let level = SeccompCondition::new(
        1,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Eq,
        libc::SOL_UDP as u64,
    );
    let rule = SeccompRule::new(vec![level.unwrap()]).unwrap();
    let refuse = SeccompAction::Errno(libc::ENOPROTOOPT as u32);
    let (rules, arch) = (
        [(libc::SYS_setsockopt, vec![rule])],
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refuse, arch);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let backend = echo_backend();
    let setup = proxy(&backend, "");
    // A filter stays with its thread, and with the processes that the thread starts.
    let start = move || {
        seccompiler::apply_filter(&filter).unwrap();
        setup.start()
    };
    let server = std::thread::spawn(start).join().unwrap();
    assert_echoes(&Quic::connect(&Tls::new(), server.address), LEN);
}

#[test]
fn replies_come_from_the_address_that_was_asked() {
    // The client drops whatever comes from another.
    for (listen, hosts) in [
        ("0.0.0.0:0", &["127.0.0.2"][..]),
        ("[::]:0", &["127.0.0.3", "::1"]),
    ] {
        let server = Setup::site("", "").args(["--listen", listen]).start();
        for host in hosts {
            let address = SocketAddr::new(host.parse().unwrap(), server.address.port());
            assert_welcomes(&Quic::connect(&Tls::new(), address));
        }
    }
}

//! Key exchanges and ECDSA in batches, on each version of TLS and on QUIC.

use super::start_with_simd;
use crate::support::quic::serve_crowd;
use crate::support::*;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::version::{TLS12, TLS13};
use rustls::{AlertDescription, SupportedProtocolVersion};
use std::io::Write;

/// Enough to fill the vectors of every path twice.
const CROWD: usize = 16;

fn offering(
    group: &'static dyn SupportedKxGroup,
    version: &'static SupportedProtocolVersion,
) -> Tls {
    let provider = CryptoProvider {
        kx_groups: vec![group],
        ..default_provider()
    };
    Tls::custom(provider, &[version])
}

fn hybrid() -> Tls {
    offering(kx_group::X25519MLKEM768, &TLS13)
}

/// Clients whose hellos the server finds all at once, after `edit` has seen each with its position.
fn greet(server: &Server, all: &[Tls], edit: impl Fn(usize, &mut [u8])) -> Vec<Client> {
    let before = server.metric("connections_total");
    let mut clients: Vec<_> = all
        .iter()
        .map(|tls| tls.over(dial(server.address)))
        .collect();
    server.wait_for_metric("connections_total", before + all.len() as u64);
    server.while_frozen(|| {
        for (position, client) in clients.iter_mut().enumerate() {
            let mut hello = client.unsent();
            edit(position, &mut hello);
            client.socket.write_all(&hello).unwrap();
        }
    });
    clients
}

fn serve_all(server: &Server, all: &[Tls]) {
    for client in greet(server, all, |_, _| ()) {
        client.handshake().unwrap().assert_echoes(b"hello");
    }
}

/// The jobs of `algorithm` that `simd` has done, and its batches.
fn by_simd(server: &Server, algorithm: &str) -> (usize, usize) {
    let [jobs, batches] = match algorithm {
        "ecdsa-p256" => ["signatures_total", "signature_batches_total"],
        _ => ["key_exchanges_total", "key_exchange_batches_total"],
    }
    .map(|name| server.metric(&format!("{name} provider=simd algorithm={algorithm}")) as usize);
    (jobs, batches)
}

#[test]
fn a_crowd_shares_one_batch_of_each_operation_whatever_its_keys() {
    for switches in ["", "providers.avx512 = false\n"] {
        let backend = Backend::echo();
        let site = |cert| format!("[[site]]\ncert = '{cert}'\nto = '{}'\n", backend.url());
        let setup = Setup::new()
            .cert("a.pem", Key::P256, &["a.test"])
            .cert("b.pem", Key::SecondP256, &["b.test"])
            .config(format!(
                "log.level = 'debug'\n{switches}{}{}",
                site("a.pem"),
                site("b.pem")
            ));
        let Some(server) = start_with_simd(setup) else {
            return;
        };
        let all = [hybrid().name("a.test"), hybrid().name("b.test")];
        serve_all(
            &server,
            &Vec::from_iter(all.iter().cycle().take(CROWD).cloned()),
        );
        for algorithm in ["x25519", "mlkem768", "ecdsa-p256"] {
            assert_eq!(by_simd(&server, algorithm), (CROWD, 1), "{algorithm}");
        }
        assert_eq!(server.metric("signatures_total"), CROWD as u64);
        assert_contains(&server.log(), "x25519: avx");
        assert!(switches.is_empty() || !server.log().contains("avx512"));
    }
}

#[test]
fn tls_12_secrets_share_a_batch_and_data_behind_them_is_delivered() {
    let backend = Backend::echo();
    let Some(server) = start_with_simd(Setup::proxy(&backend)) else {
        return;
    };
    let all = Vec::from_iter((0..CROWD).map(|_| offering(kx_group::X25519, &TLS12)));
    let mut clients = greet(&server, &all, |_, _| ());
    for client in &mut clients {
        while !client.tls.wants_write() {
            assert_ne!(client.receive().unwrap(), 0);
        }
    }
    server.while_frozen(|| {
        clients
            .iter_mut()
            .for_each(|client| client.flush().unwrap())
    });
    for client in clients {
        client.handshake().unwrap().assert_echoes(b"hello");
    }
    assert_eq!(by_simd(&server, "x25519"), (CROWD, 1));
}

#[test]
fn quic_handshakes_share_batches() {
    let Some(server) = start_with_simd(Setup::site("", "")) else {
        return;
    };
    serve_crowd(&server, 8);
    for algorithm in ["x25519", "ecdsa-p256"] {
        let (jobs, batches) = by_simd(&server, algorithm);
        assert!(jobs == 8 && batches < 8, "{algorithm}: {jobs} in {batches}");
    }
}

#[test]
fn a_bad_share_fails_its_own_handshake_alone() {
    /// The group X25519MLKEM768, and the length of its share.
    const SHARE_STARTS: [u8; 4] = [0x11, 0xec, 0x04, 0xc0];
    for provider in ["auto", "scalar"] {
        let backend = Backend::echo();
        let server = Setup::proxy(&backend)
            .args(["--provider", provider])
            .start();
        let clients = greet(&server, &vec![hybrid(); CROWD], |position, hello| {
            let start = hello.windows(4).position(|bytes| bytes == SHARE_STARTS);
            let (key, point) = hello[start.unwrap() + 4..][..1216].split_at_mut(1184);
            match position {
                // A coefficient that is too large, and a point of low order.
                3 => key[..2].fill(0xff),
                6 => point.fill(0),
                _ => {}
            }
        });
        for (position, client) in clients.into_iter().enumerate() {
            match position {
                3 | 6 => {
                    let alert = [21, 3, 3, 0, 2, 2, AlertDescription::IllegalParameter.into()];
                    assert_eq!(read_to_end(client.socket).0, alert);
                }
                _ => client.handshake().unwrap().assert_echoes(b"hello"),
            }
        }
        assert_eq!(server.metric("provider_faults_total"), 0);
    }
}

#[test]
fn what_is_turned_off_exchanges_nothing_but_an_exchange_never_lacks_a_provider() {
    let backend = Backend::echo();
    for switches in [
        "simd.x25519 = false",
        "simd.x25519 = false\nscalar.x25519 = false",
    ] {
        let setup = || Setup::proxy(&backend).config(format!("[providers]\n{switches}"));
        assert_contains(&setup().run("check").succeeds(), "x25519   scalar\n");
        let server = setup().start();
        serve_all(&server, &vec![hybrid(); CROWD]);
        let by_scalar = server.metric("key_exchanges_total provider=scalar algorithm=x25519");
        assert_eq!(
            (by_scalar, by_simd(&server, "x25519")),
            (CROWD as u64, (0, 0))
        );
    }
}

#[test]
fn a_kernel_that_fails_its_self_test_is_never_used() {
    let backend = Backend::echo();
    for algorithm in ["x25519", "mlkem768", "ecdsa-p256"] {
        let fault = format!("export MANYSHAKE_FAULT_AFTER=0 MANYSHAKE_FAULT_IN={algorithm}");
        let server = Setup::proxy(&backend).after(&fault).start();
        serve_all(&server, &vec![hybrid(); CROWD]);
        assert_eq!(by_simd(&server, algorithm), (0, 0));
        assert_eq!(server.log().contains("out of service"), machine::has_simd());
    }
}

#[test]
fn a_fault_in_a_kernel_fails_no_handshake() {
    let backend = Backend::echo();
    for algorithm in ["x25519", "mlkem768", "ecdsa-p256"] {
        let fault = format!("export MANYSHAKE_FAULT_AFTER=50 MANYSHAKE_FAULT_IN={algorithm}");
        let Some(server) = start_with_simd(Setup::proxy(&backend).after(&fault)) else {
            return;
        };
        for _ in 0..5 {
            serve_all(&server, &Vec::from_iter((0..CROWD).map(|_| hybrid())));
        }
        assert_eq!(by_simd(&server, algorithm).0, 48, "{algorithm}");
        assert_eq!(server.metric("provider_faults_total provider=simd"), 1);
        assert_eq!(server.metric("handshake_failures_total"), 0);
        assert_contains(
            &server.log(),
            &format!("out of service: for {algorithm} on its"),
        );
    }
}

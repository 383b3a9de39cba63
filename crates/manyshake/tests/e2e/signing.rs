//! Providers, batches and faults. Where `simd` cannot run, naming it must be an error.

mod exchanges;

use crate::support::*;
use rustls::SignatureScheme::*;
use rustls::version::{TLS12, TLS13};
use std::io::Write;

/// `None` on a CPU without `simd`, once the refusal has been checked.
fn start_with_simd(setup: Setup) -> Option<Server> {
    let setup = setup.args(["--provider", "simd"]);
    if machine::has_simd() {
        return Some(setup.start());
    }
    setup.run("serve").fails(1, &["simd"]);
    machine::skip("this CPU cannot run simd");
    None
}

fn rsa(backend: &Backend) -> Setup {
    Setup::proxy(backend).key(Key::Rsa2048)
}

/// A client for each name, whose hellos the server finds all at once. `then` acts on them before.
pub fn crowd(server: &Server, names: &[&str], then: impl FnOnce(&mut Vec<Client>)) -> Vec<Client> {
    let open = |name: &&str| Tls::new().name(name).over(dial(server.address));
    let mut clients: Vec<_> = names.iter().map(open).collect();
    server.while_frozen(|| {
        clients
            .iter_mut()
            .for_each(|client| client.flush().unwrap());
        then(&mut clients);
    });
    clients
}

#[test]
fn simd_signs_with_every_rsa_size_padding_and_hash() {
    let backend = Backend::echo();
    for (key, algorithm) in Key::RSA.into_iter().zip(["rsa2048", "rsa3072", "rsa4096"]) {
        let Some(server) = start_with_simd(Setup::proxy(&backend).key(key)) else {
            continue;
        };
        for scheme in [RSA_PSS_SHA256, RSA_PSS_SHA384, RSA_PSS_SHA512] {
            Tls::scheme(&TLS13, scheme).connect(&server);
            Tls::scheme(&TLS12, scheme).connect(&server);
        }
        for scheme in [RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512] {
            Tls::scheme(&TLS12, scheme).connect(&server);
        }
        let by_simd = format!("signatures_total provider=simd algorithm={algorithm}");
        assert_eq!(server.metric(&by_simd), 9);
        assert_eq!(server.metric("signatures_total provider=scalar"), 0);
        assert_eq!(server.metric("provider_faults_total"), 0);
    }
}

#[test]
fn scalar_signs_alone_when_it_is_named() {
    let backend = Backend::echo();
    let server = rsa(&backend).args(["--provider", "scalar"]).start();
    for client in crowd(&server, &["localhost"; 6], |_| ()) {
        client.handshake().unwrap().assert_echoes(b"hello");
    }
    assert_eq!(
        server.metric("signatures_total provider=scalar algorithm=rsa2048"),
        6
    );
    assert_eq!(server.metric("signatures_total provider=simd"), 0);
}

#[test]
fn a_named_provider_that_cannot_use_a_key_fails_to_start() {
    let setup = Setup::proxy(&Backend::dead()).key(Key::P384);
    setup
        .args(["--provider", "simd"])
        .run("serve")
        .fails(1, &["simd"]);
}

#[test]
fn one_batch_mixes_the_keys_of_different_sites() {
    let setup = Setup::new()
        .cert("a.pem", Key::Rsa2048, &["a.test"])
        .cert("b.pem", Key::SecondRsa2048, &["b.test"])
        .config("site = [{ cert = 'a.pem' }, { cert = 'b.pem' }]");
    let Some(server) = start_with_simd(setup) else {
        return;
    };
    // Each site has one client at a time, so a batch of two can only be mixed.
    wait_until("two signatures have shared a batch", || {
        let clients = crowd(&server, &["a.test", "b.test"], |_| ());
        for (client, key) in clients.into_iter().zip([Key::Rsa2048, Key::SecondRsa2048]) {
            assert!(client.handshake().unwrap().was_shown(key));
        }
        server.metric("signature_batches_total provider=simd")
            < server.metric("signatures_total provider=simd")
    });
    assert_eq!(server.metric("provider_faults_total"), 0);
}

#[test]
fn a_crowd_with_keys_of_every_type_gets_the_right_signatures() {
    let names = ["a.test", "b.test", "c.test", "d.test", "e.test", "f.test"];
    let mut setup = Setup::new().args(["--cert", "certs"]);
    for (name, key) in names.into_iter().zip(Key::EACH_TYPE) {
        setup = setup.cert(&format!("certs/{name}.pem"), key, &[name]);
    }
    let server = setup.start();
    let clients = crowd(&server, &names.repeat(5), |_| ());
    for (client, key) in clients.into_iter().zip(Key::EACH_TYPE.repeat(5)) {
        assert!(client.handshake().unwrap().was_shown(key));
    }
    assert_eq!(server.metric("signatures_total"), 30);
    assert_eq!(server.metric("provider_faults_total"), 0);
}

#[test]
fn clients_that_vanish_before_their_signature_cost_the_others_nothing() {
    let backend = Backend::echo();
    let server = rsa(&backend).start();
    let stayers = crowd(&server, &["localhost"; 30], |clients| {
        for position in (0..30).step_by(3).rev() {
            reset(clients.remove(position + 1).socket);
            drop(clients.remove(position));
        }
    });
    for client in stayers {
        client.handshake().unwrap().assert_echoes(b"hello");
    }
    server.wait_for_metric("handshake_failures_total reason=abandoned", 20);
    server.wait_for_metric("open_connections", 0);
}

#[test]
fn a_wrong_signature_never_leaves_and_takes_the_provider_out_of_service() {
    let backend = Backend::echo();
    let Some(server) = start_with_simd(rsa(&backend).after("export MANYSHAKE_FAULT_AFTER=21"))
    else {
        return;
    };
    for _ in 0..4 {
        for client in crowd(&server, &["localhost"; 8], |_| ()) {
            client.handshake().unwrap().assert_echoes(b"hello");
        }
    }
    assert_eq!(server.metric("provider_faults_total provider=simd"), 1);
    assert!((1..=21).contains(&server.metric("signatures_total provider=simd")));
    assert_eq!(server.metric("signatures_total"), 32);
    assert_eq!(server.log().matches("simd is out of service").count(), 1);
}

#[test]
fn a_provider_that_fails_its_self_test_is_never_used() {
    let backend = Backend::echo();
    let faulty = || rsa(&backend).after("export MANYSHAKE_FAULT_AFTER=0");
    let server = faulty().start();
    server.connect().assert_echoes(b"hello");
    assert_eq!(server.metric("signatures_total provider=scalar"), 1);
    assert_eq!(server.log().contains("out of service"), machine::has_simd());

    let outcome = faulty().args(["--provider", "simd"]).run("serve");
    outcome.fails(1, &["simd"]);
    assert_eq!(outcome.stderr.contains("self-test"), machine::has_simd());
}

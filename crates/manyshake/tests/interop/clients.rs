//! curl and GnuTLS.

use crate::program::{Program, run};
use crate::splitter::splitter;
use crate::support::*;

fn printed_line(server: &Server) -> String {
    let stdout = server.stdout();
    let line = stdout.lines().find_map(|line| line.strip_prefix("try: "));
    line.unwrap().into()
}

#[test]
fn the_printed_curl_line_works_as_printed() {
    let ipv6 = machine::has_ipv6().then_some("[::1]:0");
    for listen in ["127.0.0.1:0", "127.0.0.2:0"].into_iter().chain(ipv6) {
        let server = Setup::new().args(["--listen", listen]).start();
        assert_contains(
            &run(&server, &printed_line(&server)),
            "manyshake is working",
        );
    }
}

#[test]
fn the_printed_curl_line_verifies_a_real_certificate() {
    for name in ["shop.test", "*.shop.test"] {
        let setup = Setup::new().cert("site.pem", Key::Rsa2048, &[name]);
        let server = setup.args(["--cert", "site.pem"]).start();
        let line = printed_line(&server);
        assert!(!line.contains("--insecure"), "{line}");
        let page = run(&server, &format!("env CURL_CA_BUNDLE=ca.pem {line}"));
        assert_contains(&page, "manyshake is working");
    }
}

#[test]
fn curl_over_plain_http_is_told_to_use_https() {
    let server = Setup::new().start();
    assert_contains(
        &run(&server, &format!("curl http://{}/", server.address)),
        "https://",
    );
}

#[test]
fn gnutls_carries_split_data_with_every_key_type_and_cipher_and_resumes() {
    let (backend, mut rng) = (Backend::echo(), fastrand::Rng::with_seed(1));
    let ciphers = ["AES-128-GCM", "AES-256-GCM", "CHACHA20-POLY1305"];
    for (key, cipher) in Key::EACH_TYPE.into_iter().zip(ciphers.repeat(2)) {
        let server = Setup::proxy(&backend).key(key).start();
        for version in ["1.2", "1.3"] {
            let relay = splitter(server.address, rng.u64(..));
            let line = format!(
                "gnutls-cli 127.0.0.1 --port {} --verify-hostname localhost --x509cafile ca.pem \
                 --priority NORMAL:-VERS-ALL:+VERS-TLS{version}:-CIPHER-ALL:+{cipher} \
                 --logfile gnutls.log --resume --waitresumption",
                relay.address().port()
            );
            let mut client = Program::start(&server.path(""), &line);
            for _ in 0..4 {
                // It is made for text.
                let text: String = (0..rng.usize(..30_000))
                    .map(|_| rng.alphanumeric())
                    .collect();
                client.assert_echoes((text + "\n").as_bytes());
            }
            client.finish().succeeds();
            let resumed = format!("handshakes_total version=TLSv{version} resumed=true");
            assert_eq!(server.metric(&resumed), 1, "{key:?}");
        }
    }
}

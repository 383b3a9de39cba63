//! 0-RTT on TCP with OpenSSL and GnuTLS.

use crate::program::Program;
use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::*;

/// It says whether a request was marked as early.
fn site() -> (Server, HttpBackend) {
    let backend = HttpBackend::new(Protocol::Http)
        .answer(|request| Message::ok(format!("early: {:?}\n", request.fields.get("early-data"))));
    let setup = Setup::site("early_data = true", &format!("to = '{}'", backend.url()));
    (setup.file("request", REQUEST).start(), backend)
}

const REQUEST: &str = "GET / HTTP/1.1\r\nhost: localhost\r\n\r\n";

/// Waits until `line` has printed `text`, and returns all that it prints.
fn output_with(server: &Server, line: &str, input: &str, text: &str) -> String {
    let mut client = Program::start(&server.path(""), &format!("{line} 2>&1"));
    client.send(input.as_bytes());
    client.wait_until(text, |it| has_bytes(&it.stdout(), text.as_bytes()));
    client.finish().stdout
}

#[test]
fn openssl_sends_early_data_once_with_each_ticket() {
    let (server, _backend) = site();
    let connect = format!(
        "openssl s_client -connect {} -CAfile ca.pem",
        server.address
    );
    output_with(
        &server,
        &format!("{connect} -sess_out session"),
        REQUEST,
        "early: None",
    );
    let resume = format!("{connect} -sess_in session -early_data request");
    assert_contains(
        &output_with(&server, &resume, "", "early: "),
        "Early data was accepted",
    );
    assert_contains(
        &output_with(&server, &resume, REQUEST, "early: None"),
        "Early data was rejected",
    );
}

#[test]
fn gnutls_is_answered_for_its_early_data() {
    let (server, _backend) = site();
    let flags = "--x509cafile ca.pem --resume --waitresumption --earlydata request";
    let line = format!("gnutls-cli {flags} -p {} localhost", server.address.port());
    assert_contains(
        &output_with(&server, &line, "", "early: "),
        "This is a resumed session",
    );
}

//! Certificate compression (RFC 8879) with a browser.

use crate::chromium::Chromium;
use crate::support::*;

/// Its certificate is over 10,000 bytes long, and far shorter once compressed.
fn server() -> Server {
    let names = Vec::from_iter((0..500).map(|number| format!("shop-{number}.example.test")));
    let names = Vec::from_iter(names.iter().map(String::as_str).chain(["localhost"]));
    let setup = Setup::site("", "root = 'public'").cert("localhost.pem", Key::P256, &names);
    setup.file("public/index.html", "<p>whole</p>").start()
}

#[test]
fn chromium_takes_brotli() {
    let server = server();
    let browser = Chromium::new(&server).flags("--log-net-log=net.json");
    let url = format!("https://localhost:{}/", server.address.port());
    assert_contains(&browser.dom(&url), "whole");
    // Its log has the type of each handshake message, and 25 is CompressedCertificate.
    let log = std::fs::read_to_string(browser.home.path().join("net.json")).unwrap();
    assert!(log.contains("\"params\":{\"bytes\":\"GQ"));
}

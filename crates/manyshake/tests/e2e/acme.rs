//! The `[acme]` table. Orders are tested against Pebble, among the interop tests.

use crate::support::*;
use std::net::TcpListener;

/// A listener that stands for the authority, and a table that names it.
fn table() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let table = format!(
        "[acme]\ndirectory = 'https://{address}/dir'\ndirectory_ca = 'ca.pem'\n\
         agree_to_terms = true\nstore = 'store'\n"
    );
    (listener, table)
}

#[test]
fn check_writes_nothing_and_contacts_nobody() {
    let (authority, table) = table();
    let folder = tempfile::TempDir::new().unwrap();
    let store = format!("{:?}", folder.path().join("store"));
    let config = table.replace("'store'", &store) + "[[site]]\nnames = ['a.test', 'b.test']";
    let outcome = Setup::new().config(config).run("check");
    assert_eq!(outcome.stderr, "");
    let stdout = outcome.succeeds();
    assert_contains(&stdout, "/dir, by tls-alpn-01, stored in /");
    assert_contains(&stdout, "made up until the authority issues one for b.test");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    assert!(authority.accept().is_err());
}

#[test]
fn mistakes_are_explained_with_their_lines() {
    let (_authority, table) = table();
    let with = |lines: &str| format!("{table}{lines}");
    let site = |name: &str| with(&format!("[[site]]\nnames = '{name}'"));
    for (config, line, complaint) in [
        (table.replace("true", "false"), 4, "`agree_to_terms = true`"),
        ("[acme]".into(), 1, "needs the authority's `directory`"),
        (
            table.replace("https", "http"),
            2,
            "must start with https://",
        ),
        (
            table.replace("//", "//a:hunter2@"),
            2,
            "must not have a user",
        ),
        (table.replace("ca.pem", "no.pem"), 3, "no.pem"),
        (table.replace("'store'", "'.'"), 5, "a folder of its own"),
        (table.replace("'store'", "'newer'"), 5, "a newer manyshake"),
        (with("contact = 'me'"), 6, "an email address"),
        (with("challenges = 'dns-01'"), 6, "unknown challenge"),
        (with("challenges = 'http-01'"), 6, "needs `listen_http`"),
        (with("eab_id = 'me'"), 6, "go together"),
        (with("eab_key = 'hunter2!'"), 6, "in base64"),
        (with("[[site]]\nroot = '.'"), 5, "a folder that is served"),
        (with("[[site]]\neab_id = 'me'"), 7, "belongs under [acme]"),
        (site("*.a.test"), 7, "only through DNS"),
        (site("10.0.0.1"), 7, "an address"),
        (site("a_b.test"), 7, "letters, digits"),
    ] {
        let setup = Setup::new().file("newer/format", "manyshake acme store 2\n");
        let outcome = setup.config(config).run("check");
        outcome.fails(1, &[&format!("config.toml:{line}: "), complaint]);
        assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

#[test]
fn a_challenge_never_reaches_a_backend() {
    let (_authority, table) = table();
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = format!("to = '{}'", backend.local_addr().unwrap());
    let server = Setup::site(&table, &to).start();
    let client = Tls::new().alpn(&["acme-tls/1"]).over(dial(server.address));
    let error = client.handshake().err().unwrap();
    assert_contains(&error.to_string(), "NoApplicationProtocol");
    backend.set_nonblocking(true).unwrap();
    assert!(backend.accept().is_err());
    // Any other client is served as usual.
    Tls::new().alpn(&["acme-tls/2"]).connect(&server);
}

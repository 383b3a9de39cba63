//! What is under way ends, and does not look whole, once its client would be refused.

use super::*;

#[test]
fn a_relay_is_cut_when_its_client_is_revoked_or_denied() {
    let (backend, root) = (Backend::tcp(), Authority::new("root"));
    let settings = format!("to = '{}'\n{WITH_LIST}\n# deny", backend.url());
    let server = Setup::site("log.access = 'access.log'\nlog.format = '%s'", &settings)
        .file("clients.pem", root.pem())
        .file("revoked.crl", root.list(&[]).der())
        .start();
    let [mut alice, bob] = ["alice", "bob"].map(|name| {
        let client = root.issue(name).on(Tls::new()).connect(&server);
        (client, backend.accept())
    });
    let assert_cut = |(client, peer)| {
        assert_eq!(read_to_end(client).1, End::Alert(AccessDenied));
        assert_eq!(read_to_end(peer).1, End::Reset);
    };
    server.write("revoked.crl", root.list(&["bob"]).der());
    assert_cut(bob);
    std::io::Write::write_all(&mut alice.0, b"still in").unwrap();
    assert_eq!(read_exactly(&alice.1, 8), b"still in");

    server.edit("# deny", "deny = '127.0.0.1'");
    server.reload();
    assert_cut(alice);
    assert_eq!(crate::access_log::lines(&server, 2), ["403", "403"]);
}

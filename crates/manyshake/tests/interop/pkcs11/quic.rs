//! A token signs for QUIC too.

use super::hsm::Hsm;
use crate::support::{Key, quic::serve_crowd};

#[test]
fn a_crowd_on_quic_gets_its_signatures_from_the_token() {
    for key in [Key::P256, Key::Rsa2048] {
        let hsm = Hsm::new().key("main", "key", key);
        let server = hsm.serving(key, &hsm.uri("object=key")).start();
        serve_crowd(&server, 4);
        assert_eq!(server.metric("signatures_total provider=pkcs11"), 4);
        assert_eq!(server.metric("handshakes_total transport=quic"), 4);
    }
}

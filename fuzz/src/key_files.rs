//! A file of certificates and keys in any format, through to the chains that would be served.
//!
//! Input: the file. Its password, if it needs one, is `sesame`.

use crate::pki::{Folder, Party, Site, certs, pem, pkcs8, utf16};
use crate::tools::within_memory;
use manyshake_keyfiles::ServerIdentity;
use rcgen::KeyPair;

thread_local! {
    static FOLDER: Folder = {
        let folder = Folder::new();
        folder.put("password", "sesame");
        folder
    };
}

/// A key is served only with its own certificate, what is loaded loads again as PEM, and no
/// message holds key material.
pub fn check(input: &[u8]) {
    let load = |bytes: &[u8]| FOLDER.with(|folder| folder.load_one(bytes));

    match within_memory((64 << 10) + 200 * input.len(), || load(input)) {
        Err(error) => assert_harmless(&error.to_string()),
        Ok(loaded) => {
            loaded
                .warnings
                .iter()
                .for_each(|text| assert_harmless(text));
            assert!(!loaded.identities.is_empty());
            for identity in &loaded.identities {
                assert_key_is_in_leaf(identity);
                let chain: Vec<_> = identity.chain.iter().collect();
                let text = certs(&chain) + &pem("PRIVATE KEY", pkcs8(identity));
                let again = load(text.as_bytes()).unwrap().identities;
                let is_same = |other: &ServerIdentity| {
                    other.chain == identity.chain && pkcs8(other) == pkcs8(identity)
                };
                assert!(again.iter().any(is_same));
            }
        }
    }
}

/// The samples of the key file tests. `fuzz/run` adds what only `openssl` writes.
pub fn seeds() -> Vec<Vec<u8>> {
    let site = Site::new();
    let (text, locked) = (site.combined(), site.server.encrypted_key("sesame"));
    let mut other = Party::server("other.example");
    other.key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let chain = [&site.leaf[..], &site.intermediate, &site.root].concat();
    vec![
        [chain.clone(), site.server.key.serialize_der()].concat(),
        [chain, locked.clone()].concat(),
        [other.self_signed(), other.key.serialize_der()].concat(),
        (site.chain_pem() + &pem("ENCRYPTED PRIVATE KEY", &locked)).into(),
        (other.combined() + &text).into(),
        text.replace('\n', "\\n").into(),
        utf16(&text.replace('\n', "\r\n")),
        text.into(),
    ]
}

fn assert_key_is_in_leaf(identity: &ServerIdentity) {
    let key = KeyPair::try_from(pkcs8(identity)).unwrap();
    // Both forms of a point have these bytes.
    let public = &key.public_key_raw()[1..32];
    assert!(
        identity.chain[0]
            .windows(public.len())
            .any(|bytes| bytes == public)
    );
}

/// Names from certificates are in lower case, so a long word in both cases is base64.
pub(crate) fn assert_harmless(message: &str) {
    let is_base64 = |word: &str| word.len() > 24 && word.contains(|c: char| c.is_ascii_uppercase());
    let mut words = message.split(|c: char| !c.is_ascii_alphanumeric());
    assert!(!words.any(is_base64), "{message:?}");
    assert!(!message.contains(char::is_control), "{message:?}");
}

crate::tools::test_seeds!();

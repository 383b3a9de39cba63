//! TLS for QUIC (RFC 9001): the site is chosen by the hello, and packets go through our AEADs.

mod header_protection;
mod keys;
mod session;

use crate::cipher::{Cipher, CipherKey, Ciphers, NONCE_LEN};
use crate::ech::Ech;
use crate::{ClientHello, HandshakeError, HelloError, Negotiated, Sites};
use keys::KeyFactory;
use manyshake_quic_proto::crypto::{self, KeyPair, Tag};
use rustls::quic::{Suite, Version};
use rustls::{CipherSuite, Side};
use session::QuicSession;
use std::any::Any;
use std::sync::{Arc, LazyLock};

/// The configuration that a handshake is made under.
pub trait HasSites: Send + Sync {
    /// Its sites.
    fn sites(&self) -> &Sites;

    /// Is told of a hello that offers ECH, on the thread that runs the handshake.
    fn note_ech(&self, _is_accepted: bool) {}

    /// [`Sites::open_ech`], with its outcome noted.
    fn open_ech(&self, hello: &mut ClientHello) -> Result<Option<Ech>, HelloError> {
        let ech = self.sites().open_ech(hello)?;
        Ok(ech.inspect(|ech| self.note_ech(ech.is_accepted())))
    }
}

impl HasSites for Sites {
    fn sites(&self) -> &Sites {
        self
    }
}

/// What a handshake has settled, by the time that requests can be read.
pub struct HandshakeData {
    /// The position of the site.
    pub site: usize,
    /// The hello that chose it.
    pub hello: ClientHello,
    /// What was agreed.
    pub negotiated: Negotiated,
}

impl HandshakeData {
    /// Gives it once: when the handshake is complete, or when early data has been accepted.
    pub fn take_from(session: &mut dyn crypto::TlsHandshake) -> Option<Self> {
        let session: &mut QuicSession = (session as &mut dyn Any).downcast_mut()?;
        session.data.take().map(|data| *data)
    }
}

/// What is known of a handshake that has failed.
#[derive(Debug, Default)]
pub struct FailedHandshake {
    /// The inner one, with ECH.
    pub hello: Option<ClientHello>,
    /// `None` if it broke off for a reason that is not that of TLS, or for a malformed hello.
    pub error: Option<HandshakeError>,
}

impl FailedHandshake {
    /// Gives it once, after the connection has closed.
    pub fn take_from(session: &mut dyn crypto::TlsHandshake) -> Box<Self> {
        let session = (session as &mut dyn Any).downcast_mut();
        session.map_or_else(Box::default, QuicSession::take_failure)
    }
}

/// Starts a handshake that sends our transport `parameters`. `sites` is held only until the site is
/// chosen, since a reload must free the old keys.
pub fn session(sites: Arc<dyn HasSites>, parameters: Vec<u8>) -> Box<dyn crypto::TlsHandshake> {
    Box::new(QuicSession::new(sites, parameters))
}

/// The tag of a Retry packet (section 5.8).
pub fn retry_tag(pseudo_packet: &[u8]) -> Tag {
    const KEY: [u8; 16] = 0xbe0c690b9f66575a1d766b54e368c84e_u128.to_be_bytes();
    const NONCE: [u8; NONCE_LEN] = *b"\x46\x15\x99\xd3\x5d\x63\x2b\xf2\x23\x98\x25\xbb";
    let key = CipherKey::new(Ciphers::LIBRARY, Cipher::Aes128Gcm, &KEY);
    key.and_then(|key| key.seal(&NONCE, pseudo_packet, &mut []))
        .unwrap_or_default()
}

/// For a client whose first packet went to `id` (section 5.2).
pub fn initial_keys(ciphers: Ciphers, id: &[u8]) -> KeyPair {
    static SUITE: LazyLock<Suite> = LazyLock::new(|| {
        let mut suites = crate::suites::all(Ciphers::LIBRARY).into_iter();
        let suite = suites.find(|suite| suite.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
        suite
            .and_then(|suite| suite.tls13()?.quic_suite())
            .expect("rustls has this suite")
    });
    let keys = SUITE.keys(id, Side::Server, Version::V1);
    KeyFactory(ciphers, Cipher::Aes128Gcm).both(keys).0
}

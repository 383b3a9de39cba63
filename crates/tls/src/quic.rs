//! TLS for quinn-proto (RFC 9001): the site is chosen by the hello, and packets go through our AEADs.

mod keys;
mod mask;
mod session;

pub(crate) use keys::courier;

use crate::cipher::{Cipher, Ciphers, Key, NONCE_LEN};
use crate::{ClientHello, Negotiated, Sites};
use keys::Maker;
use quinn_proto::ConnectionId;
use quinn_proto::crypto::{self, UnsupportedVersion};
use quinn_proto::transport_parameters::TransportParameters;
use rustls::quic::{Suite, Version};
use rustls::{CipherSuite, Side};
use session::Session;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// The configuration that a handshake is made under.
pub trait HasSites: Send + Sync {
    /// Its sites.
    fn sites(&self) -> &Sites;

    /// Is told of a hello that offers ECH, on the thread that runs the handshake.
    fn note_ech(&self, _is_accepted: bool) {}
}

/// What a handshake has settled, by the time that requests can be read.
pub struct Agreed {
    /// The position of the site.
    pub site: usize,
    /// The hello that chose it.
    pub hello: ClientHello,
    /// What was agreed.
    pub negotiated: Negotiated,
}

impl Agreed {
    /// Gives it once: when the handshake is complete, or when early data has been accepted.
    pub fn take_from(session: &dyn crypto::Session) -> Option<Self> {
        session
            .handshake_data()?
            .downcast()
            .ok()
            .map(|agreed| *agreed)
    }
}

/// The TLS side of one connection, before it starts.
pub struct Crypto {
    ciphers: Ciphers,
    /// quinn-proto keeps this struct for the connection's life. A reload must free the old keys.
    sites: Mutex<Option<Arc<dyn HasSites>>>,
}

impl Crypto {
    /// For a connection to one of `sites`.
    pub fn new(sites: Arc<dyn HasSites>) -> Self {
        Self {
            ciphers: sites.sites().ciphers(),
            sites: Mutex::new(Some(sites)),
        }
    }

    /// Only for reading a first packet, and for answering it with a Retry or a refusal.
    pub fn without_sites() -> Self {
        Self {
            ciphers: Ciphers::LIBRARY,
            sites: Mutex::new(None),
        }
    }
}

impl crypto::ServerConfig for Crypto {
    fn initial_keys(
        &self,
        version: u32,
        id: &ConnectionId,
    ) -> Result<crypto::Keys, UnsupportedVersion> {
        match version {
            1 => Ok(initial_keys(self.ciphers, id)),
            _ => Err(UnsupportedVersion),
        }
    }

    /// RFC 9001, section 5.8.
    fn retry_tag(&self, _: u32, original_id: &ConnectionId, packet: &[u8]) -> [u8; 16] {
        const KEY: [u8; 16] = 0xbe0c690b9f66575a1d766b54e368c84e_u128.to_be_bytes();
        const NONCE: [u8; NONCE_LEN] = *b"\x46\x15\x99\xd3\x5d\x63\x2b\xf2\x23\x98\x25\xbb";
        let covered = [&[original_id.len() as u8][..], original_id, packet].concat();
        let key = Key::new(self.ciphers, Cipher::Aes128Gcm, &KEY);
        key.and_then(|key| key.seal(&NONCE, &covered, &mut []))
            .unwrap_or_default()
    }

    fn start_session(
        self: Arc<Self>,
        _: u32,
        own: &TransportParameters,
    ) -> Box<dyn crypto::Session> {
        let mut parameters = Vec::new();
        own.write(&mut parameters);
        let sites = self
            .sites
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        Box::new(Session::new(self.ciphers, sites, parameters))
    }
}

/// RFC 9001, section 5.2.
fn initial_keys(ciphers: Ciphers, id: &ConnectionId) -> crypto::Keys {
    static SUITE: LazyLock<Suite> = LazyLock::new(|| {
        let mut suites = crate::sha256::suites().into_iter();
        let suite = suites.find(|suite| suite.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
        suite
            .and_then(|suite| suite.tls13()?.quic_suite())
            .expect("rustls has this suite")
    });
    let keys = SUITE.keys(id, Side::Server, Version::V1);
    Maker(ciphers, Cipher::Aes128Gcm).both(keys).0
}

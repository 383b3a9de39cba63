//! Gets and renews certificates from an ACME authority (RFC 8555), one for each name.
//!
//! A [`CertificateManager`] runs on a thread of its own. It asks the `schedule` what is due, carries out each
//! `order`, and puts the result in the [`AcmeStore`]. The server reads certificates from there, and
//! gives the manager's [`ChallengeResponses`] to the authority when that comes to validate a name.
//!
//! All that must outlive a crash is written before the step that depends on it, so the manager has
//! no state of its own, and another process can take over at any moment.

#![forbid(unsafe_code)]

mod account;
mod certificate;
mod challenges;
mod client;
mod error;
mod manager;
mod order;
mod renewal;
mod schedule;
mod shared;
mod store;

pub use certificate::IssuedCertificate;
pub use challenges::ChallengeResponses;
pub use client::check_url;
pub use error::StoreError;
pub use manager::CertificateManager;
pub use store::AcmeStore;

use serde::{Deserialize, Serialize};
use std::sync::Arc;
use zeroize::Zeroizing;

/// Which certificates to keep, and who issues them. The operator has agreed to its terms.
pub struct AcmeSettings {
    /// Where they are kept. It knows the authority's directory.
    pub store: AcmeStore,
    /// For connections to the authority's own server, which it verifies.
    pub tls: Arc<rustls::ClientConfig>,
    /// URLs, such as `mailto:` ones.
    pub contact: Vec<String>,
    /// For an authority that serves only its customers.
    pub external_account: Option<ExternalAccount>,
    /// The preferred one first.
    pub challenges: Vec<Challenge>,
    /// Whether new keys are RSA-2048, and not P-256.
    pub wants_rsa: bool,
    /// Each has passed [`check_name`].
    pub names: Vec<String>,
}

/// Binds a new account to a customer of the authority (RFC 8555, section 7.3.4).
#[allow(missing_docs)]
pub struct ExternalAccount {
    pub id: String,
    pub key: Zeroizing<Vec<u8>>,
}

/// A way to prove that we serve a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Challenge {
    /// RFC 8737.
    #[serde(rename = "tls-alpn-01")]
    TlsAlpn,
    /// RFC 8555, section 8.3.
    #[serde(rename = "http-01")]
    Http,
}

impl Challenge {
    /// Its name in the protocol.
    pub fn name(self) -> &'static str {
        match self {
            Self::TlsAlpn => "tls-alpn-01",
            Self::Http => "http-01",
        }
    }
}

/// Says why no [`Challenge`] can prove `name`, if none can.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    let is_label = |label: &str| {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        (1..=63).contains(&label.len())
            && label.bytes().all(is_plain)
            && label.trim_matches('-') == label
    };
    let last_label = name.rsplit('.').next().unwrap_or(name);
    if name.starts_with('*') {
        Err("a wildcard can be proved only through DNS")
    } else if name.len() > 253 || !name.split('.').all(is_label) {
        Err("a host name has labels of up to 63 letters, digits and inner hyphens")
    } else if last_label.bytes().all(|byte| byte.is_ascii_digit()) {
        Err("it is an address, not a host name")
    } else {
        Ok(())
    }
}

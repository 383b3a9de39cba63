//! What the server tells an authority that comes to validate a name.

use crate::Challenge;
use instant_acme::KeyAuthorization;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::crypto::aws_lc_rs::sign::any_ecdsa_type;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The answer for each name whose challenge is under way. It stays between attempts, since the
/// authority may come at any time (RFC 8555, section 8.3).
#[derive(Default)]
pub struct ChallengeResponses(Mutex<HashMap<String, ChallengeResponse>>);

enum ChallengeResponse {
    Certificate(Arc<CertifiedKey>),
    Text { token: String, text: String },
}

impl ChallengeResponses {
    /// What to show a client that asks for `name` with the protocol `acme-tls/1`.
    pub fn certificate(&self, name: &str) -> Option<Arc<CertifiedKey>> {
        match self.current().get(&name.to_ascii_lowercase())? {
            ChallengeResponse::Certificate(key) => Some(key.clone()),
            _ => None,
        }
    }

    /// The body for a plain HTTP request, if that is the authority's.
    pub fn text(&self, host: &str, target: &str) -> Option<String> {
        let asked = target.strip_prefix("/.well-known/acme-challenge/")?;
        match self.current().get(&host.to_ascii_lowercase())? {
            ChallengeResponse::Text { token, text } if token == asked => Some(text.clone()),
            _ => None,
        }
    }

    pub(crate) fn post(
        &self,
        name: &str,
        challenge: Challenge,
        token: &str,
        proof: &KeyAuthorization,
    ) -> Result<(), rcgen::Error> {
        let answer = match challenge {
            Challenge::TlsAlpn => ChallengeResponse::Certificate(certify(name, proof)?.into()),
            Challenge::Http => ChallengeResponse::Text {
                token: token.into(),
                text: proof.as_str().into(),
            },
        };
        self.current().insert(name.to_ascii_lowercase(), answer);
        Ok(())
    }

    pub(crate) fn take_down(&self, name: &str) {
        self.current().remove(&name.to_ascii_lowercase());
    }

    fn current(&self) -> MutexGuard<'_, HashMap<String, ChallengeResponse>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// RFC 8737, section 3.
fn certify(name: &str, proof: &KeyAuthorization) -> Result<CertifiedKey, rcgen::Error> {
    let mut params = CertificateParams::new([name.to_owned()])?;
    params.custom_extensions = vec![CustomExtension::new_acme_identifier(
        proof.digest().as_ref(),
    )];
    let pair = KeyPair::generate()?;
    let key = any_ecdsa_type(&PrivatePkcs8KeyDer::from(pair.serialized_der()).into());
    Ok(CertifiedKey::new(
        vec![params.self_signed(&pair)?.into()],
        key.or(Err(rcgen::Error::CouldNotParseKeyPair))?,
    ))
}

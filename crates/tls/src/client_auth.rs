//! Decides whether a client's certificate lets it into a site.

mod pinned;

pub use pinned::PinnedClient;

use pinned::PinnedVerifier;
use rustls::RootCertStore;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use sha2::{Digest, Sha256};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

/// Beyond this, the authorities are not named to clients: the list must fit one message.
const MAX_HINT_BYTES: usize = 16 << 10;

/// The certificates that a client showed, its own first. Only that one is known to be valid.
#[derive(Debug, PartialEq, Eq)]
pub struct ClientChain(pub(crate) Vec<CertificateDer<'static>>);

impl ClientChain {
    /// The client's own certificate, in DER.
    pub fn leaf(&self) -> &[u8] {
        self.0.first().map_or(&[], |leaf| leaf)
    }
}

/// The authorities that a site trusts to certify its clients, and what they have revoked.
#[derive(Debug)]
pub struct ClientVerifier {
    verifier: Arc<dyn ClientCertVerifier>,
    digest: [u8; 32],
    /// A second, and the verdicts made in it, by the hash of the chain. One hello can carry a
    /// hundred tickets, and each would otherwise have the lists' signatures checked again.
    verdicts: Mutex<(u64, HashMap<[u8; 32], bool>)>,
}

/// Why authorities or revocation lists cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ClientVerifierError {
    #[error("a certificate cannot be an authority: {0}")]
    Authority(#[from] rustls::Error),
    #[error(transparent)]
    Lists(#[from] VerifierBuilderError),
}

impl ClientVerifier {
    /// All are in DER. If there is any list, each issuer in a client's chain must have one that has
    /// not expired. With no authority, as when all are revoked, only the `pinned` are valid.
    pub fn new(
        authorities: &[Vec<u8>],
        pinned: Vec<PinnedClient>,
        lists: &[Vec<u8>],
        is_required: bool,
    ) -> Result<Self, ClientVerifierError> {
        let mut roots = RootCertStore::empty();
        let mut digest = Sha256::new_with_prefix([u8::from(is_required)]);
        for authority in authorities {
            roots.add(authority.as_slice().into())?;
            digest.update(authority);
        }
        let mut hints = roots.subjects();
        // An authority's own certificate is listed too, and is known by now.
        let known: HashSet<_> = authorities.iter().collect();
        for client in pinned.iter().filter(|client| !known.contains(&client.der)) {
            hints.push(client.issuer.clone().into());
            digest.update(&client.der);
        }
        if hints.iter().map(|name| name.as_ref().len()).sum::<usize>() > MAX_HINT_BYTES {
            hints.clear();
        }
        if roots.is_empty() {
            // rustls wants one. This has no key, and so vouches for nobody.
            roots.roots.push(TrustAnchor {
                subject: [][..].into(),
                subject_public_key_info: [][..].into(),
                name_constraints: None,
            });
        }
        let mut builder =
            WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
                .with_crls(lists.iter().cloned().map(Into::into))
                .enforce_revocation_expiration()
                .clear_root_hint_subjects()
                .add_root_hint_subjects(hints);
        if !is_required {
            builder = builder.allow_unauthenticated();
        }
        Ok(Self {
            verifier: Arc::new(PinnedVerifier::new(builder.build()?, pinned)),
            digest: digest.finalize().into(),
            verdicts: Mutex::default(),
        })
    }

    /// Whether a client with no certificate is refused.
    pub fn is_required(&self) -> bool {
        self.verifier.client_auth_mandatory()
    }

    /// Whether a client that has proved to hold `chain`, or showed none, would be let in now.
    pub(crate) fn admits(&self, chain: Option<&ClientChain>) -> bool {
        let Some((leaf, rest)) = chain.and_then(|chain| chain.0.split_first()) else {
            return !self.is_required();
        };
        let hash = |hash: Sha256, der: &CertificateDer<'_>| hash.chain_update(Sha256::digest(der));
        let key = [leaf].into_iter().chain(rest).fold(Sha256::new(), hash);
        let (key, now) = (key.finalize().into(), UnixTime::now());
        let lock = || self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        if let (second, verdicts) = &*lock()
            && *second == now.as_secs()
            && let Some(&verdict) = verdicts.get(&key)
        {
            return verdict;
        }
        let verdict = self.verifier.verify_client_cert(leaf, rest, now).is_ok();
        let (second, verdicts) = &mut *lock();
        if std::mem::replace(second, now.as_secs()) != now.as_secs() {
            *verdicts = HashMap::new();
        }
        verdicts.insert(key, verdict);
        verdict
    }

    pub(crate) fn verifier(&self) -> Arc<dyn ClientCertVerifier> {
        self.verifier.clone()
    }

    /// Changes with the authorities, and with whether a certificate is required.
    pub(crate) fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

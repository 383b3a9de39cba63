//! What a site asks of a handshake: its version, suite and group, and the client's certificate.

use crate::client_auth::ClientVerifier;
use crate::{Group, Negotiated, Suite, Version};
use sha2::{Digest, Sha256};
use std::sync::Arc;

/// The rules of one site. The default allows all that we support, and asks for no certificate.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Whether TLS 1.2 is refused.
    pub tls13_only: bool,
    /// Empty for all. Otherwise one of them must be for TLS 1.3.
    pub suites: Vec<Suite>,
    /// The preferred one first. Empty for all.
    pub groups: Vec<Group>,
    /// Who may connect, if not everybody.
    pub clients: Option<Arc<ClientVerifier>>,
}

impl Policy {
    /// Whether a TLS 1.2 handshake is allowed, and has a suite and a group to use.
    pub fn allows_tls12(&self) -> bool {
        !self.tls13_only
            && (self.suites().iter()).any(|suite| suite.version() == Version::Tls12)
            && self.groups().iter().any(|group| group.fits_tls12())
    }

    /// The suites that are allowed.
    pub fn suites(&self) -> &[Suite] {
        match self.suites.is_empty() {
            true => &Suite::ALL,
            false => &self.suites,
        }
    }

    /// The groups that are allowed, the preferred one first.
    pub fn groups(&self) -> &[Group] {
        match self.groups.is_empty() {
            true => &Group::ALL,
            false => &self.groups,
        }
    }

    /// Whether a handshake could end in `negotiated` now.
    pub(crate) fn admits(&self, negotiated: &Negotiated) -> bool {
        let chain = negotiated.client.as_deref();
        self.admits_ciphers(negotiated)
            && (self.clients.as_ref()).is_none_or(|clients| clients.admits(chain))
    }

    /// Likewise, for its version, suite and group alone.
    pub(crate) fn admits_ciphers(&self, negotiated: &Negotiated) -> bool {
        (negotiated.version == Version::Tls13 || self.allows_tls12())
            && self.suites().contains(&negotiated.suite)
            && (negotiated.group).is_none_or(|group| self.groups().contains(&group))
    }

    /// Adds all that a ticket is bound to. Revocation lists are not: they are asked again.
    pub(crate) fn hash(&self, hash: &mut Sha256) {
        hash.update([u8::from(self.tls13_only)]);
        hash.update(Suite::ALL.map(|suite| u8::from(self.suites().contains(&suite))));
        hash.update(Group::ALL.map(|group| u8::from(self.groups().contains(&group))));
        if let Some(clients) = &self.clients {
            hash.update(clients.digest());
        }
    }
}

//! Whether a connection that was made with one site may carry a request for another, as browsers
//! expect when its certificate covers both (RFC 9113, section 9.1.1).

use super::{SiteConfigs, Sites};
use crate::{Negotiated, Policy, SignatureSchemes};
use manyshake_batch::PrivateKey;
use std::sync::Arc;

/// An open connection, which its own site admits.
#[allow(missing_docs)]
pub struct OpenConnection<'a> {
    /// The position of that site.
    pub site: usize,
    pub server_name: Option<&'a str>,
    pub schemes: SignatureSchemes,
    pub negotiated: &'a Negotiated,
}

impl Sites {
    /// Whether the site at `position`, which has the name `host`, takes requests on `connection`.
    pub fn allows_reuse(
        &self,
        position: usize,
        host: &str,
        connection: &OpenConnection<'_>,
    ) -> bool {
        let (Some(own), Some(other)) = (self.sites.get(connection.site), self.sites.get(position))
        else {
            return false;
        };
        let negotiated = connection.negotiated;
        let can_use = |key: &PrivateKey| {
            connection.schemes.fit(key) && negotiated.suite.fits_key(key.algorithm().is_rsa())
        };
        // A client that has sent no name has not chosen a site yet.
        (connection.server_name).is_none_or(|name| own.resolver.covers(name, host, can_use))
            && speaks(other, negotiated)
            && other.policy.admits_ciphers(negotiated)
            && admits_unknown_group(&other.policy, &own.policy, negotiated)
            && admits_client(&other.policy, &own.policy, negotiated)
    }
}

fn speaks(site: &SiteConfigs, negotiated: &Negotiated) -> bool {
    match negotiated.alpn.as_ref() {
        Some(protocol) if protocol == b"h3" => site.http3,
        Some(protocol) => site.alpn.contains(protocol),
        None => true,
    }
}

/// A resumed TLS 1.2 session may stem from any group that its own site allows.
fn admits_unknown_group(other: &Policy, own: &Policy, negotiated: &Negotiated) -> bool {
    let mut possible = own.groups().iter().filter(|group| group.fits_tls12());
    negotiated.group.is_some() || possible.all(|group| other.groups().contains(group))
}

fn admits_client(other: &Policy, own: &Policy, negotiated: &Negotiated) -> bool {
    let Some(clients) = &other.clients else {
        return true;
    };
    match (&own.clients, negotiated.client.as_deref()) {
        // It has not been asked for a certificate.
        (None, _) => false,
        (Some(asked), _) if Arc::ptr_eq(asked, clients) => true,
        // It may hold one from authorities that were not named to it.
        (Some(asked), None) => asked.digest() == clients.digest(),
        (Some(_), chain) => clients.admits(chain),
    }
}

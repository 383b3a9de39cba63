//! A site's versions, suites and groups, and the combinations of them that cannot work.

use crate::load::Loading;
use anyhow::{Result, anyhow, bail};
use manyshake_config as config;
use manyshake_tls::{Policy, Suite, TlsSite, Version};

/// It protects the first packets of every QUIC connection (RFC 9001, section 5.2).
const QUIC_SUITE: &str = "TLS_AES_128_GCM_SHA256";

pub fn new(settings: &config::Site, site: &TlsSite, loading: &mut Loading<'_>) -> Result<Policy> {
    let lowest = settings.tls_min_version.map(|version| version.0);
    let (suites, groups) = (settings.tls_suites.as_ref(), settings.tls_groups.as_ref());
    if suites.is_some_and(|list| list.0.is_empty()) || groups.is_some_and(|list| list.0.is_empty())
    {
        bail!("an empty `tls_suites` or `tls_groups` allows nothing; leave it out to allow all");
    }
    let policy = Policy {
        tls13_only: lowest == Some(Version::Tls13),
        suites: (suites.iter().flat_map(|list| &list.0))
            .map(|name| name.0)
            .collect(),
        groups: (groups.iter().flat_map(|list| &list.0))
            .map(|name| name.0)
            .collect(),
        clients: None,
    };
    let first_for = |version| (policy.suites.iter()).find(|suite| suite.version() == version);
    if suites.is_some() && first_for(Version::Tls13).is_none() {
        bail!("`tls_suites` covers both versions and has no suite for TLS 1.3; add {QUIC_SUITE}");
    } else if site.http3 && !(policy.suites().iter()).any(|suite| suite.name() == QUIC_SUITE) {
        bail!(
            "HTTP/3 needs {QUIC_SUITE}; add it to `tls_suites`, or give the site an `alpn` without h3"
        );
    }
    let tls12_suite = first_for(Version::Tls12);
    if let Some(suite) = tls12_suite.filter(|_| policy.tls13_only) {
        let name = suite.name();
        bail!(
            "{name} is for TLS 1.2, which `tls_min_version` refuses; take it out of `tls_suites`"
        );
    } else if tls12_suite.is_some() || lowest == Some(Version::Tls12) {
        check_tls12(&policy, site, loading)?;
    }
    Ok(policy)
}

/// For a site whose settings say that TLS 1.2 is wanted.
fn check_tls12(policy: &Policy, site: &TlsSite, loading: &mut Loading<'_>) -> Result<()> {
    let suites = || (policy.suites().iter()).filter(|suite| suite.version() == Version::Tls12);
    let has_key = |suite: &Suite| {
        let mut keys = site.certificates.iter().map(|each| each.key.algorithm());
        keys.any(|algorithm| suite.fits_key(algorithm.is_rsa()))
    };
    if suites().next().is_none() {
        bail!(
            "`tls_suites` has no suite for TLS 1.2; add one, or set `tls_min_version` to \"1.3\""
        );
    } else if !policy.allows_tls12() {
        bail!("`tls_groups` has no group for TLS 1.2; add X25519, or allow TLS 1.3 alone");
    } else if !suites().any(has_key) {
        // A renewal can bring this about, and TLS 1.3 still works.
        loading.tolerate(anyhow!(
            "no TLS 1.2 suite in `tls_suites` fits this site's key: an RSA key needs one of \
             ECDHE-RSA-*, and any other key one of ECDHE-ECDSA-*"
        ))?;
    }
    Ok(())
}

/// For `check`: a few words, unless all is allowed.
pub fn describe(policy: &Policy) -> Option<String> {
    let mut parts = Vec::new();
    parts.extend((!policy.allows_tls12()).then_some("1.3 only"));
    parts.extend(policy.suites.iter().map(|suite| suite.name()));
    parts.extend(policy.groups.iter().map(|group| group.name()));
    (!parts.is_empty()).then(|| parts.join(", "))
}

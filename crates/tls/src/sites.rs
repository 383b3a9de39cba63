//! Chooses the site for a ClientHello, and holds each site's rustls configuration.

use crate::certificates::{Certificate, Resolver};
use crate::cipher::Ciphers;
use crate::names::{NameIndex, Pattern};
use crate::{ClientHello, Handshake, HandshakeError};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::server::{NoServerSessionStorage, ResolvesServerCertUsingSni};
use std::sync::{Arc, OnceLock};

/// Key-exchange groups, the preferred one first.
///
/// rustls has an order of its own: it puts P-384, which costs the most, before X25519, and spends a
/// round trip on a HelloRetryRequest if the client sent no share for its favourite. So we choose,
/// and there is a configuration for each single group.
static GROUPS: [&dyn SupportedKxGroup; 4] = [
    kx_group::X25519MLKEM768,
    kx_group::X25519,
    kx_group::SECP256R1,
    kx_group::SECP384R1,
];

/// How much early data is skipped for a client whose ticket an earlier server issued. rustls counts
/// the tags too, so its own 16 KiB is less than the 16 KiB of data that OpenSSL's tickets allow.
const SKIPPED_EARLY_DATA: u32 = 64 << 10;

/// The TLS settings of one site.
pub struct Site {
    /// What clients ask for to get this site.
    pub names: Vec<Pattern>,
    /// Not empty. Among several, the name and the client's abilities choose.
    pub certificates: Vec<Certificate>,
    /// Application protocols, the preferred one first. If empty, none is negotiated.
    pub alpn: Vec<Vec<u8>>,
}

/// Every site of a server.
pub struct Sites {
    sites: Vec<Prepared>,
    by_name: NameIndex,
    /// What all sites have in common.
    templates: Vec<ServerConfig>,
    ciphers: Ciphers,
}

struct Prepared {
    resolver: Arc<Resolver>,
    may_suspend: bool,
    alpn: Vec<Vec<u8>>,
    configs: [OnceLock<Arc<ServerConfig>>; GROUPS.len()],
}

impl Sites {
    /// The first of `sites` answers clients that send no name, or one that no site has.
    pub fn new(sites: Vec<Site>, tickets: bool, ciphers: Ciphers) -> Result<Self, HandshakeError> {
        // One set of ticket keys for all workers, so that a session resumes on any of them.
        let ticketer = tickets.then(Ticketer::new).transpose()?;
        let mut templates = Vec::new();
        for group in GROUPS {
            let provider = CryptoProvider {
                kx_groups: vec![group],
                cipher_suites: crate::sha256::suites(),
                ..default_provider()
            };
            let builder = ServerConfig::builder_with_provider(Arc::new(provider));
            let no_certificates = Arc::new(ResolvesServerCertUsingSni::new());
            let mut config = builder
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_cert_resolver(no_certificates);
            config.enable_secret_extraction = true;
            config.session_storage = Arc::new(NoServerSessionStorage {});
            // Without session storage, rustls neither offers nor accepts early data.
            config.max_early_data_size = SKIPPED_EARLY_DATA;
            match &ticketer {
                Some(ticketer) => config.ticketer = ticketer.clone(),
                None => config.send_tls13_tickets = 0,
            }
            templates.push(config);
        }

        let mut by_name = NameIndex::default();
        let prepare = |(number, site): (usize, Site)| {
            site.names
                .iter()
                .for_each(|name| by_name.insert(name, number));
            let resolver = Arc::new(Resolver::new(site.certificates));
            let may_suspend = resolver.may_suspend();
            Prepared {
                resolver,
                may_suspend,
                alpn: site.alpn,
                configs: Default::default(),
            }
        };
        let sites = sites.into_iter().enumerate().map(prepare).collect();
        Ok(Self {
            sites,
            by_name,
            templates,
            ciphers,
        })
    }

    /// The position of the site that has `name`, if one has.
    pub fn find(&self, name: &str) -> Option<usize> {
        let [exact, wildcard] = self.by_name.find(name);
        exact.first().or(wildcard.first()).copied()
    }

    /// Chooses the site for `hello`. Returns its position, and a handshake that has yet to be
    /// advanced.
    pub fn accept(&self, hello: &ClientHello) -> Result<(usize, Handshake), HandshakeError> {
        let number = hello
            .server_name()
            .and_then(|name| self.find(name))
            .unwrap_or(0);
        let site = self.sites.get(number).ok_or(HandshakeError::NoSite)?;
        let variant = choose_group(hello);
        let config = site.configs[variant].get_or_init(|| {
            let mut config = self.templates[variant].clone();
            config.cert_resolver = site.resolver.clone();
            config.alpn_protocols = site.alpn.clone();
            Arc::new(config)
        });
        let handshake = Handshake::new(config.clone(), hello, site.may_suspend, self.ciphers)?;
        Ok((number, handshake))
    }
}

/// A position in [`GROUPS`]. If the client can use none, any will have rustls send the right alert.
fn choose_group(hello: &ClientHello) -> usize {
    let shared = |group: &&dyn SupportedKxGroup| hello.has_share(group.name());
    let supported = |group: &&dyn SupportedKxGroup| {
        group.usable_for_version(hello.version()) && hello.supports(group.name())
    };
    let position = GROUPS.iter().position(shared);
    position
        .or_else(|| GROUPS.iter().position(supported))
        .unwrap_or(0)
}

#[cfg(test)]
mod tests;

//! Makes a site's rustls configurations, each when it is first needed.

use super::{TlsOptions, TlsSite, Transport};
use crate::certificates::{CertificateResolver, Tls12Resolver};
use crate::cipher::Ciphers;
use crate::rustls_internals::{compressor, early_data, random::BufferedRandom, suite_hooks};
use crate::tickets::{self, Scoped, SessionCache, TicketKeys};
use crate::{ClientHello, Group, Pattern, Policy, Suite};
use rustls::compress::CompressionCache;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::NoServerSessionStorage;
use rustls::version::{TLS12, TLS13};
use rustls::{Error, ProtocolVersion, ServerConfig, SupportedCipherSuite};
use std::sync::{Arc, OnceLock};

/// What lets a session resume on any worker, and after a reload.
pub(super) struct SessionStores {
    keys: Option<Arc<TicketKeys>>,
    /// For early data, which rustls takes only with sessions that the server keeps.
    store: Option<Arc<SessionCache>>,
    /// Other servers open our tickets.
    is_shared: bool,
}

impl SessionStores {
    pub(super) fn new(options: &TlsOptions, previous: Option<&Self>) -> Self {
        let keys = || {
            let previous = previous.and_then(|previous| previous.keys.as_deref());
            TicketKeys::new(options.ticket_key.clone(), previous, tickets::now()).into()
        };
        let store = || previous.and_then(|previous| previous.store.clone());
        Self {
            is_shared: options.ticket_key.is_some(),
            keys: options.tickets.then(keys),
            store: (options.tickets && options.early_data).then(|| store().unwrap_or_default()),
        }
    }
}

/// A site, ready for handshakes.
pub(super) struct SiteConfigs {
    pub(super) policy: Policy,
    pub(super) has_slow_key: bool,
    pub(super) http3: bool,
    pub(super) ends_tls: bool,
    is_http: bool,
    has_ech: bool,
    ciphers: Ciphers,
    /// What its sessions know it by.
    session_name: Option<Pattern>,
    pub(super) resolver: Arc<CertificateResolver>,
    pub(super) alpn: Vec<Vec<u8>>,
    /// For TCP and QUIC, the same for clients that bring a ticket, and for TCP clients without
    /// TLS 1.3; then by group. rustls has an order of its own for groups: it puts P-384, which costs
    /// the most, before X25519, and spends a round trip on a HelloRetryRequest if the client sent no
    /// share for its favourite. So we choose, and each configuration has a single group.
    configs: [[OnceLock<Arc<ServerConfig>>; Group::ALL.len()]; 5],
}

impl SiteConfigs {
    pub(super) fn new(
        site: TlsSite,
        session_name: Option<Pattern>,
        has_ech: bool,
        ciphers: Ciphers,
    ) -> Self {
        let ends_tls = !site.certificates.is_empty();
        let resolver = Arc::new(CertificateResolver::new(
            site.certificates,
            site.validity,
            site.staples,
        ));
        Self {
            policy: site.policy,
            has_slow_key: resolver.has_slow_key(),
            http3: site.http3,
            ends_tls,
            is_http: site.is_http,
            has_ech,
            ciphers,
            session_name,
            resolver,
            alpn: site.alpn,
            configs: Default::default(),
        }
    }

    pub(super) fn config(
        &self,
        transport: Transport,
        hello: &ClientHello,
        group: Group,
        sessions: &SessionStores,
    ) -> Result<Arc<ServerConfig>, Error> {
        let is_old = transport == Transport::Tcp && hello.version() == ProtocolVersion::TLSv1_2;
        let kind = match is_old {
            true => 4,
            false => transport as usize + 2 * usize::from(hello.has_ticket()),
        };
        let slot = &self.configs[kind][group as usize];
        if let Some(config) = slot.get() {
            return Ok(config.clone());
        }
        let store = (sessions.store.as_ref())
            .filter(|_| !is_old && self.takes_early_data(transport, sessions));
        let mut config = self.build(transport, group, is_old, store.is_some())?;
        if is_old {
            config.cert_resolver = Arc::new(Tls12Resolver {
                certificates: self.resolver.clone(),
                suites: self.policy.suites().into(),
            });
        }
        if hello.has_ticket() {
            // Enough to replace the one that it uses up, as OpenSSL judges too.
            config.send_tls13_tickets = 1;
        }
        self.add_resumption(&mut config, transport, store, sessions.keys.as_ref());
        Ok(slot.get_or_init(|| config.into()).clone())
    }

    fn build(
        &self,
        transport: Transport,
        group: Group,
        is_old: bool,
        is_stored: bool,
    ) -> Result<ServerConfig, Error> {
        let is_allowed = |suite: &SupportedCipherSuite| {
            Suite::of(suite.suite()).is_some_and(|suite| self.policy.suites().contains(&suite))
        };
        let mut provider = CryptoProvider {
            kx_groups: vec![group.exchange()],
            cipher_suites: crate::suites::all(self.ciphers),
            ..default_provider()
        };
        // A resumed TLS 1.2 session gets its keys from the server's random alone, and a stored
        // session is known by a random name.
        if !is_old && !is_stored {
            provider.secure_random = &BufferedRandom;
        }
        provider.cipher_suites.retain(is_allowed);
        if self.has_ech || (transport == Transport::Tcp && is_stored) {
            provider.cipher_suites = provider
                .cipher_suites
                .into_iter()
                .map(suite_hooks::wrap)
                .collect();
        }
        let versions = match transport == Transport::Tcp && self.policy.allows_tls12() {
            true => &[&TLS13, &TLS12][..],
            false => &[&TLS13],
        };
        let builder = ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(versions)?;
        let builder = match &self.policy.clients {
            Some(clients) => builder.with_client_cert_verifier(clients.verifier()),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(self.resolver.clone());
        config.cert_compressors = compressor::ALL.into();
        config.cert_compression_cache = Arc::new(CompressionCache::Disabled);
        config.max_fragment_size = self.has_ech.then_some(suite_hooks::MAX_FRAGMENT_SIZE);
        match transport {
            Transport::Tcp => {
                config.alpn_protocols = self.alpn.clone();
                config.enable_secret_extraction = true;
                // Without session storage, rustls neither offers nor accepts early data.
                config.max_early_data_size = early_data::MOST_SKIPPED;
            }
            Transport::Quic => config.alpn_protocols = vec![b"h3".into()],
        }
        Ok(config)
    }

    fn takes_early_data(&self, transport: Transport, sessions: &SessionStores) -> bool {
        // Whoever has copied early data has proved nothing, so it speaks for no certificate. A
        // relay cannot tell what is safe to repeat. A session that any server of a fleet resumes
        // cannot be held to one use.
        self.policy.clients.is_none()
            && (transport == Transport::Quic || (self.is_http && !sessions.is_shared))
    }

    fn add_resumption(
        &self,
        config: &mut ServerConfig,
        transport: Transport,
        store: Option<&Arc<SessionCache>>,
        keys: Option<&Arc<TicketKeys>>,
    ) {
        let (name, policy) = (self.session_name.as_ref(), &self.policy);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        match (store, keys) {
            (Some(store), _) => {
                config.session_storage = Scoped::new(store, name, policy, transport);
                match transport {
                    Transport::Tcp => config.send_half_rtt_data = true,
                    // RFC 9001, section 4.6.1.
                    Transport::Quic => config.max_early_data_size = u32::MAX,
                }
            }
            (None, Some(keys)) => config.ticketer = Scoped::new(keys, name, policy, transport),
            (None, None) => config.send_tls13_tickets = 0,
        }
    }
}

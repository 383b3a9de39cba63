//! Chooses the site for a ClientHello, on TCP and on QUIC.

mod coalescing;
mod configs;

pub use coalescing::OpenConnection;

use crate::certificates::{Certificate, Staple};
use crate::cipher::Ciphers;
use crate::compression::CompressedChain;
use crate::ech::{self, Ech};
use crate::names::{NameIndex, Pattern};
use crate::{
    ClientHello, Group, Handshake, HandshakeError, HelloError, Negotiated, Policy, TicketKey,
    Transport,
};
use configs::{SessionStores, SiteConfigs};
use rustls::ServerConfig;
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

/// Further chains are compressed once a client has asked for them, so that a server with thousands
/// loads no slower.
const COMPRESSED_AT_LOAD: usize = 8;

/// The TLS settings of one site.
#[derive(Default)]
pub struct TlsSite {
    /// What clients ask for to get this site.
    pub names: Vec<Pattern>,
    /// Among several, the name and the client's abilities choose. A site that does not end TLS has
    /// none, and only holds its position.
    pub certificates: Vec<Certificate>,
    /// The dates of each certificate. One outside them is the last choice.
    pub validity: Vec<RangeInclusive<SystemTime>>,
    /// Application protocols on TCP, the preferred one first. If empty, none is negotiated.
    pub alpn: Vec<Vec<u8>>,
    /// Whether it speaks HTTP, and so can tell which early data is safe to act on.
    pub is_http: bool,
    /// Whether QUIC reaches it.
    pub http3: bool,
    /// What it asks of a handshake.
    pub policy: Policy,
    /// OCSP responses for its certificates.
    pub staples: Vec<Staple>,
}

/// The TLS settings of a whole server.
pub struct TlsOptions {
    /// Whose code seals records.
    pub ciphers: Ciphers,
    /// Whether sessions resume.
    pub tickets: bool,
    /// Shared with other servers, whose sessions then resume here.
    pub ticket_key: Option<TicketKey>,
    /// Whether HTTP sites take 0-RTT data. Their sessions are then kept in this process, and resume
    /// once. With a `ticket_key`, that is only on QUIC.
    pub early_data: bool,
    /// Otherwise the first site answers clients that send no name, or one that no site has.
    pub refuse_unknown_names: bool,
    /// The live keys for Encrypted Client Hello. The first is offered to clients that have none.
    pub ech_keys: Vec<Arc<ech::EchKey>>,
}

impl TlsOptions {
    /// Tickets are on, and the rest is off.
    pub fn new(ciphers: Ciphers) -> Self {
        Self {
            ciphers,
            tickets: true,
            ticket_key: None,
            early_data: false,
            refuse_unknown_names: false,
            ech_keys: Vec::new(),
        }
    }
}

/// The site for a ClientHello.
pub struct SiteChoice {
    /// Its position.
    pub site: usize,
    /// Whether even a lone client may wait for its signature, so that rustls must run on a fiber.
    pub has_slow_key: bool,
    /// For this hello and transport.
    pub config: Arc<ServerConfig>,
}

/// The sites of a server, or of one of its listeners. A site has the same position in all of them.
pub struct Sites {
    by_name: NameIndex,
    /// The site for the names that none has.
    default: Option<usize>,
    refuses_unknown_names: bool,
    sites: Arc<[SiteConfigs]>,
    /// For each site, whether all its keys are RSA keys that the workers sign with.
    is_rsa_only: Arc<[bool]>,
    sessions: Arc<SessionStores>,
    ech: Option<Arc<ech::EchKeys>>,
    ciphers: Ciphers,
}

impl Sites {
    /// Sessions that were made by `previous` go on resuming.
    pub fn new(sites: Vec<TlsSite>, options: TlsOptions, previous: Option<&Self>) -> Self {
        let mut by_name = NameIndex::default();
        for (number, site) in sites.iter().enumerate() {
            (site.names.iter()).for_each(|name| by_name.insert(name, number));
        }
        let most_credentials = sites.iter().map(credentials_len).max().unwrap_or(0);
        let ech = ech::EchKeys::new(&options.ech_keys, most_credentials);
        let is_rsa = |own: &Certificate| own.key.algorithm().is_rsa() && !own.key.is_in_token();
        let is_rsa_only = |site: &TlsSite| site.certificates.iter().all(is_rsa);
        let mut namesakes = HashMap::<_, usize>::new();
        let prepare = |site: TlsSite| {
            let session_name = site.names.first().map(|name| {
                let earlier = namesakes.entry(name.clone()).and_modify(|it| *it += 1);
                name.numbered(*earlier.or_default())
            });
            SiteConfigs::new(site, session_name, ech.is_some(), options.ciphers)
        };
        let first = sites.iter().position(|site| !site.certificates.is_empty());
        let sessions = SessionStores::new(&options, previous.map(|previous| &*previous.sessions));
        let sites = Self {
            default: first.or(Some(0)),
            refuses_unknown_names: options.refuse_unknown_names,
            is_rsa_only: sites.iter().map(is_rsa_only).collect(),
            sites: sites.into_iter().map(prepare).collect(),
            ech: ech.map(Arc::new),
            by_name,
            sessions: sessions.into(),
            ciphers: options.ciphers,
        };
        sites
            .chains()
            .take(COMPRESSED_AT_LOAD)
            .for_each(|chain| chain.prepare());
        sites
    }

    /// Those of one listener: no site is found but by `names`, or as the `default`.
    pub fn subset<'a>(
        &self,
        names: impl IntoIterator<Item = (&'a Pattern, usize)>,
        default: Option<usize>,
        refuses_unknown_names: bool,
    ) -> Self {
        let mut by_name = NameIndex::default();
        (names.into_iter()).for_each(|(name, site)| by_name.insert(name, site));
        Self {
            by_name,
            default,
            refuses_unknown_names,
            sites: self.sites.clone(),
            is_rsa_only: self.is_rsa_only.clone(),
            sessions: self.sessions.clone(),
            ech: self.ech.clone(),
            ciphers: self.ciphers,
        }
    }

    /// The position of the site that unknown names go to, or would if they were not refused.
    pub fn default_site(&self) -> Option<usize> {
        self.default
    }

    pub(crate) fn chains(&self) -> impl Iterator<Item = &Arc<CompressedChain>> {
        self.sites.iter().flat_map(|site| site.resolver.chains())
    }

    /// The position of the site that has `name`, if one has.
    pub fn find(&self, name: &str) -> Option<usize> {
        let [exact, wildcard] = self.by_name.find(name);
        exact.first().or(wildcard.first()).copied()
    }

    /// The position of the site that answers a client that asks for `name`, unless it is refused.
    pub fn answering(&self, name: Option<&str>) -> Option<usize> {
        let default = self.default.filter(|_| !self.refuses_unknown_names);
        name.and_then(|name| self.find(name)).or(default)
    }

    /// Whether there is an ECH key.
    pub fn has_ech(&self) -> bool {
        self.ech.is_some()
    }

    /// Puts the inner hello in the place of `hello`, if an ECH key opens one. It comes before the
    /// choice of the site. `None` if the client offers no ECH, or there is no key.
    pub fn open_ech(&self, hello: &mut ClientHello) -> Result<Option<Ech>, HelloError> {
        let opened = self.ech.as_ref().map(|keys| keys.open(hello));
        opened.unwrap_or(Ok(None)).map_err(HelloError::Malformed)
    }

    /// Chooses the site for `hello`.
    pub fn choose(
        &self,
        hello: &ClientHello,
        transport: Transport,
    ) -> Result<SiteChoice, HandshakeError> {
        let number = (self.answering(hello.server_name())).ok_or(HandshakeError::NoSite)?;
        let site = self.sites.get(number).ok_or(HandshakeError::NoSite)?;
        if transport == Transport::Quic && !site.http3 {
            return Err(HandshakeError::NoHttp3);
        }
        let group = choose_group(hello, site.policy.groups());
        Ok(SiteChoice {
            site: number,
            has_slow_key: site.has_slow_key,
            config: site.config(transport, hello, group, &self.sessions)?,
        })
    }

    /// Chooses the site for `hello` on TCP. Returns its position, and a handshake that has yet to
    /// be advanced.
    pub fn accept(&self, hello: &ClientHello) -> Result<(usize, Handshake), HandshakeError> {
        let choice = self.choose(hello, Transport::Tcp)?;
        let ciphers = self.ciphers;
        let handshake = Handshake::new(choice.config, hello, choice.has_slow_key, ciphers)?;
        Ok((choice.site, handshake))
    }

    /// Whether the handshake for `hello` is sure to need a place in the worker's signing queue.
    pub fn needs_the_queue(&self, hello: &ClientHello) -> bool {
        let site = self.answering(hello.server_name());
        !hello.has_ticket() && site.and_then(|site| self.is_rsa_only.get(site)) == Some(&true)
    }

    /// Whether the site at `position` would make a connection like this one now. It verifies the
    /// client's chain, so ask once after a reload, and not for each request.
    pub fn admits(&self, position: usize, negotiated: &Negotiated) -> bool {
        (self.sites.get(position)).is_some_and(|site| site.policy.admits(negotiated))
    }

    /// Whose code seals records and packets.
    pub fn ciphers(&self) -> Ciphers {
        self.ciphers
    }

    /// Whether the site at `position` has certificates.
    pub fn ends_tls(&self, position: usize) -> bool {
        (self.sites.get(position)).is_some_and(|site| site.ends_tls)
    }

    /// Whether the site at `position` asks for client certificates.
    pub fn is_guarded(&self, position: usize) -> bool {
        (self.sites.get(position)).is_some_and(|site| site.policy.clients.is_some())
    }
}

/// The most that `site` sends of certificates, OCSP responses and names of client authorities.
fn credentials_len(site: &TlsSite) -> usize {
    let chain_len = |own: &Certificate| own.chain.iter().map(|der| 5 + der.len()).sum::<usize>();
    let chains = site.certificates.iter().map(chain_len);
    let staples = site.staples.iter().map(|staple| staple.response.len());
    let authorities = site.policy.clients.as_ref().map_or(0, |clients| {
        let verifier = clients.verifier();
        let names = verifier.root_hint_subjects().iter();
        names.map(|name| 2 + name.as_ref().len()).sum()
    });
    chains.max().unwrap_or(0) + staples.max().unwrap_or(0) + authorities
}

/// If the client can use none of `allowed`, any of them will have rustls send the right alert.
fn choose_group(hello: &ClientHello, allowed: &[Group]) -> Group {
    let shared = |group: &&Group| hello.has_share(group.exchange().name());
    let supported = |group: &&Group| {
        let group = group.exchange();
        group.usable_for_version(hello.version()) && hello.supports(group.name())
    };
    let group = allowed.iter().find(shared);
    *(group.or_else(|| allowed.iter().find(supported))).unwrap_or(&allowed[0])
}

#[cfg(test)]
mod tests;

//! Which addresses are listened on, what each speaks, and which sites it has.

use crate::Config;
use crate::site::Site;
use crate::tls::TlsMode;
use anyhow::{Error, Result, anyhow};
use manyshake_acme::Challenge;
use std::collections::HashMap;
use std::net::SocketAddr;

/// What the clients of an address speak first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ListenerKind {
    /// To sites that end it, or that pass it through.
    Tls,
    Postgres,
    PlainHttp,
    PlainTcp,
}

/// An address, with its sites.
pub struct Listener {
    pub address: SocketAddr,
    pub kind: ListenerKind,
    /// Their positions, in the order of the file.
    pub sites: Vec<usize>,
    /// It is in the top-level `listen`.
    pub is_top_level: bool,
    /// It is in `listen_http`, so the hosts that its sites do not have are sent to HTTPS.
    pub redirects: bool,
}

impl Site {
    pub fn listener_kind(&self) -> ListenerKind {
        match self.tls {
            TlsMode::On | TlsMode::Passthrough => ListenerKind::Tls,
            TlsMode::Postgres => ListenerKind::Postgres,
            TlsMode::Off if self.is_relay() => ListenerKind::PlainTcp,
            TlsMode::Off => ListenerKind::PlainHttp,
        }
    }

    /// Whether it has no names, and no certificate to take them from. It then answers all that
    /// the other sites of its listener do not.
    pub fn is_catch_all(&self) -> bool {
        !self.tls.ends_tls() && self.names.0.is_empty()
    }
}

impl ListenerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tls => "TLS",
            Self::Postgres => "PostgreSQL",
            Self::PlainHttp => "plain HTTP",
            Self::PlainTcp => "plain TCP",
        }
    }
}

impl Listener {
    pub fn only_redirects(&self) -> bool {
        self.redirects && self.sites.is_empty()
    }

    fn new(address: SocketAddr, kind: ListenerKind) -> Self {
        Self {
            address,
            kind,
            sites: Vec::new(),
            is_top_level: false,
            redirects: false,
        }
    }
}

impl Config {
    /// Makes `listeners`: those of the top-level `listen` if it is used, of `listen_http`, and of
    /// the sites. Finds what would fail to bind on any machine, so that `check` can tell.
    pub fn plan_listeners(&mut self) -> Result<()> {
        let mut all = self.top_level_listeners();
        let top_level = all.iter().filter(|it| it.is_top_level).count();
        let addresses = all.iter().map(|listener| listener.address);
        let mut by_address: HashMap<_, _> = addresses.zip(0..).collect();
        for (position, site) in self.sites.iter().map(toml::Spanned::get_ref).enumerate() {
            (site.check_tls_mode()).map_err(|why| self.site_error(position, why))?;
            let Some(own) = &site.listen else {
                (all[..top_level].iter_mut()).for_each(|it| it.sites.push(position));
                continue;
            };
            for address in own.0.iter().map(|address| address.0) {
                // Port 0 is a free one each time.
                let known = by_address.get(&address).filter(|_| address.port() != 0);
                let number = known.copied().unwrap_or(all.len());
                if number == all.len() {
                    let mut listener = Listener::new(address, site.listener_kind());
                    listener.is_top_level = self.is_in_listen(&listener);
                    all.push(listener);
                    by_address.insert(address, number);
                }
                self.check_sharing(&all[number], position)?;
                all[number].sites.push(position);
            }
        }
        self.check_overlaps(&all)?;
        self.listeners = all;
        Ok(())
    }

    /// The position of the site that `listener` has for unknown names.
    pub fn default_site(&self, listener: &Listener) -> Option<usize> {
        let mut sites = listener.sites.iter().copied();
        let first = sites.clone().next().filter(|_| !listener.redirects);
        (sites.find(|&site| self.sites[site].get_ref().is_catch_all())).or(first)
    }

    /// A warning, if the file has a top-level `listen` that nothing listens on.
    pub fn unused_listen(&self) -> Option<String> {
        let is_used = self.listeners.iter().any(|listener| listener.is_top_level);
        let warning = "the top-level `listen` is not bound, since every site has its own";
        (self.has_listen_in_file && !is_used).then(|| warning.into())
    }

    fn top_level_listeners(&self) -> Vec<Listener> {
        let sites = || self.sites.iter().map(toml::Spanned::get_ref);
        let is_used = sites().any(|site| site.listen.is_none());
        let takes_challenges = !self.has_default_listen && self.wants_tls_challenges();
        let is_wanted = |address: &SocketAddr| {
            let mut own = sites().flat_map(|site| &site.listen).flat_map(|it| &it.0);
            is_used || (takes_challenges && own.all(|own| own.0.port() != address.port()))
        };
        let tls = self.listen.0.iter().map(|address| address.0);
        let tls = tls.filter(is_wanted).map(|address| Listener {
            is_top_level: true,
            ..Listener::new(address, ListenerKind::Tls)
        });
        let http = self.listen_http.0.iter().map(|address| Listener {
            redirects: true,
            ..Listener::new(address.0, ListenerKind::PlainHttp)
        });
        tls.chain(http).collect()
    }

    fn wants_tls_challenges(&self) -> bool {
        let listed = (self.acme.as_ref()).and_then(|acme| acme.get_ref().challenges.as_ref());
        listed.is_none_or(|list| list.0.iter().any(|name| name.0 == Challenge::TlsAlpn))
            && (self.sites.iter()).any(|site| self.orders_for(site.get_ref()))
    }

    fn is_in_listen(&self, Listener { address, kind, .. }: &Listener) -> bool {
        (*kind == ListenerKind::Tls && address.port() != 0 && !self.has_default_listen)
            && self.listen.0.iter().any(|listed| listed.0 == *address)
    }

    /// Whether the site at `position` may join `listener`.
    fn check_sharing(&self, listener: &Listener, position: usize) -> Result<()> {
        let (address, kind) = (
            listener.address,
            self.sites[position].get_ref().listener_kind(),
        );
        let why = if listener.sites.last() == Some(&position) {
            format!("`listen` has {address} twice")
        } else if listener.kind != kind {
            let (user, theirs, ours) = (self.user_of(listener), listener.kind.name(), kind.name());
            format!(
                "`listen` has {address}, which {user} uses for {theirs}, and this site speaks \
                 {ours}; give it another port"
            )
        } else if kind == ListenerKind::PlainTcp && !listener.sites.is_empty() {
            let user = self.user_of(listener);
            format!(
                "`listen` has {address}, as {user} has, and plain TCP carries no name to choose a \
                 site by; give each its own port"
            )
        } else {
            return Ok(());
        };
        Err(self.site_error(position, why))
    }

    fn check_overlaps(&self, listeners: &[Listener]) -> Result<()> {
        let admin = (self.admin).map(|admin| Listener::new(admin.0, ListenerKind::PlainHttp));
        let mut by_port = HashMap::<_, Vec<&Listener>>::new();
        for one in listeners.iter().chain(&admin) {
            let earlier = by_port.entry(one.address.port()).or_default();
            let has_twin = || {
                let twin = SocketAddr::from(([0; 4], one.address.port()));
                listeners.iter().any(|it| it.address == twin)
            };
            let is_in_the_way = |other: &&&Listener| {
                let [a, b] = [one, other].map(|it| it.address.ip());
                let v6 = if a.is_ipv6() { a } else { b };
                match a.is_ipv4() == b.is_ipv4() {
                    true => a == b || a.is_unspecified() || b.is_unspecified(),
                    // `[::]` would lose all of IPv4 to a listener that takes one address of it.
                    false => {
                        v6.is_unspecified()
                            && self.own_site(one).or(self.own_site(other)).is_some()
                            && one.sites != other.sites
                            && !has_twin()
                    }
                }
            };
            if let Some(other) = earlier.iter().find(is_in_the_way) {
                return Err(self.overlap(other, one));
            } else if one.address.port() != 0 {
                earlier.push(one);
            }
        }
        Ok(())
    }

    fn overlap(&self, first: &Listener, second: &Listener) -> Error {
        let start = format!(
            "the addresses {} and {} overlap",
            first.address, second.address
        );
        match self.own_site(second).or(self.own_site(first)) {
            Some(site) => self.site_error(
                site,
                format!(
                    "{start}; to share a port, write the same address in each `listen`, and use \
                     `allow` to keep a site private; or else choose another port"
                ),
            ),
            None => {
                anyhow!("{start}; give each of `listen`, `listen_http` and `admin` its own, once")
            }
        }
    }

    /// The first site that names `listener` in a `listen` of its own.
    fn own_site(&self, listener: &Listener) -> Option<usize> {
        let mut sites = listener.sites.iter().copied();
        sites.find(|&site| self.sites[site].get_ref().listen.is_some())
    }

    fn user_of(&self, listener: &Listener) -> String {
        match listener.sites.first() {
            _ if listener.redirects => "`listen_http`".into(),
            Some(&site) if !listener.is_top_level => {
                format!(
                    "the site on {}",
                    self.source.line_name(&self.sites[site].span())
                )
            }
            _ => "the top-level `listen`".into(),
        }
    }

    fn site_error(&self, position: usize, why: String) -> Error {
        self.source.error(&self.sites[position].span(), why)
    }
}

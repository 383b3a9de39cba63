//! The rules that can refuse a request: by address, rate, password and size.
//!
//! A guard watches every request in its route's scope, whichever route serves it. Its rules give
//! way one by one, and only to the same rule of a route inside that scope.

mod addresses;
mod admit;
mod basic;
mod capped;
mod hash;
mod hashing;
mod htpasswd;
mod md5_crypt;
mod rate;
mod refusal;
mod watching;

pub(super) use admit::{Verdict, admit};
pub use capped::Capped;
pub use htpasswd::PasswordFiles;
pub use watching::Watching;

use super::scope::{Lenient, Scope};
use crate::config::rules::{Size, Switch};
use crate::config::site::{Options, Site};
use crate::metrics::Event;
use crate::server::Loading;
use addresses::Addresses;
use anyhow::{Result, bail};
use basic::Realm;
use rate::Limiter;
use std::net::IpAddr;

/// The rules of one site or route. `Some(None)` is a rule that it lifts.
pub struct Guard {
    pub scope: Scope,
    lenient: Lenient,
    deny: Option<Option<Addresses>>,
    allow: Option<Option<Addresses>>,
    rate: Option<Option<Limiter>>,
    realm: Option<Option<Realm>>,
    body: Option<Option<u64>>,
}

impl Guard {
    /// `None` if `options` has no such rule. `index` is that of the files in `scope`.
    pub fn new(
        loading: &mut Loading<'_>,
        site: &Site,
        scope: &Scope,
        options: &Options,
        index: &[String],
    ) -> Result<Option<Self>> {
        let (allow, deny) = (options.allow.as_ref(), options.deny.as_ref());
        let (allow, deny) = (allow.map(Addresses::new), deny.map(Addresses::new));
        if allow.is_some() && deny.as_ref().is_some_and(Addresses::is_all) {
            bail!(
                "`deny` wins over `allow`, so nobody would get in; `allow` alone keeps the rest out"
            );
        }
        let realm = options.basic_auth.as_ref().map(|Switch(auth)| {
            let realm = auth.as_ref().map(|auth| Realm::new(loading, auth));
            realm.transpose()
        });
        // The same from one load to the next, and different for each site and route.
        let identity = (&site.names.0, &site.cert.0, scope);
        let rate = options
            .rate_limit
            .as_ref()
            .map(|Switch(limit)| limit.map(|limit| Limiter::new(limit, identity)));
        let body = options
            .max_body_bytes
            .as_ref()
            .map(|Switch(size)| size.map(|Size(bytes)| bytes));
        let guard = Self {
            scope: scope.clone(),
            lenient: Lenient::new(scope).with_index(index),
            deny: deny.map(|deny| (!deny.is_empty()).then_some(deny)),
            allow: allow.map(|allow| (!allow.is_all()).then_some(allow)),
            rate,
            realm: realm.transpose()?,
            body,
        };
        Ok(guard
            .rules()
            .iter()
            .any(|(_, is_on)| is_on.is_some())
            .then_some(guard))
    }

    /// Each rule's name, and whether it is on, if it is set.
    fn rules(&self) -> [(&'static str, Option<bool>); 5] {
        [
            ("deny", self.deny.as_ref().map(Option::is_some)),
            ("allow", self.allow.as_ref().map(Option::is_some)),
            ("basic_auth", self.realm.as_ref().map(Option::is_some)),
            ("rate_limit", self.rate.as_ref().map(Option::is_some)),
            ("max_body_bytes", self.body.as_ref().map(Option::is_some)),
        ]
    }

    /// Whether it has `rule`, or lifts it.
    pub fn sets(&self, rule: &str) -> bool {
        self.rules()
            .iter()
            .any(|(name, is_on)| *name == rule && is_on.is_some())
    }

    /// Whether it may watch some request in `scope`.
    pub fn may_overlap(&self, scope: &Scope) -> bool {
        let shares_host =
            self.scope.has_host(scope.host.as_ref()) || scope.has_host(self.scope.host.as_ref());
        shares_host && self.lenient.may_overlap(&Lenient::new(scope))
    }

    pub fn is_of_site(&self) -> bool {
        self.scope.prefix.is_empty()
    }

    /// For a connection to a TCP site.
    pub fn admit_connection(&self, client: IpAddr) -> Result<(), Event> {
        let verdict = Watching::alone(self).admit_address(Some(client), client);
        verdict.map_err(|refusal| refusal.event())
    }
}

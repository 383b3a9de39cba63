//! The access rules that match one request, and their verdicts on it.

use super::AccessRules;
use super::addresses::AddressSet;
use super::denial::Denial;
use super::htpasswd::User;
use crate::scope::RouteScope;
use manyshake_http::{Client, Length, Request, path};
use manyshake_tls::Pattern;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

/// Each set of rules, with whether the request is surely in its scope. One that it only may be in
/// applies its rules, and lifts none.
pub struct MatchedRules<'a>(Vec<(&'a AccessRules, bool)>);

impl<'a> MatchedRules<'a> {
    /// `None` if its path can be read in too many ways.
    pub fn find(sets: &'a [Arc<AccessRules>], request: &Request) -> Option<Self> {
        if let [set] = sets
            && set.is_of_site()
        {
            return Some(Self::alone(set));
        }
        let path = request.path().as_bytes();
        Some(match path::is_plain(path) {
            true => Self::of_readings(sets, request, &[path]),
            false => Self::of_readings(sets, request, &path::readings(path)?),
        })
    }

    /// Those that match any of `paths`, which are readings of the path of `request`.
    pub fn of_readings(
        sets: &'a [Arc<AccessRules>],
        request: &Request,
        paths: &[impl AsRef<[u8]>],
    ) -> Self {
        let has_hosts = sets.iter().any(|set| set.scope.host.is_some());
        let name = request.host_name();
        let host = has_hosts
            .then(|| Pattern::new(name.trim_end_matches('.')).ok())
            .flatten();
        // Such a name has no route of its own, and a backend may drop all of its dots.
        let is_plain_host = !name.ends_with("..");
        let mut found = Vec::new();
        for set in sets.iter().filter(|it| it.scope.has_host(host.as_ref())) {
            let paths = || paths.iter().map(AsRef::as_ref);
            if paths().any(|path| set.scope.has_path(path) || set.lenient.has(path)) {
                let is_sure = is_plain_host && paths().all(|path| set.scope.has_path(path));
                found.push((&**set, is_sure));
            }
        }
        Self(found)
    }

    /// Those that match all of `scope`.
    pub fn around(sets: &'a [Arc<AccessRules>], scope: &RouteScope) -> Self {
        let around = sets.iter().filter(|set| set.scope.encloses(scope));
        Self(around.map(|set| (&**set, true)).collect())
    }

    pub fn alone(set: &'a AccessRules) -> Self {
        Self(vec![(set, true)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the rules in force, each with its set.
    pub fn rules(&self) -> Vec<(&'static str, &'a AccessRules)> {
        let mut rules = Vec::new();
        for &(set, _) in &self.0 {
            for (rule, is_on) in set.rules() {
                if is_on == Some(true)
                    && (rule == "deny" || !self.gives_way(set, |other| other.sets(rule)))
                {
                    rules.push((rule, set));
                }
            }
        }
        rules
    }

    pub fn goes_by_address(&self) -> bool {
        let denies = |(set, _): &(&AccessRules, bool)| matches!(set.deny, Some(Some(_)));
        self.0.iter().any(denies)
            || self.in_force(|set| &set.allow).next().is_some()
            || self.in_force(|set| &set.rate_limit).next().is_some()
    }

    /// By `allow` and `deny`. `client` is `None` if a proxy's word on it cannot be read.
    pub fn allows(&self, client: Option<IpAddr>) -> bool {
        let mut denied = self
            .0
            .iter()
            .filter_map(|(set, _)| set.deny.as_ref()?.as_ref());
        let mut allowed = self.in_force(|set| &set.allow);
        !denied.any(|list| client.is_none_or(|client| list.has(client)))
            && allowed.all(|list| client.is_some_and(|client| list.has(client)))
    }

    /// Like [`Self::allows`], where a request may also be in the scope of any of `narrower`.
    pub fn may_allow(
        &self,
        client: IpAddr,
        narrower: impl Iterator<Item = &'a AccessRules>,
    ) -> bool {
        let lifters: Vec<_> = narrower.filter(|other| other.allow.is_some()).collect();
        let has = |list: &Option<Option<AddressSet>>| Some(list.as_ref()?.as_ref()?.has(client));
        !self.0.iter().any(|&(set, _)| {
            let is_lifted = || {
                self.gives_way(set, |other| other.allow.is_some())
                    || lifters.iter().any(|other| set.scope.encloses(&other.scope))
            };
            has(&set.deny) == Some(true) || (has(&set.allow) == Some(false) && !is_lifted())
        })
    }

    /// Also counts the request against the rate of `client`, or else of `peer`, its proxy.
    pub fn admit_address(&self, client: Option<IpAddr>, peer: IpAddr) -> Result<(), Denial<'a>> {
        if !self.allows(client) {
            return Err(Denial::Address);
        }
        self.in_force(|set| &set.rate_limit)
            .try_for_each(|limiter| limiter.take(client.unwrap_or(peer), Instant::now()))
            .map_err(Denial::Rate)
    }

    /// Returns the user, if a password was asked for.
    pub async fn admit_user(
        &self,
        request: &Request,
        address: IpAddr,
        client: &mut dyn Client,
    ) -> Result<Option<&'a User>, Denial<'a>> {
        let mut user = None;
        for auth in self.in_force(|set| &set.basic_auth) {
            user = Some(auth.admit(request, address, client).await?);
        }
        Ok(user)
    }

    /// Returns the limit, if the body has to be counted as it comes.
    pub fn admit_body(&self, request: &Request) -> Result<Option<u64>, Denial<'a>> {
        match (
            self.in_force(|set| &set.max_body_bytes).min(),
            request.length,
        ) {
            (Some(&limit), Length::Known(len)) if len > limit => Err(Denial::Body),
            (limit, Length::Unknown) => Ok(limit.copied()),
            _ => Ok(None),
        }
    }

    fn in_force<T: 'a>(
        &self,
        rule: fn(&AccessRules) -> &Option<Option<T>>,
    ) -> impl Iterator<Item = &'a T> {
        self.0.iter().filter_map(move |&(set, _)| {
            let value = rule(set).as_ref()?.as_ref()?;
            (!self.gives_way(set, |other| rule(other).is_some())).then_some(value)
        })
    }

    fn gives_way(&self, set: &AccessRules, has_rule: impl Fn(&AccessRules) -> bool) -> bool {
        self.0.iter().any(|&(other, is_sure)| {
            is_sure
                && !std::ptr::eq(other, set)
                && has_rule(other)
                && set.scope.encloses(&other.scope)
        })
    }
}

/// What follows a handler in the report of `check`.
impl fmt::Display for MatchedRules<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (rule, set)) in self.rules().into_iter().enumerate() {
            write!(f, "{} {rule}", if position == 0 { "; with" } else { "," })?;
            if !set.is_of_site() {
                write!(f, " of {}", set.scope)?;
            }
        }
        Ok(())
    }
}

//! The access rules that match one request, and their verdicts on it.

use super::addresses::AddressSet;
use super::denial::Denial;
use super::htpasswd::User;
use super::{AccessIndex, AccessRules, ForwardAuth};
use crate::scope::RouteScope;
use manyshake_http::{Client, Length, Request, path};
use std::cell::LazyCell;
use std::fmt;
use std::net::IpAddr;
use std::time::Instant;

/// Each set of rules, with whether the request is surely in its scope. One that it only may be in
/// applies its rules, and lifts none.
pub struct MatchedRules<'a>(Vec<(&'a AccessRules, bool)>);

impl<'a> MatchedRules<'a> {
    /// `None` if its path can be read in too many ways.
    pub fn find(index: &'a AccessIndex, request: &Request) -> Option<Self> {
        if let [set] = &index.sets[..]
            && set.is_of_site()
        {
            return Some(Self::alone(set));
        }
        let path = request.path().as_bytes();
        Some(match path::is_plain(path) {
            true => Self::of_readings(index, request, &[path]),
            false => Self::of_readings(index, request, &path::readings(path)?),
        })
    }

    /// Those that match any of `paths`, which are readings of the path of `request`.
    pub fn of_readings(
        index: &'a AccessIndex,
        request: &Request,
        paths: &[impl AsRef<[u8]>],
    ) -> Self {
        let name = request.host_name();
        let host = index.trie.host(name.trim_end_matches('.'));
        // Such a name has no route of its own, and a backend may drop all of its dots.
        let is_plain_host = !name.ends_with("..");
        let is_sure = |set: &AccessRules| {
            is_plain_host && paths.iter().all(|path| set.scope.has_path(path.as_ref()))
        };
        let sets = index.matching(host.as_ref(), paths);
        Self(sets.map(|set| (set, is_sure(set))).collect())
    }

    /// Those that match all of `scope`.
    pub fn around(index: &'a AccessIndex, scope: &RouteScope) -> Self {
        let paths = [&scope.prefix];
        let sets = index.matching(scope.host.as_ref(), &paths);
        let around = sets.filter(|set| set.scope.encloses(scope));
        Self(around.map(|set| (set, true)).collect())
    }

    pub fn sets(&self) -> impl Iterator<Item = &'a AccessRules> {
        self.0.iter().map(|&(set, _)| set)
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
            || self.auth_services().next().is_some()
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
        let lifters = LazyCell::new(|| Vec::from_iter(narrower.filter(|it| it.allow.is_some())));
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

    pub fn auth_services(&self) -> impl Iterator<Item = &'a ForwardAuth> {
        self.in_force(|set| &set.forward_auth).map(Box::as_ref)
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

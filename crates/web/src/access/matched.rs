//! The access rules that match one request, and their verdicts on it.

use super::addresses::AddressSet;
use super::denial::Denial;
use super::htpasswd::User;
use super::{AccessIndex, AccessRules, ForwardAuth};
use crate::scope::{Reading, RouteScope};
use manyshake_http::{Client, Length, Request, path};
use manyshake_tls::Pattern;
use std::cell::LazyCell;
use std::fmt;
use std::iter::successors;
use std::net::IpAddr;
use std::ptr;
use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Access,
    /// It says how much, and not who.
    Limit,
    /// Its verdict is another server's.
    Service,
}

impl Kind {
    fn of(rule: &str) -> Self {
        match rule {
            "rate_limit" | "max_body_bytes" => Self::Limit,
            "forward_auth" => Self::Service,
            _ => Self::Access,
        }
    }
}

#[derive(Default)]
pub struct MatchedRules<'a> {
    /// Each with whether the request is surely in its scope. One that it only may be in applies its
    /// rules, and lifts none.
    sets: Vec<(&'a AccessRules, bool)>,
    earlier: Option<Box<Earlier<'a>>>,
}

/// Picks one rule out of a set.
type Rule<T> = fn(&AccessRules) -> &Option<Option<T>>;

/// What a request met under its earlier paths, such as the one before its rewrite.
struct Earlier<'a> {
    passed: MatchedRules<'a>,
    /// Those whose `when.not.path` names the first path.
    exempt: Vec<&'a AccessRules>,
    repeat: Repeat,
}

/// Which of the rules that a request has met under one path it meets again under the next. A limit
/// that was lifted always stays off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repeat {
    None,
    /// Those that were lifted there.
    Lifted,
    /// Also `forward_auth`, since its service has rules of its own by path.
    LiftedAndServices,
}

impl<'a> MatchedRules<'a> {
    /// Those of `path`, which is that of `request` or one that it leads to. `None` if it can be read
    /// in too many ways.
    pub fn find(index: &'a AccessIndex, request: &Request, path: &str) -> Option<Self> {
        if let [set] = &index.sets[..]
            && set.is_of_site()
        {
            return Some(Self::alone(set));
        }
        let path = path.as_bytes();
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
        let host = index.trie.host(request.host_name().trim_end_matches('.'));
        Self::at_host(index, request, host.as_ref(), paths)
    }

    /// Likewise, as if `request` were for `host`.
    pub fn at_host(
        index: &'a AccessIndex,
        request: &Request,
        host: Option<&Pattern>,
        paths: &[impl AsRef<[u8]>],
    ) -> Self {
        // Such a name has no route of its own, and a backend may drop all of its dots.
        let is_plain_host = !request.host_name().ends_with("..");
        let is_sure = |set: &AccessRules| {
            is_plain_host
                && set.scope.when.is_none()
                && paths.iter().all(|path| set.scope.has_path(path.as_ref()))
        };
        let sets = index.matching(host, paths, Some(request));
        Self::of(sets.map(|set| (set, is_sure(set))).collect())
    }

    /// Those that match all of `scope`.
    pub fn around(index: &'a AccessIndex, scope: &RouteScope) -> Self {
        let paths = [&scope.prefix];
        let sets = index.matching(scope.host.as_ref(), &paths, None);
        let around = sets.filter(|set| set.scope.encloses(scope));
        let own = index.conditional_of(scope).map(|set| (set, false));
        Self::of(around.map(|set| (set, true)).chain(own).collect())
    }

    /// Less the rules that the request has `passed` already, or that its `first` path was free of.
    pub fn after(self, passed: Self, first: Reading<'_>, repeat: Repeat) -> Self {
        let is_exempt = |set: &&AccessRules| {
            (set.scope.when.iter()).any(|when| when.exempt(first)) && set.scope.has_path(first.path)
        };
        let earlier = Earlier {
            passed,
            exempt: self.sets().filter(is_exempt).collect(),
            repeat,
        };
        Self {
            earlier: Some(earlier.into()),
            ..self
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(&AccessRules) -> bool) {
        self.sets.retain(|(set, _)| is_kept(set));
    }

    fn of(sets: Vec<(&'a AccessRules, bool)>) -> Self {
        Self {
            sets,
            earlier: None,
        }
    }

    pub fn sets(&self) -> impl Iterator<Item = &'a AccessRules> {
        self.sets.iter().map(|&(set, _)| set)
    }

    pub fn alone(set: &'a AccessRules) -> Self {
        Self::of(vec![(set, true)])
    }

    pub fn is_empty(&self) -> bool {
        self.sets.is_empty()
    }

    /// The names of the rules in force, each with its set.
    pub fn rules(&self) -> Vec<(&'static str, &'a AccessRules)> {
        let mut rules = Vec::new();
        for &(set, _) in &self.sets {
            for (rule, is_on) in set.rules() {
                let lifts = |other: &AccessRules| rule != "deny" && other.sets(rule);
                if is_on == Some(true) && self.applies(set, &lifts, Kind::of(rule)) {
                    rules.push((rule, set));
                }
            }
        }
        rules
    }

    /// Whether only a backend may send a request here.
    pub fn is_internal(&self) -> bool {
        self.in_force(|set| &set.internal).next().is_some()
    }

    pub fn goes_by_address(&self) -> bool {
        let denies = |(set, _): &(&AccessRules, bool)| matches!(set.deny, Some(Some(_)));
        self.sets.iter().any(denies)
            || self.in_force(|set| &set.allow).next().is_some()
            || self.limits(|set| &set.rate_limit).next().is_some()
            || self.auth_services().next().is_some()
    }

    /// By `allow` and `deny`. `client` is `None` if a proxy's word on it cannot be read.
    pub fn allows(&self, client: Option<IpAddr>) -> bool {
        let mut denied = self.sets().filter_map(|set| {
            let list = set.deny.as_ref()?.as_ref()?;
            self.applies(set, &|_| false, Kind::Access).then_some(list)
        });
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
        !self.sets.iter().any(|&(set, _)| {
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
        self.limits(|set| &set.rate_limit)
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
        match (self.body_limit(), request.length) {
            (Some(limit), Length::Known(len)) if len > limit => Err(Denial::Body),
            (limit, Length::Unknown) => Ok(limit),
            _ => Ok(None),
        }
    }

    pub fn body_limit(&self) -> Option<u64> {
        self.limits(|set| &set.max_body_bytes).min().copied()
    }

    pub fn auth_services(&self) -> impl Iterator<Item = &'a ForwardAuth> {
        self.values(|set| &set.forward_auth, Kind::Service)
            .map(Box::as_ref)
    }

    fn in_force<T: 'a>(&self, rule: Rule<T>) -> impl Iterator<Item = &'a T> {
        self.values(rule, Kind::Access)
    }

    fn limits<T: 'a>(&self, rule: Rule<T>) -> impl Iterator<Item = &'a T> {
        self.values(rule, Kind::Limit)
    }

    fn values<T: 'a>(&self, rule: Rule<T>, kind: Kind) -> impl Iterator<Item = &'a T> {
        self.sets.iter().filter_map(move |&(set, _)| {
            let value = rule(set).as_ref()?.as_ref()?;
            (self.applies(set, &|other| rule(other).is_some(), kind)).then_some(value)
        })
    }

    /// Whether the request has yet to pass a rule of `set`. A set that `lifts` has or lifts it too.
    fn applies(
        &self,
        set: &AccessRules,
        lifts: &impl Fn(&AccessRules) -> bool,
        kind: Kind,
    ) -> bool {
        if self.gives_way(set, lifts) {
            return false;
        }
        let Some(earlier) = &self.earlier else {
            return true;
        };
        if kind == Kind::Service && earlier.repeat == Repeat::LiftedAndServices {
            return true;
        }
        let stays_lifted = kind == Kind::Limit || earlier.repeat == Repeat::None;
        let passes = successors(Some(&earlier.passed), |it| {
            Some(&it.earlier.as_ref()?.passed)
        });
        let mut met = passes.filter(|pass| pass.sets().any(|it| ptr::eq(it, set)));
        let is_exempt = earlier.exempt.iter().any(|&it| ptr::eq(it, set));
        match stays_lifted {
            true => !is_exempt && met.next().is_none(),
            false => met.all(|pass| pass.gives_way(set, lifts)),
        }
    }

    fn gives_way(&self, set: &AccessRules, has_rule: impl Fn(&AccessRules) -> bool) -> bool {
        self.sets.iter().any(|&(other, is_sure)| {
            is_sure && !ptr::eq(other, set) && has_rule(other) && set.scope.encloses(&other.scope)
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

//! The guards of one request, and their verdicts on it.

use super::Guard;
use super::addresses::Addresses;
use super::htpasswd::User;
use super::refusal::Refusal;
use crate::web::scope::Scope;
use manyshake_http::{Client, Length, Request, path};
use manyshake_tls::Pattern;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

/// The guards that watch one request, each with whether the request is surely in its scope. One
/// that it may be in applies its rules, and lifts none.
pub struct Watching<'a>(Vec<(&'a Guard, bool)>);

impl<'a> Watching<'a> {
    /// `None` if its path can be read in too many ways.
    pub fn find(guards: &'a [Arc<Guard>], request: &Request) -> Option<Self> {
        if let [guard] = guards
            && guard.is_of_site()
        {
            return Some(Self::alone(guard));
        }
        let path = request.path().as_bytes();
        Some(match path::is_plain(path) {
            true => Self::of_readings(guards, request, &[path]),
            false => Self::of_readings(guards, request, &path::readings(path)?),
        })
    }

    /// Those that watch any of `paths`, which are readings of the path of `request`.
    pub fn of_readings(
        guards: &'a [Arc<Guard>],
        request: &Request,
        paths: &[impl AsRef<[u8]>],
    ) -> Self {
        let has_hosts = guards.iter().any(|guard| guard.scope.host.is_some());
        let name = request.host_name();
        let host = has_hosts
            .then(|| Pattern::new(name.trim_end_matches('.')).ok())
            .flatten();
        // Such a name has no route of its own, and a backend may drop all of its dots.
        let is_plain_host = !name.ends_with("..");
        let mut found = Vec::new();
        for guard in guards.iter().filter(|it| it.scope.has_host(host.as_ref())) {
            let paths = || paths.iter().map(AsRef::as_ref);
            if paths().any(|path| guard.scope.has_path(path) || guard.lenient.has(path)) {
                let is_sure = is_plain_host && paths().all(|path| guard.scope.has_path(path));
                found.push((&**guard, is_sure));
            }
        }
        Self(found)
    }

    /// Those that watch all of `scope`.
    pub fn around(guards: &'a [Arc<Guard>], scope: &Scope) -> Self {
        let around = guards.iter().filter(|guard| guard.scope.encloses(scope));
        Self(around.map(|guard| (&**guard, true)).collect())
    }

    pub fn alone(guard: &'a Guard) -> Self {
        Self(vec![(guard, true)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the rules in force, each with its guard.
    pub fn rules(&self) -> Vec<(&'static str, &'a Guard)> {
        let mut rules = Vec::new();
        for &(guard, _) in &self.0 {
            for (rule, is_on) in guard.rules() {
                if is_on == Some(true)
                    && (rule == "deny" || !self.gives_way(guard, |other| other.sets(rule)))
                {
                    rules.push((rule, guard));
                }
            }
        }
        rules
    }

    pub fn goes_by_address(&self) -> bool {
        let denies = |(guard, _): &(&Guard, bool)| matches!(guard.deny, Some(Some(_)));
        self.0.iter().any(denies)
            || self.in_force(|guard| &guard.allow).next().is_some()
            || self.in_force(|guard| &guard.rate).next().is_some()
    }

    /// By `allow` and `deny`. `client` is `None` if a proxy's word on it cannot be read.
    pub fn allows(&self, client: Option<IpAddr>) -> bool {
        let mut denied = self
            .0
            .iter()
            .filter_map(|(guard, _)| guard.deny.as_ref()?.as_ref());
        let mut allowed = self.in_force(|guard| &guard.allow);
        !denied.any(|list| client.is_none_or(|client| list.has(client)))
            && allowed.all(|list| client.is_some_and(|client| list.has(client)))
    }

    /// Like [`Self::allows`], where a request may also be in the scope of any of `narrower`.
    pub fn may_allow(&self, client: IpAddr, narrower: impl Iterator<Item = &'a Guard>) -> bool {
        let lifters: Vec<_> = narrower.filter(|other| other.allow.is_some()).collect();
        let has = |list: &Option<Option<Addresses>>| Some(list.as_ref()?.as_ref()?.has(client));
        !self.0.iter().any(|&(guard, _)| {
            let is_lifted = || {
                self.gives_way(guard, |other| other.allow.is_some())
                    || lifters
                        .iter()
                        .any(|other| guard.scope.encloses(&other.scope))
            };
            has(&guard.deny) == Some(true) || (has(&guard.allow) == Some(false) && !is_lifted())
        })
    }

    /// Also counts the request against the rate of `client`, or else of `peer`, its proxy.
    pub fn admit_address(&self, client: Option<IpAddr>, peer: IpAddr) -> Result<(), Refusal<'a>> {
        if !self.allows(client) {
            return Err(Refusal::Address);
        }
        self.in_force(|guard| &guard.rate)
            .try_for_each(|limiter| limiter.take(client.unwrap_or(peer), Instant::now()))
            .map_err(Refusal::Rate)
    }

    /// Returns the user, if a password was asked for.
    pub async fn admit_user(
        &self,
        request: &Request,
        address: IpAddr,
        client: &mut dyn Client,
    ) -> Result<Option<&'a User>, Refusal<'a>> {
        let mut user = None;
        for realm in self.in_force(|guard| &guard.realm) {
            user = Some(realm.admit(request, address, client).await?);
        }
        Ok(user)
    }

    /// Returns the limit, if the body has to be counted as it comes.
    pub fn admit_body(&self, request: &Request) -> Result<Option<u64>, Refusal<'a>> {
        match (self.in_force(|guard| &guard.body).min(), request.length) {
            (Some(&limit), Length::Known(len)) if len > limit => Err(Refusal::Body),
            (limit, Length::Unknown) => Ok(limit.copied()),
            _ => Ok(None),
        }
    }

    fn in_force<T: 'a>(
        &self,
        rule: fn(&Guard) -> &Option<Option<T>>,
    ) -> impl Iterator<Item = &'a T> {
        self.0.iter().filter_map(move |&(guard, _)| {
            let value = rule(guard).as_ref()?.as_ref()?;
            (!self.gives_way(guard, |other| rule(other).is_some())).then_some(value)
        })
    }

    fn gives_way(&self, guard: &Guard, has_rule: impl Fn(&Guard) -> bool) -> bool {
        self.0.iter().any(|&(other, is_sure)| {
            is_sure
                && !std::ptr::eq(other, guard)
                && has_rule(other)
                && guard.scope.encloses(&other.scope)
        })
    }
}

/// What follows a destination in the report of `check`.
impl fmt::Display for Watching<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (rule, guard)) in self.rules().into_iter().enumerate() {
            write!(f, "{} {rule}", if position == 0 { "; with" } else { "," })?;
            if !guard.is_of_site() {
                write!(f, " of {}", guard.scope)?;
            }
        }
        Ok(())
    }
}

//! The access rules of one site or route.

use super::{AddressSet, BasicAuth, ForwardAuth, MatchedRules, RateLimiter};
use crate::scope::{LenientPrefix, RouteScope};
use anyhow::{Result, bail};
use manyshake_http::Cause;
use manyshake_metrics::Event;
use std::net::IpAddr;

/// `None` is a rule that is inherited, and `Some(None)` one that is lifted.
#[allow(missing_docs, reason = "named as in the manual")]
pub struct AccessRules {
    pub(crate) scope: RouteScope,
    pub(crate) lenient: LenientPrefix,
    /// For a `when`: the files that a folder stands for.
    pub(super) index: Vec<String>,
    pub internal: Option<Option<()>>,
    pub(super) deny: Option<Option<AddressSet>>,
    pub(super) allow: Option<Option<AddressSet>>,
    pub rate_limit: Option<Option<RateLimiter>>,
    pub basic_auth: Option<Option<BasicAuth>>,
    pub max_body_bytes: Option<Option<u64>>,
    pub forward_auth: Option<Option<Box<ForwardAuth>>>,
}

impl AccessRules {
    /// With only the rules by address. `index` is that of the files in `scope`.
    pub fn new(
        scope: &RouteScope,
        index: &[String],
        allow: Option<AddressSet>,
        deny: Option<AddressSet>,
    ) -> Result<Self> {
        if allow.is_some() && deny.as_ref().is_some_and(AddressSet::is_all) {
            bail!(
                "`deny` wins over `allow`, so nobody would get in; `allow` alone keeps the rest out"
            );
        }
        Ok(Self {
            scope: scope.clone(),
            lenient: LenientPrefix::new(scope).with_index(index),
            index: scope.when.as_ref().map_or_else(Vec::new, |_| index.into()),
            internal: None,
            deny: deny.map(|deny| (!deny.is_empty()).then_some(deny)),
            allow: allow.map(|allow| (!allow.is_all()).then_some(allow)),
            rate_limit: None,
            basic_auth: None,
            max_body_bytes: None,
            forward_auth: None,
        })
    }

    /// Whether it neither has nor lifts any rule.
    pub fn is_empty(&self) -> bool {
        self.rules().iter().all(|(_, is_on)| is_on.is_none())
    }

    /// Each rule's name, and whether it is on, if it is set.
    pub(super) fn rules(&self) -> [(&'static str, Option<bool>); 7] {
        [
            ("internal", self.internal.as_ref().map(Option::is_some)),
            ("deny", self.deny.as_ref().map(Option::is_some)),
            ("allow", self.allow.as_ref().map(Option::is_some)),
            ("basic_auth", self.basic_auth.as_ref().map(Option::is_some)),
            ("rate_limit", self.rate_limit.as_ref().map(Option::is_some)),
            (
                "max_body_bytes",
                self.max_body_bytes.as_ref().map(Option::is_some),
            ),
            (
                "forward_auth",
                self.forward_auth.as_ref().map(Option::is_some),
            ),
        ]
    }

    /// Whether it has `rule`, or lifts it.
    pub(crate) fn sets(&self, rule: &str) -> bool {
        self.rules()
            .iter()
            .any(|(name, is_on)| *name == rule && is_on.is_some())
    }

    /// Whether it has `rule`.
    pub(crate) fn has(&self, rule: &str) -> bool {
        self.rules().contains(&(rule, Some(true)))
    }

    /// Fails if it belongs to a `when` route, and is written as if to lift one of the rules `around`.
    pub(crate) fn check_adds_only(&self, around: &MatchedRules<'_>) -> Result<()> {
        let mut rules = self.rules().into_iter();
        let lifted = rules.find(|&(name, is_on)| is_on == Some(false) && name != "deny");
        let own_limit = self.max_body_bytes.flatten();
        let raised = (around
            .body_limit()
            .is_some_and(|limit| own_limit > Some(limit)))
        .then_some("max_body_bytes");
        let rule = lifted.map(|(name, _)| name).or(raised);
        match rule.filter(|_| self.scope.when.is_some()) {
            Some(rule) => bail!(
                "`{rule}` would loosen a rule, but a route with `when` can only add to them; loosen it \
                 on a route that has just a `path`, or move the rule to a route with `when.not`"
            ),
            None => Ok(()),
        }
    }

    /// Whether it may apply to some request in `scope`.
    pub(crate) fn may_overlap(&self, scope: &RouteScope) -> bool {
        let shares_host =
            self.scope.has_host(scope.host.as_ref()) || scope.has_host(self.scope.host.as_ref());
        shares_host && self.lenient.may_overlap(&LenientPrefix::new(scope))
    }

    pub(crate) fn is_of_site(&self) -> bool {
        self.scope.prefix.is_empty()
    }

    /// For a connection to a TCP site.
    pub fn admit_connection(&self, client: IpAddr) -> Result<(), (Event, Cause)> {
        let verdict = MatchedRules::alone(self).admit_address(Some(client), client);
        verdict.map_err(|denial| (denial.event(), denial.cause()))
    }

    /// Whether `allow` and `deny` let in `client`, which is not counted against its rate.
    pub fn allows(&self, client: IpAddr) -> bool {
        MatchedRules::alone(self).allows(Some(client))
    }

    /// What follows a TCP site's backends in the report of `check`.
    pub fn describe(&self) -> String {
        MatchedRules::alone(self).to_string()
    }
}

//! Turns nginx's `allow` and `deny`, of which the first match wins, into sets.

use crate::document::{Settings, Value};
use crate::notes::Problem;
use crate::scope::Scope;
use ipnet::IpNet;
use std::net::IpAddr;

/// As in our own rules, `deny` wins.
#[derive(Clone, Default, PartialEq)]
pub struct AddressRules {
    /// `None` is everybody.
    pub allow: Option<Vec<IpNet>>,
    pub deny: Vec<IpNet>,
}

impl AddressRules {
    pub fn new(scope: &Scope<'_>) -> Result<Self, Problem> {
        // By whether they allow. Each has only what no earlier line has decided otherwise.
        let mut decided = [Vec::new(), Vec::new()];
        let mut allows_the_rest = true;
        for directive in scope.list(&["allow", "deny"]) {
            let allows = directive.name == "allow";
            match directive.arg(0) {
                "unix:" => continue,
                "all" => {
                    allows_the_rest = allows;
                    break;
                }
                _ => {}
            }
            let mut parts = vec![network(directive.arg(0)).ok_or_else(|| directive.invalid())?];
            for earlier in &decided[usize::from(!allows)] {
                parts = (parts.iter())
                    .flat_map(|part| subtract(*part, earlier))
                    .collect();
            }
            decided[usize::from(allows)].extend(parts);
        }
        let [mut deny, allow] = decided;
        deny.retain(|_| allows_the_rest);
        let allow = (!allows_the_rest).then_some(allow);
        Ok(Self { allow, deny })
    }

    pub fn is_closed(&self) -> bool {
        self.allow.as_ref().is_some_and(Vec::is_empty)
    }

    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    /// Lets in only those whom `other` lets in too.
    pub fn restrict(&mut self, other: Self) {
        if self.deny != other.deny {
            self.deny.extend(other.deny);
        }
        self.allow = match (self.allow.take(), other.allow) {
            (Some(one), Some(other)) if one != other => {
                let within = |some: &[IpNet], others: &[IpNet]| {
                    let is_within = |net: &&IpNet| others.iter().any(|it| it.contains(*net));
                    some.iter().filter(is_within).copied().collect::<Vec<_>>()
                };
                Some(IpNet::aggregate(
                    &[within(&one, &other), within(&other, &one)].concat(),
                ))
            }
            (one, other) => one.or(other),
        };
    }

    pub fn write(&self, settings: &mut Settings) {
        if let Some(allow) = &self.allow {
            settings.set("allow", list(allow));
        }
        if !self.deny.is_empty() {
            settings.set("deny", list(&self.deny));
        }
    }
}

pub fn network(text: &str) -> Option<IpNet> {
    let alone = || Some(text.parse::<IpAddr>().ok()?.into());
    text.parse()
        .ok()
        .or_else(alone)
        .map(|net: IpNet| net.trunc())
}

pub fn list(networks: &[IpNet]) -> Value {
    Value::list(
        networks
            .iter()
            .map(|net| match net.prefix_len() == net.max_prefix_len() {
                true => net.addr().to_string(),
                false => net.to_string(),
            }),
    )
}

fn subtract(from: IpNet, hole: &IpNet) -> Vec<IpNet> {
    if hole.contains(&from) {
        return Vec::new();
    } else if !from.contains(hole) {
        return vec![from];
    }
    let halves = from.subnets(from.prefix_len() + 1).into_iter().flatten();
    halves.flat_map(|half| subtract(half, hole)).collect()
}

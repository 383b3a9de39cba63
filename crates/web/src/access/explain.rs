//! Each rule's verdict, for a dry run.

use super::denial::Denial;
use super::{AccessRules, AddressSet, MatchedRules};
use crate::explain;
use manyshake_http::{Cause, Length, Request, Response};
use std::net::IpAddr;

/// `denial` is the verdict of all of `matched` together, which has stopped at the first refusal.
/// The request `is_barred` if it has met `internal` from outside.
pub(super) fn note(
    matched: &MatchedRules<'_>,
    request: &Request,
    client: Option<IpAddr>,
    is_barred: bool,
    denial: Option<&Denial<'_>>,
) {
    for (rule, set) in matched.rules() {
        if rule == "internal" && !is_barred {
            continue;
        }
        explain::note("rule", || {
            let verdict = verdict(rule, set, request, client, denial);
            match set.is_of_site() {
                true => format!("{rule} of the site: {verdict}"),
                false => format!("{rule} of {}: {verdict}", set.scope),
            }
        });
    }
    if is_barred {
        explain::note_refusal(Response::error(404, Cause::InternalRoute).0);
    } else if let Some(denial) = denial {
        explain::note_refusal(denial.response().0);
    }
}

impl AccessRules {
    /// A line for each rule of a TCP site.
    pub fn explain(&self, client: IpAddr) -> Vec<String> {
        let request = Request::new(Default::default(), String::new(), String::new());
        let line = |(rule, set)| {
            let verdict = verdict(rule, set, &request, Some(client), None);
            format!("{rule} of the site: {verdict}")
        };
        (MatchedRules::alone(self).rules().into_iter().map(line)).collect()
    }
}

fn verdict(
    rule: &str,
    set: &AccessRules,
    request: &Request,
    client: Option<IpAddr>,
    denial: Option<&Denial<'_>>,
) -> String {
    let by_address = |list: &Option<Option<AddressSet>>, is_allow: bool| match client {
        Some(client) if list.iter().flatten().all(|it| it.has(client) == is_allow) => {
            format!("lets {client} pass")
        }
        Some(client) => format!("refuses {client}"),
        None => "refuses a client whose address cannot be read".into(),
    };
    match (rule, denial) {
        ("internal", _) => "refuses every client".into(),
        ("deny", _) => by_address(&set.deny, false),
        ("allow", _) => by_address(&set.allow, true),
        ("rate_limit", _) => "depends on the client's other requests".into(),
        ("basic_auth", None | Some(Denial::Body)) => "accepts the password".into(),
        ("basic_auth", Some(Denial::Password(_))) => match request.fields.get("authorization") {
            Some(_) => "refuses the password".into(),
            None => "refuses a request without a password".into(),
        },
        ("basic_auth", _) => "asks for a password".into(),
        ("max_body_bytes", _) => {
            let limit = set.max_body_bytes.flatten().unwrap_or_default();
            match request.length {
                Length::Known(len) if len > limit => format!("refuses more than {limit} bytes"),
                _ => format!("allows {limit} bytes"),
            }
        }
        _ => match set.forward_auth.iter().flatten().next() {
            Some(auth) => format!(
                "up to {}{}, which is not asked here",
                auth.upstream, auth.target
            ),
            None => "applies".into(),
        },
    }
}

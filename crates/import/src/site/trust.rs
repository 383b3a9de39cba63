//! Whose word on a client's address counts. nginx says that for each location, and we for the server.

use crate::addresses::{self, network};
use crate::document::Settings;
use crate::notes::{Notes, Problem};
use crate::scope::Scope;
use crate::syntax::Directive;
use ipnet::IpNet;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Trust {
    /// Those whose `X-Forwarded-For` counts.
    proxies: BTreeSet<IpNet>,
    /// Those that send a PROXY header.
    senders: BTreeSet<IpNet>,
}

impl Trust {
    pub fn add(&mut self, scope: &Scope<'_>, notes: &Notes) {
        let header = scope.value("real_ip_header").unwrap_or("X-Real-IP");
        if header == "proxy_protocol" {
            return;
        }
        self.proxies.extend(trusted(scope));
        if let Some(line) = scope
            .get("set_real_ip_from")
            .filter(|_| !is_forwarded_for(scope))
        {
            let text = format!("a trusted proxy's X-Forwarded-For is read, not its {header}");
            notes.differs(scope.get("real_ip_header").unwrap_or(line).problem(text));
        }
    }

    /// For a server, which may expect a PROXY header.
    pub fn add_senders(&mut self, scope: &Scope<'_>, notes: &Notes) -> Result<(), Problem> {
        let Some(listen) = scope
            .own()
            .all("listen")
            .find(|it| it.has("proxy_protocol"))
        else {
            return Ok(());
        };
        let senders = trusted(scope);
        if senders.is_empty() {
            return Err(listen.problem(
                "`proxy_protocol` needs `set_real_ip_from`, to say who sends the header",
            ));
        }
        self.senders.extend(senders);
        let text = "only those in `accept_proxy_from` send a PROXY header, and on every port";
        notes.differs(listen.problem(text));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.proxies.is_empty()
    }

    pub fn has_senders(&self) -> bool {
        !self.senders.is_empty()
    }

    /// Fails if the rule `at` could see another address here than in nginx.
    pub fn check(&self, scope: &Scope<'_>, at: &Directive) -> Result<(), Problem> {
        let (none, own) = (BTreeSet::new(), trusted(scope));
        let expected = match scope.value("real_ip_header") {
            Some("proxy_protocol") => (&none, &own),
            _ => (&own, &none),
        };
        if expected != (&self.proxies, &self.senders) {
            let text = "would see another address: the same proxies are trusted everywhere";
            return Err(at.problem(format!("`{}` {text}", at.name)));
        } else if !self.proxies.is_empty() && !is_forwarded_for(scope) {
            let text = "would go by X-Forwarded-For; if your proxy writes that, make it the `real_ip_header`";
            return Err(at.problem(format!("`{}` {text}", at.name)));
        }
        Ok(())
    }

    pub fn write(&self, settings: &mut Settings) {
        for (key, set) in [
            ("trusted_proxies", &self.proxies),
            ("accept_proxy_from", &self.senders),
        ] {
            if !set.is_empty() {
                settings.set(key, addresses::list(&Vec::from_iter(set.iter().copied())));
            }
        }
    }
}

fn trusted(scope: &Scope<'_>) -> BTreeSet<IpNet> {
    (scope.list(&["set_real_ip_from"]).iter())
        .filter_map(|it| network(it.arg(0)))
        .collect()
}

fn is_forwarded_for(scope: &Scope<'_>) -> bool {
    scope
        .value("real_ip_header")
        .is_some_and(|it| it.eq_ignore_ascii_case("x-forwarded-for"))
}

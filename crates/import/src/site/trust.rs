//! Whose word on a client's address counts. nginx says that for each location, and we for the server.

use crate::addresses::{self, network};
use crate::document::Settings;
use crate::notes::{Notes, Problem};
use crate::scope::Scope;
use crate::syntax::Directive;
use ipnet::IpNet;
use std::collections::BTreeSet;

const OTHER_HEADER: &str =
    "would go by X-Forwarded-For; if your proxy writes that, make it the `real_ip_header`";
const RECURSIVE: &str = "would believe a client that is itself in a range of `set_real_ip_from`; if none is, turn `real_ip_recursive` on";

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
        let fail = |text: &str| Err(at.problem(format!("`{}` {text}", at.name)));
        let lines = scope.list(&["set_real_ip_from"]);
        let is_name = |it: &&Directive| it.arg(0) != "unix:" && network(it.arg(0)).is_none();
        let servers = scope.0.iter().filter(|it| it.name == "server");
        let mut listens = servers.flat_map(|it| it.all("listen"));
        let is_range = |net: &IpNet| net.prefix_len() < net.max_prefix_len();
        if lines.iter().any(is_name) {
            return fail(
                "would see the proxy's address: `set_real_ip_from` needs addresses, not names",
            );
        } else if self.has_senders()
            && listens.any(|it| !it.has("proxy_protocol") && !it.has("quic"))
        {
            return fail(
                "would go by a PROXY header on every port, not just those with `proxy_protocol`",
            );
        } else if self.proxies.iter().any(is_range)
            && is_forwarded_for(scope)
            && !scope.is_on("real_ip_recursive")
        {
            return fail(RECURSIVE);
        }
        let expected = match scope.value("real_ip_header") {
            Some("proxy_protocol") => (&none, &own),
            _ => (&own, &none),
        };
        if expected != (&self.proxies, &self.senders) {
            return fail("would see another address: the same proxies are trusted everywhere");
        } else if !self.proxies.is_empty() && !is_forwarded_for(scope) {
            return fail(OTHER_HEADER);
        }
        Ok(())
    }

    /// Fails if any client could choose the address that `at` gives a backend, and could not in nginx.
    pub fn check_passed_on(&self, scope: &Scope<'_>, at: &Directive) -> Result<(), Problem> {
        let header = scope.value("real_ip_header").unwrap_or("X-Real-IP");
        let text = match header.to_ascii_lowercase().as_str() {
            _ if trusted(scope).is_empty() => return Ok(()),
            // Cloudflare adds the same address to X-Forwarded-For.
            "proxy_protocol" | "cf-connecting-ip" => return Ok(()),
            "x-forwarded-for" => {
                if scope.is_on("real_ip_recursive")
                    || self.proxies.iter().all(|it| it.prefix_len() > 0)
                {
                    return Ok(());
                }
                RECURSIVE
            }
            _ => OTHER_HEADER,
        };
        Err(at.problem(format!("`{}` {text}", at.name)))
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

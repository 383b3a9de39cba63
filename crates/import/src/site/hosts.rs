//! Keeps a port's default site from the hosts that nginx gave to other servers, and we cannot.

use crate::condition::Condition;
use crate::document::{Section, Settings};
use crate::pattern::{Patterns, escape};
use crate::pcre;
use crate::syntax::Directive;

/// Expressions for the `Host` of those requests for `server` that its `names` miss. `None` is no `Host`.
pub fn missed_hosts(server: &Directive, patterns: &Patterns) -> Vec<Option<String>> {
    let names: Vec<_> = server.all("server_name").flat_map(|it| &it.args).collect();
    if names.is_empty() {
        return vec![None];
    }
    let missed = names.into_iter().filter_map(|name| {
        let source = if name.is_empty() {
            return Some(None);
        } else if let Some(pcre) = name.strip_prefix('~') {
            let conditions = Condition::of_pcre(patterns, pcre, false);
            conditions.map_or(".".into(), |all| all[0].pattern.source.clone())
        } else if name.starts_with(['*', '.']) || name.ends_with('*') {
            expression(name)
        } else {
            return None;
        };
        Some(Some(pcre::for_host_header(&source)))
    });
    missed.collect()
}

/// A route for the default site, whose `own` names stay open.
pub fn refusal(host: Option<&str>, own: &[String], server: impl std::fmt::Display) -> Section {
    let mut settings = Settings::one("deny", "all");
    match host {
        Some(host) => settings.set("when.header.host", host),
        None => settings.set("when.header.host", false),
    }
    // Of two wildcards, nginx takes the longer.
    let loses = |name: &str| {
        (name.strip_prefix('*').zip(host)).is_some_and(|(end, host)| {
            host.starts_with("(?i)^[^:]+") && host.contains(&escape(end))
        })
    };
    let own: Vec<_> = own
        .iter()
        .filter(|it| !loses(it))
        .map(|it| expression(it))
        .collect();
    if host.is_some() && !own.is_empty() {
        settings.set(
            "when.not.header.host",
            pcre::for_host_header(&own.join("|")),
        );
    }
    Section {
        comments: vec![format!(
            "nginx gave these requests to another server ({server})"
        )],
        settings,
        routes: Vec::new(),
    }
}

/// For a name as nginx reads it, in which a star stands for any number of labels.
fn expression(name: &str) -> String {
    let star = if name.starts_with('.') { "*" } else { "" };
    format!(
        "^{}$",
        escape(&format!("{star}{name}")).replace(r"\*", ".+")
    )
}

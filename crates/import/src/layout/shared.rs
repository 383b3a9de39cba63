//! Moves to the site what its routes have in common, so that it is written once.

use super::{RULES, Route};
use crate::directives::lists;
use crate::document::{Section, Settings, Value};
use crate::route::{DEFAULT_INDEX, Kind, Outcome};
use crate::text::Part;
use crate::tree::Entry;
use std::collections::BTreeSet;

/// A route that has a handler of its own inherits none of these.
const HANDLER: &str = "to balance backend_ca backend_cert backend_http2 backend_key backend_name \
    root try_files fallback rewrite redirect reply";

/// Takes out the rules that every open entry has.
pub fn take_rules(entries: &mut [Entry]) -> Settings {
    let mut common = Settings::default();
    let outcomes = entries.iter_mut().map(|entry| &mut entry.outcome);
    let mut open: Vec<_> = outcomes.filter(|it| it.kind != Kind::Closed).collect();
    for rule in RULES.into_iter().filter(|&it| it != "internal") {
        let value = open.first().and_then(|it| it.settings.get(rule)).cloned();
        if let Some(value) = value.filter(|value| {
            !has_groups(value) && open.iter().all(|it| it.settings.get(rule) == Some(value))
        }) {
            open.iter_mut()
                .for_each(|it| drop(it.settings.remove(rule)));
            common.set(rule, value);
        }
    }
    common
}

/// `sections` are those of `routes`. The last goes too, if the site can stand for it.
pub fn move_to_site(routes: &[Route], sections: &mut Vec<Section>, site: &mut Settings) {
    let keys = sections.iter().flat_map(|it| it.settings.0.keys());
    let is_own = |name: &str| {
        lists(HANDLER, name) || RULES.contains(&name) || lists("path when strip_prefix", name)
    };
    let keys: BTreeSet<_> = keys.filter(|key| !is_own(&key[0])).cloned().collect();
    for key in keys {
        let affected = routes
            .iter()
            .zip(&*sections)
            .filter(|(route, _)| affects(&key[0], &route.entry.outcome));
        let values: Option<Vec<_>> = affected
            .map(|(_, section)| section.settings.0.get(&key))
            .collect();
        let Some((last, others)) = values.as_ref().and_then(|it| it.split_last()) else {
            continue;
        };
        // A route's lines are added to the site's, and do not replace them.
        let adds_up = key.iter().any(|it| it == "add" || it == "remove");
        if has_groups(last) || (adds_up && others.iter().any(|it| it != last)) {
            continue;
        }
        let value = (*last).clone();
        for section in sections
            .iter_mut()
            .filter(|it| it.settings.0.get(&key) == Some(&value))
        {
            section.settings.0.remove(&key);
        }
        site.0.insert(key, value);
    }
    if site.get("index") == Some(&Value::list([DEFAULT_INDEX])) {
        site.remove("index");
    }
    let fits = |key: &Vec<String>| {
        lists(HANDLER, &key[0])
            || key[0] == "path"
            || (RULES.contains(&&*key[0]) && key[0] != "internal")
    };
    let is_whole = |it: &Settings| it.get("path") == Some(&"/".into()) && it.0.keys().all(fits);
    // A rule of the site's own would be lost.
    if let Some(mut last) = sections.pop_if(|it| {
        is_whole(&it.settings) && it.settings.0.keys().all(|key| !site.0.contains_key(key))
    }) {
        last.settings.remove("path");
        site.extend(last.settings);
    }
}

/// Whether the setting `name` of a site would change what this route does.
fn affects(name: &str, outcome: &Outcome) -> bool {
    match name {
        _ if outcome.kind == Kind::Closed => false,
        "request_headers" | "response_cookies" | "buffer" | "timeouts" => outcome.has_backend(),
        "fastcgi" => outcome.kind == Kind::FastCgi,
        "index" | "listing" => outcome.settings.get("index").is_some(),
        "compress" => outcome.has_backend() || outcome.settings.get("root").is_some(),
        "error_pages" => outcome.kind != Kind::Redirect,
        _ => true,
    }
}

fn has_groups(value: &Value) -> bool {
    let mut settings = Settings::one("", value.clone());
    let mut parts = settings
        .templates()
        .into_iter()
        .flat_map(|text| text.parts());
    parts.any(|part| matches!(part, Part::Group(..) | Part::NamedGroup(_)))
}

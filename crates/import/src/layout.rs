//! Arranges a list in which the first match wins as routes that mean the same.
//!
//! Our routes go by the longest `path`, and then by their order. So an entry gets no longer a path
//! than any earlier one that it overlaps, and says the rest with `when`. Our rules cover every
//! request that meets their route's conditions, whichever route serves it. So an entry with a rule
//! that an earlier one lacks must be lifted there, or must leave that one's requests out.

mod shared;
mod when;

use crate::condition::{Condition, Subject, Test, implies, is_possible, without_implied};
use crate::document::{Section, Settings, Value};
use crate::locations::MAX_ROUTES;
use crate::route::{Kind, Outcome, Server};
use crate::tree::Entry;

const RULES: [&str; 7] = [
    "allow",
    "basic_auth",
    "deny",
    "forward_auth",
    "internal",
    "max_body_bytes",
    "rate_limit",
];

/// An entry with this many tests is divided no further.
const MAX_TESTS: usize = 8;

struct Route {
    entry: Entry,
    conditions: Vec<Condition>,
    path: String,
    /// It has no `when`, so it can lift the rules of a shorter path, and have its own lifted.
    is_plain: bool,
    /// The earlier routes that some of its requests may take.
    overlaps: Vec<usize>,
}

/// Gives `site` its routes, and the settings that they share.
pub fn arrange(server: &Server<'_, '_>, mut entries: Vec<Entry>, site: &mut Section) {
    let common = shared::take_rules(&mut entries);
    let mut routes = Vec::new();
    for entry in entries {
        place(server, entry, &mut routes);
    }
    shorten_paths(&mut routes);
    let mut sections: Vec<_> = routes
        .iter()
        .map(|route| section(server, route, &routes))
        .collect();
    site.settings.extend(common);
    shared::move_to_site(&routes, &mut sections, &mut site.settings);
    if sections.len() < routes.len() {
        let last = routes.last().map(|route| &route.entry.outcome);
        site.comments.extend(
            last.filter(|it| !it.is_translated)
                .map(|it| it.comment.clone()),
        );
    }
    site.routes = sections;
}

/// Adds no route if earlier ones take all its requests, and several if one cannot leave those out.
fn place(server: &Server<'_, '_>, entry: Entry, earlier: &mut Vec<Route>) {
    let mut conditions = without_implied(entry.conditions());
    let overlaps =
        (0..earlier.len()).filter(|&it| is_possible(&earlier[it].conditions, &conditions));
    let overlaps: Vec<_> = overlaps.collect();
    let others = || overlaps.iter().map(|&position| &earlier[position]);
    let longest = longest_path(&conditions);
    if others().any(|other| {
        other
            .entry
            .conditions()
            .iter()
            .all(|it| implies(&conditions, it))
    }) {
        return;
    }
    let shortest = others()
        .map(|other| other.path.as_str())
        .min_by_key(|it| it.len());
    let path = match shortest.filter(|it| it.len() < longest.len()) {
        Some(shorter) if is_within(&longest, shorter) => shorter.into(),
        Some(_) => "/".into(),
        None => longest,
    };
    let outcome = &entry.outcome;
    let lacks = |other: &Route, rule| lacks_rule(&other.entry.outcome, outcome, rule);
    let conflicts: Vec<_> = others()
        .filter(|other| RULES.iter().any(|rule| lacks(other, rule)))
        .collect();
    let is_plain = conditions.iter().all(|it| when::is_path(it, &path))
        && !when::has_groups(&mut at_path(outcome, &path))
        && (conflicts.iter())
            .all(|other| other.is_plain && !lacks(other, "deny") && !lacks(other, "internal"));
    for other in conflicts.into_iter().filter(|_| !is_plain) {
        let Err(divider) = leave_out(&other.entry, &entry, earlier, &mut conditions) else {
            continue;
        };
        if let Some(divider) =
            divider.filter(|_| entry.tests.len() < MAX_TESTS && earlier.len() < MAX_ROUTES)
        {
            for condition in [divider.clone(), divider.negated()] {
                let mut half = entry.clone();
                half.tests.push((usize::MAX, Test::All([condition].into())));
                place(server, half, earlier);
            }
            return;
        }
        let text = format!(
            "the rules of {} also cover a part of {}",
            outcome.comment, other.entry.outcome.comment
        );
        server
            .context
            .notes
            .differs(server.scope.own().problem(text));
    }
    let conditions = without_implied(conditions);
    earlier.push(Route {
        entry,
        conditions,
        path,
        is_plain,
        overlaps,
    });
}

/// Whether `rule` of `later` would refuse what `earlier` lets in.
fn lacks_rule(earlier: &Outcome, later: &Outcome, rule: &str) -> bool {
    // A redirect, a refusal or a file takes no body, so a lower limit there is not worth a condition.
    let takes_body = earlier.has_backend() || matches!(earlier.kind, Kind::Reply(..400));
    match (earlier.settings.get(rule), later.settings.get(rule)) {
        (_, None) => false,
        _ if earlier.kind == Kind::Closed => false,
        (Some(Value::Bytes(own)), Some(Value::Bytes(limit))) => own > limit && takes_body,
        (None, Some(Value::Bytes(_))) => takes_body,
        (own, wanted) => own != wanted,
    }
}

/// Adds to the `conditions` of `entry` that the test fails which would have led to `other`.
///
/// A route cannot say that several conditions do not all hold. The error is then one of them.
fn leave_out(
    other: &Entry,
    entry: &Entry,
    earlier: &[Route],
    conditions: &mut Vec<Condition>,
) -> Result<(), Option<Condition>> {
    let same =
        (other.tests.iter().zip(&entry.tests)).take_while(|(one, another)| one.0 == another.0);
    let test = other
        .tests
        .get(same.count())
        .map_or(&[][..], |(_, test)| test.conditions());
    if !is_possible(conditions, test) {
        return Ok(());
    }
    let mut open = without_implied(test.into());
    open.retain(|it| !implies(conditions, it));
    // Of several that must all hold, one will do if an earlier route takes all that meet it.
    let is_taken = |it: &&Condition| {
        earlier
            .iter()
            .any(|route| route.entry.conditions() == [(*it).clone()])
    };
    let found = if let [only] = &open[..] {
        Some(only)
    } else {
        open.iter().find(is_taken)
    };
    conditions.push(found.ok_or_else(|| open.first().cloned())?.negated());
    Ok(())
}

/// The longest `path` that takes all requests which meet `conditions`.
fn longest_path(conditions: &[Condition]) -> String {
    let patterns = conditions
        .iter()
        .filter(|it| it.matches && it.subject == Subject::Path);
    let paths = patterns.filter_map(|Condition { pattern, .. }| {
        pattern
            .route_path()
            .or_else(|| Some(&pattern.prefix[..=pattern.prefix.rfind('/')?]))
    });
    // Others would be read as escapes, or be normalised.
    let is_plain = |path: &&str| {
        let is_odd = path.contains(|c: char| !c.is_alphanumeric() && !"/-_.~@+".contains(c));
        path.starts_with('/')
            && !is_odd
            && !["//", "/./", "/.."]
                .iter()
                .any(|it| format!("{path}/x").replace("//x", "/x").contains(it))
    };
    paths
        .filter(is_plain)
        .max_by_key(|path| path.len())
        .unwrap_or("/")
        .into()
}

/// Whether a route for `outer` takes all that one for `path` does.
fn is_within(path: &str, outer: &str) -> bool {
    (path.strip_prefix(outer))
        .is_some_and(|rest| outer.ends_with('/') || rest.is_empty() || rest.starts_with('/'))
}

/// A route with `when.path` needs a `path` only to come before the later ones that have one.
fn shorten_paths(routes: &mut [Route]) {
    let mut needed = vec![String::from("/"); routes.len()];
    for (position, route) in routes.iter_mut().enumerate().rev() {
        if !route
            .conditions
            .iter()
            .any(|it| when::is_path(it, &route.path))
            && is_within(&route.path, &needed[position])
        {
            route.path = std::mem::take(&mut needed[position]);
        }
        for &earlier in &route.overlaps {
            if needed[earlier].len() < route.path.len() {
                needed[earlier].clone_from(&route.path);
            }
        }
    }
}

/// The settings for a route with this `path`.
fn at_path(outcome: &Outcome, path: &str) -> Settings {
    let mut settings = outcome.settings.clone();
    for (key, value) in outcome
        .at_path
        .iter()
        .filter(|it| it.0 == path)
        .flat_map(|it| &it.1.0)
    {
        match value {
            Value::Bool(false) => settings.0.remove(key),
            _ => settings.0.insert(key.clone(), value.clone()),
        };
    }
    if path == "/" {
        settings.remove("strip_prefix");
    }
    settings
}

fn section(server: &Server<'_, '_>, route: &Route, all: &[Route]) -> Section {
    let outcome = &route.entry.outcome;
    let mut settings = at_path(outcome, &route.path);
    let around = all
        .iter()
        .filter(|it| it.is_plain && is_within(&route.path, &it.path) && !std::ptr::eq(*it, route));
    if let Some(outer) = around
        .max_by_key(|it| it.path.len())
        .filter(|_| outcome.kind != Kind::Closed)
    {
        inherit(&mut settings, &outer.entry.outcome.settings, route.is_plain);
    }
    // Nothing lifts a `deny`, but it reads better than an empty `allow`.
    let is_lifted = route
        .overlaps
        .iter()
        .any(|&it| all[it].entry.outcome.kind != Kind::Closed);
    if outcome.kind == Kind::Closed && !(route.is_plain && is_lifted) {
        settings = Settings::one("deny", "all");
    }
    let mut comments = vec![outcome.comment.clone()];
    let is_guard = matches!(outcome.kind, Kind::Reply(400..))
        || RULES
            .iter()
            .any(|&rule| rule != "max_body_bytes" && outcome.settings.get(rule).is_some());
    if let Err(why) = when::write(&route.conditions, &route.path, is_guard, &mut settings) {
        let problem = server
            .scope
            .own()
            .problem(format!("{}: {why}", outcome.comment));
        comments.push(server.close(problem).comment);
        settings = settings.take("when").and("deny", "all");
    }
    if route.path != "/" || settings.0.keys().all(|key| key[0] != "when") {
        settings.set("path", route.path.as_str());
    }
    Section {
        comments,
        settings,
        routes: Vec::new(),
    }
}

/// Leaves out the rules that come from `outer`, and lifts those that must not.
fn inherit(settings: &mut Settings, outer: &Settings, can_lift: bool) {
    for rule in RULES {
        match (settings.get(rule), outer.get(rule)) {
            (own, Some(theirs)) if own == Some(theirs) => drop(settings.remove(rule)),
            (Some(Value::Bytes(own)), Some(Value::Bytes(limit))) if own > limit && !can_lift => {
                drop(settings.remove(rule))
            }
            (None, Some(_)) if can_lift => match rule {
                "allow" => settings.set(rule, "all"),
                "deny" | "internal" => {}
                _ => settings.set(rule, false),
            },
            _ => {}
        }
    }
}

//! Writes a route's conditions, and names the groups that its settings use.

use crate::condition::{Condition, Subject, implies};
use crate::document::{Settings, Value};
use crate::pattern::Pattern;
use crate::pcre;
use crate::text::{Part, Text};
use std::collections::BTreeMap;
use std::rc::Rc;

/// Whether `condition` says just what this `path` of a route does.
pub fn is_path(condition: &Condition, path: &str) -> bool {
    condition.matches
        && condition.subject == Subject::Path
        && condition.pattern.route_path() == Some(path)
}

pub fn has_groups(settings: &mut Settings) -> bool {
    !used_patterns(settings).is_empty()
}

/// Even after an error, `settings` have conditions that take at least the route's requests.
pub fn write(
    conditions: &[Condition],
    path: &str,
    is_guard: bool,
    settings: &mut Settings,
) -> Result<(), &'static str> {
    let used = used_patterns(settings);
    let mut conditions = conditions.to_vec();
    for pattern in &used {
        let tested = conditions
            .iter()
            .position(|it| it.matches && it.pattern == *pattern);
        // Numbered groups are those of the last.
        let condition = tested.map_or_else(
            || Condition::path(pattern.clone()),
            |it| conditions.remove(it),
        );
        let is_implied = |it: &Condition| {
            it.subject == Subject::Path && implies(std::slice::from_ref(&condition), it)
        };
        conditions.retain(|it| used.contains(&it.pattern) || !is_implied(it));
        conditions.push(condition);
    }
    conditions.retain(|it| used.contains(&it.pattern) || !is_path(it, path));
    let needs_names = used.len() > 1
        || (used.len() == 1
            && conditions
                .last()
                .is_some_and(|it| it.subject != Subject::Path));
    let stem = |pattern: &Pattern| {
        used.iter()
            .position(|it| **it == *pattern)
            .filter(|_| needs_names)
            .map(|it| format!("g{it}_"))
    };
    for text in settings.templates() {
        *text = name_groups(text, &stem);
    }

    let mut sources = BTreeMap::<_, Vec<String>>::new();
    for condition @ Condition {
        subject,
        pattern,
        matches,
    } in &conditions
    {
        let table = if *matches { "when" } else { "when.not" };
        let mut source = stem(pattern).map_or(pattern.source.clone(), |it| {
            pcre::with_named_groups(&pattern.source, &it)
        });
        if is_guard && *matches && *subject == Subject::Path && pattern.rest() != Some("$") {
            source = pcre::with_final_line_feed(&source);
        }
        let (table, name) = match subject {
            Subject::Path => (table.into(), "path"),
            Subject::Method => (table.into(), "method"),
            Subject::Header(name) => (format!("{table}.header"), name.as_str()),
            Subject::Query(name) => (format!("{table}.query"), name.as_str()),
        };
        let all = sources.entry((table, name)).or_default();
        match subject {
            Subject::Method if *matches && !all.is_empty() => {
                all.retain(|it| condition.methods().any(|name| name == it))
            }
            Subject::Method => all.extend(condition.methods().map(Into::into)),
            _ => all.push(source),
        }
    }
    let mut result = Ok(());
    for ((table, name), mut all) in sources {
        all.dedup();
        if table.ends_with("header") || table.ends_with("query") {
            // That it is not empty adds nothing to an expression that has to be tested anyway.
            if all.len() > 1 && !table.starts_with("when.not") {
                all.retain(|it| it != "^.");
            }
            if all.len() > 1 && table.starts_with("when.not") {
                all = vec![
                    all.iter()
                        .map(|it| format!("(?:{it})"))
                        .collect::<Vec<_>>()
                        .join("|"),
                ];
            } else if all.len() > 1 {
                all.truncate(1);
                result = Err("a route can test a header or an argument only once");
            }
        }
        settings.set_in(&table, name, Value::several(all));
    }
    result
}

fn used_patterns(settings: &mut Settings) -> Vec<Rc<Pattern>> {
    let mut used = Vec::new();
    for part in settings
        .templates()
        .into_iter()
        .flat_map(|text| text.parts())
    {
        if let Part::Group(pattern, _) = part
            && !used.contains(pattern)
        {
            used.push(pattern.clone());
        }
    }
    used
}

fn name_groups(text: &Text, stem: &dyn Fn(&Pattern) -> Option<String>) -> Text {
    let parts = text.parts().iter().map(|part| match part {
        Part::Group(pattern, number) => match (pattern.groups()[number - 1].0, stem(pattern)) {
            (Some(name), _) => Part::NamedGroup(name.into()),
            (None, Some(stem)) => Part::NamedGroup(format!("{stem}{number}")),
            (None, None) => part.clone(),
        },
        other => other.clone(),
    });
    parts.collect()
}

//! The reference against the schema, the variables and the command line.
//!
//! A setting's entry is a row in a table whose first column is "Setting". The chapter says which
//! of the configuration's tables it belongs to.

use crate::markdown::{Section, code_spans, page, sections};
use crate::schema::Schema;
use crate::support::*;
use manyshake_template::Variable;
use std::collections::BTreeSet;

const REFERENCE: &str = "docs/reference.md";

#[test]
fn every_setting_has_an_entry() {
    let reference = page(REFERENCE);
    let entries = entries(&reference);
    let documented: BTreeSet<_> = entries.iter().flat_map(Entry::full_names).collect();
    // The algorithms under a provider are listed once, in the text of its section.
    let is_in_the_text = |name: &str| {
        let (table, key) = name.rsplit_once('.').unwrap_or_default();
        let entry = entries.iter().find(|entry| entry.name == table);
        entry.is_some_and(|entry| code_spans(&entry.section.prose).any(|span| span == key))
    };
    let mut missing = Schema::discover().values;
    missing.retain(|name| !documented.contains(name) && !is_in_the_text(name));
    // Both kinds of header rules have one type, and loading refuses this key for requests.
    let on_success = Setup::site("", "request_headers.on_success.set.a = 'b'");
    on_success.run("check").fails(1, &["on_success"]);
    missing.retain(|name| !name.contains("request_headers.on_success"));
    assert!(missing.is_empty(), "{REFERENCE} lacks {missing:#?}");
}

#[test]
fn every_entry_is_a_setting_with_a_default_and_an_example() {
    let faults = faults(&page(REFERENCE));
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_wrong_entry_is_caught() {
    let text = "## Site settings\n| Setting | Default | Meaning |\n|---|---|---|\n\
        | `workers` | 1 | a |\n| `names` |  | b |\n| `cert`, `key` | None | c |\n\
        ```toml\n[[site]]\nworkers = 1\nnames = 'a'\ncert = 'a'\n```";
    let expected = [
        "site.workers is not in the schema",
        "names has no default",
        "key is in no example of its section",
    ];
    assert_eq!(faults(&sections(text)), expected);
}

#[test]
fn the_variables_are_those_of_the_templates() {
    let text = chapter("Variables");
    let rows = text.lines().filter_map(|line| line.strip_prefix("| `"));
    let names = rows.flat_map(|row| {
        row.split("${")
            .skip(1)
            .flat_map(|rest| rest.split_once('}'))
    });
    let documented: BTreeSet<_> = names.map(|(name, _)| name).collect();
    for name in &documented {
        name.parse::<Variable>().unwrap();
    }
    for name in Variable::NAMES {
        assert!(documented.contains(name), "{REFERENCE} lacks {name}");
    }
}

#[test]
fn the_commands_and_flags_are_those_of_the_binary() {
    let text = chapter("Commands");
    let help = Setup::new().run("--help").succeeds();
    let mut real = flags(&help);
    let listed = help.split_once("Commands:\n").unwrap().1.lines();
    for line in listed.take_while(|line| !line.is_empty()) {
        let command = line.split_whitespace().next().unwrap();
        if command != "help" {
            assert_contains(&text, &format!("`manyshake {command}"));
            real.extend(flags(
                &Setup::new().args(["--help"]).run(command).succeeds(),
            ));
        }
    }
    assert_eq!(flags(&text), real);
}

struct Entry<'a> {
    name: &'a str,
    default: &'a str,
    section: &'a Section,
}

impl Entry<'_> {
    fn full_names(&self) -> Vec<String> {
        let prefixes: &[&str] = match &*self.section.chapter {
            "Server settings" => &[""],
            "Site settings" => &["site."],
            "Route settings" => &["site.route."],
            "Site or route settings" => &["site.", "site.route."],
            other => panic!("{other:?} is no chapter of settings"),
        };
        let full = prefixes.iter().map(|prefix| [prefix, self.name].concat());
        full.collect()
    }
}

fn entries(reference: &[Section]) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for section in reference {
        for rows in section
            .tables()
            .iter()
            .filter(|rows| rows[0][0] == "Setting")
        {
            let column = rows[0].iter().position(|title| *title == "Default");
            for row in &rows[1..] {
                entries.extend(code_spans(row[0]).map(|name| Entry {
                    name,
                    default: column.map_or("", |column| row[column]),
                    section,
                }));
            }
        }
    }
    entries
}

fn faults(reference: &[Section]) -> Vec<String> {
    let (schema, mut faults) = (Schema::discover(), Vec::new());
    for entry in entries(reference) {
        let (name, full_names) = (entry.name, entry.full_names());
        for full in &full_names {
            if !schema.values.contains(full) && !schema.tables.contains(full) {
                faults.push(format!("{full} is not in the schema"));
            }
        }
        if entry.default.is_empty() {
            faults.push(format!("{name} has no default"));
        }
        let examples = entry.section.blocks_in("toml");
        let mut examples = examples.map(|text| toml::Value::Table(text.parse().unwrap()));
        if !examples.any(|example| full_names.iter().any(|full| sets(&example, full))) {
            faults.push(format!("{name} is in no example of its section"));
        }
    }
    faults
}

fn sets(value: &toml::Value, dotted: &str) -> bool {
    match (value, dotted.split_once('.')) {
        (toml::Value::Array(members), _) => members.iter().any(|member| sets(member, dotted)),
        (_, Some((key, rest))) => value.get(key).is_some_and(|inner| sets(inner, rest)),
        (_, None) => value.get(dotted).is_some(),
    }
}

fn chapter(title: &str) -> String {
    let sections = page(REFERENCE).into_iter();
    let sections = sections.filter(|section| section.chapter == title);
    sections.map(|section| section.prose).collect()
}

fn flags(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
    let is_flag = |word: &&str| word.starts_with("--") && !word.starts_with("---");
    words.filter(is_flag).map(Into::into).collect()
}

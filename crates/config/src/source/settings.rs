//! Tells which setting of a table an error is about, so that it can have that setting's line.
//!
//! The crates that find such errors never see the configuration. But a good message names the
//! setting or shows its value, and that is enough.

use super::file::SourceFile;
use std::cmp::Reverse;
use std::collections::HashMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use zeroize::Zeroizing;

/// A shorter value would be found in a message by chance.
const SHORTEST_VALUE: usize = 3;

/// The settings of each site, route and `[acme]`, by the offset of its heading.
pub struct SettingLines(HashMap<usize, Vec<Mention>>);

/// A text by which a message may speak of the setting at `offset`.
struct Mention {
    /// In lower case. It may be a secret.
    text: Zeroizing<String>,
    offset: usize,
    /// It is the last part of a dotted name, which another setting may have for its whole name.
    is_nested: bool,
}

impl SettingLines {
    pub fn new(files: &[SourceFile]) -> Self {
        let mut all = Self(HashMap::new());
        for table in files.iter().flat_map(SourceFile::parse) {
            for name in ["site", "acme"] {
                table.get_ref().get(name).inspect(|value| all.add(value));
            }
        }
        all
    }

    /// The offset of the setting that `message` is about, in the table at `heading`.
    ///
    /// A message reads "context: cause; advice". The cause tells most, and the advice least.
    pub fn find(&self, heading: usize, message: &str) -> Option<usize> {
        let mentions = self.0.get(&heading)?;
        let first_in = |text: &str| {
            let rank = |it: &Mention| {
                Some((
                    it.position_in(text)?,
                    Reverse(it.text.len()),
                    it.is_nested,
                    it.offset,
                ))
            };
            mentions
                .iter()
                .filter_map(rank)
                .min()
                .map(|(.., offset)| offset)
        };
        let message = Zeroizing::new(message.to_ascii_lowercase());
        let (fault, advice) = message.split_once("; ").unwrap_or((&message, ""));
        fault.rsplit(": ").chain([advice]).find_map(first_in)
    }

    fn add(&mut self, value: &Spanned<DeValue<'_>>) {
        match value.get_ref() {
            DeValue::Array(tables) => tables.iter().for_each(|table| self.add(table)),
            DeValue::Table(table) => {
                let mut mentions = Vec::new();
                collect_table("", table, &mut mentions);
                self.0.insert(value.span().start, mentions);
                table.get("route").inspect(|routes| self.add(routes));
            }
            _ => {}
        }
    }
}

impl Mention {
    fn new(text: &str, offset: usize) -> Self {
        let text = text.to_ascii_lowercase().into();
        Self {
            text,
            offset,
            is_nested: false,
        }
    }

    /// Where it stands as a whole name or value. A path may have a folder before it.
    fn position_in(&self, message: &str) -> Option<usize> {
        let is_in_word = |c: char| c.is_alphanumeric() || "_-".contains(c);
        let mut found = message.match_indices(&*self.text).map(|(at, _)| at);
        found.find(|&at| {
            let (before, after) = (&message[..at], &message[at + self.text.len()..]);
            if self.text.starts_with('`') {
                return after.starts_with(['`', ' ', '.']);
            }
            !before.ends_with(|c| is_in_word(c) || c == '.')
                && !after
                    .strip_prefix('.')
                    .unwrap_or(after)
                    .starts_with(is_in_word)
                && (self.text.ends_with('/') || !after.starts_with('/'))
        })
    }
}

/// `within` is the dotted name of `table` in its site or route, and a dot.
fn collect_table(within: &str, table: &DeTable<'_>, mentions: &mut Vec<Mention>) {
    for (key, value) in table {
        let (name, offset) = (format!("{within}{}", key.get_ref()), key.span().start);
        mentions.push(Mention::new(&format!("`{name}"), offset));
        if !within.is_empty() {
            let own = Mention::new(&format!("`{}", key.get_ref()), offset);
            mentions.push(Mention {
                is_nested: true,
                ..own
            });
        }
        // A key that deep is the operator's own word, such as the name of a header.
        if within.matches('.').count() >= 2 && key.get_ref().len() >= SHORTEST_VALUE {
            mentions.push(Mention::new(key.get_ref(), offset));
        }
        if name != "route" {
            collect_value(&name, value, mentions);
        }
    }
}

fn collect_value(name: &str, value: &Spanned<DeValue<'_>>, mentions: &mut Vec<Mention>) {
    match value.get_ref() {
        DeValue::Table(table) => collect_table(&format!("{name}."), table, mentions),
        DeValue::Array(items) => items
            .iter()
            .for_each(|item| collect_value(name, item, mentions)),
        DeValue::String(text) if text.len() >= SHORTEST_VALUE => {
            let variables = text
                .split_inclusive('}')
                .filter_map(|part| Some(&part[part.find("${")?..]));
            let texts = variables.chain([&**text]);
            mentions.extend(texts.map(|text| Mention::new(text, value.span().start)));
        }
        _ => {}
    }
}

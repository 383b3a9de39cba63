//! Looks host names up among exact names and wildcards.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

/// A host name, or `*.` and a host name. The star stands for exactly one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(String);

impl Pattern {
    /// Letter case and a trailing dot do not matter. The error says what is wrong.
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = normalize(text);
        let name = text.strip_prefix("*.").unwrap_or(&text);
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.contains('*') {
            Err("a star must be the whole first label, as in *.example.com")
        } else if !name.is_ascii() {
            Err("write an international name in its xn-- form")
        } else if !name.bytes().all(is_name_byte) || name.split('.').any(str::is_empty) {
            Err("give the host name alone, with no scheme, port or path")
        } else {
            Ok(Self(text.into_owned()))
        }
    }

    /// Whether it stands for more than one name.
    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with('*')
    }

    /// The wildcard that covers it, unless it has only one label.
    pub fn wildcard(&self) -> Option<Self> {
        Some(Self(format!("*.{}", self.0.split_once('.')?.1)))
    }

    /// Tells it from the `earlier` sites that have the same name on other listeners. No host has
    /// the result for its name, unless `earlier` is 0.
    pub(crate) fn numbered(&self, earlier: usize) -> Self {
        match earlier {
            0 => self.clone(),
            _ => Self(format!("{self}#{earlier}")),
        }
    }

    /// Whether every name that `other` stands for matches this pattern too.
    pub fn covers(&self, other: &Self) -> bool {
        let parent = other.0.split_once('.').map(|(_, parent)| parent);
        self == other || (parent.is_some() && self.0.strip_prefix("*.") == parent)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Numbers, filed under patterns.
#[derive(Debug, Default)]
pub(crate) struct NameIndex {
    exact: HashMap<String, Vec<usize>>,
    /// By what follows the star and its dot.
    wildcards: HashMap<String, Vec<usize>>,
}

impl NameIndex {
    pub(crate) fn insert(&mut self, pattern: &Pattern, number: usize) {
        let (map, name) = match pattern.0.strip_prefix("*.") {
            Some(parent) => (&mut self.wildcards, parent),
            None => (&mut self.exact, pattern.0.as_str()),
        };
        map.entry(name.to_owned()).or_default().push(number);
    }

    /// The numbers filed under `name` itself, and those under the wildcard that matches it.
    pub(crate) fn find(&self, name: &str) -> [&[usize]; 2] {
        let name = normalize(name);
        let parent = name.split_once('.').filter(|(label, _)| !label.is_empty());
        let wildcard = parent.and_then(|(_, parent)| self.wildcards.get(parent));
        [self.exact.get(&*name), wildcard].map(|numbers| numbers.map_or(&[][..], Vec::as_slice))
    }
}

fn normalize(name: &str) -> Cow<'_, str> {
    let name = name.strip_suffix('.').unwrap_or(name);
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_exactly_one_label() {
        let mut index = NameIndex::default();
        for (number, pattern) in ["Example.com.", "*.example.COM", "a.example.com"]
            .iter()
            .enumerate()
        {
            index.insert(&Pattern::new(pattern).unwrap(), number);
        }
        let find = |name| index.find(name).concat();
        assert_eq!(find("EXAMPLE.com"), [0]);
        assert_eq!(find("b.example.com."), [1]);
        assert_eq!(find("A.example.com"), [2, 1]);
        for name in [
            "a.b.example.com",
            ".example.com",
            "com",
            "",
            "example.com..",
        ] {
            assert_eq!(find(name), [], "{name}");
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for text in [
            "",
            "*",
            "*.",
            "a*.b",
            "a.*.b",
            "a..b",
            "a.b:443",
            "https://a.b",
            "bücher.de",
        ] {
            assert!(Pattern::new(text).is_err(), "{text}");
        }
    }
}

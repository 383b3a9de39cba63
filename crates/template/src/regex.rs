//! The regular expressions of settings, which take time in proportion to their input.

pub use regex::bytes::RegexSet;

use regex::bytes::{self, RegexBuilder};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::str::FromStr;

/// It works on bytes, and its `.` takes any. Otherwise `%0A` or `%FF` would get round `^/admin/.*$`.
#[derive(Clone, Debug)]
pub struct Regex(bytes::Regex);

impl Regex {
    /// The same in any letter case, but for what follows a `(?-i)`.
    pub fn ignoring_case(&self) -> Result<Self, String> {
        Self::build(self.as_str(), true)
    }

    /// Matches what any of `all` does, in any letter case if it is to `ignore_case`.
    pub fn any_of<'a>(all: impl Iterator<Item = &'a Self>, ignore_case: bool) -> Option<RegexSet> {
        let mut builder = bytes::RegexSetBuilder::new(all.map(|it| it.as_str()));
        let builder = builder.unicode(false).dot_matches_new_line(true);
        builder.case_insensitive(ignore_case).build().ok()
    }

    fn build(text: &str, ignore_case: bool) -> Result<Self, String> {
        let mut builder = RegexBuilder::new(text);
        let builder = builder.unicode(false).dot_matches_new_line(true);
        let built = builder.case_insensitive(ignore_case).build();
        built.map(Self).map_err(|error| {
            // The lines before it quote the expression.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            let hint = match cause {
                _ if cause.contains("look-around") => "; use `when.not` for what must not match",
                _ if cause.contains("Unicode") => "; start it with (?u)",
                _ if text.starts_with('*') => r"; for *.php write '\.php$'",
                _ => "",
            };
            format!("this is no regular expression that we can use: {cause}{hint}")
        })
    }
}

impl FromStr for Regex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::build(text, false)
    }
}

impl Deref for Regex {
    type Target = bytes::Regex;

    fn deref(&self) -> &bytes::Regex {
        &self.0
    }
}

impl PartialEq for Regex {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Regex {}

impl Hash for Regex {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

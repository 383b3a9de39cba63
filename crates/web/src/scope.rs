//! The requests that a route's `host`, `path` and `when` stand for.

mod condition_index;
mod conditions;
mod groups;
mod subject;
mod trie;

pub(crate) use condition_index::ConditionIndex;
pub use conditions::{Condition, Conditions};
pub(crate) use groups::Groups;
pub(crate) use subject::Reading;
pub use subject::Subject;
pub(crate) use trie::{PathTrie, ScopeTrie};

use manyshake_tls::Pattern;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// The default is a whole site.
#[derive(Clone, Default, Hash, PartialEq, Eq)]
pub struct RouteScope {
    /// `None` is any.
    pub host: Option<Pattern>,
    /// Normalised.
    pub prefix: Vec<u8>,
    /// `None` is every request with that host and prefix.
    pub when: Option<Arc<Conditions>>,
}

impl RouteScope {
    /// With no conditions.
    pub fn new(host: Option<Pattern>, prefix: Vec<u8>) -> Self {
        Self {
            host,
            prefix,
            when: None,
        }
    }

    pub(crate) fn has_host(&self, host: Option<&Pattern>) -> bool {
        match (&self.host, host) {
            (Some(pattern), Some(host)) => pattern.covers(host),
            (pattern, _) => pattern.is_none(),
        }
    }

    /// A prefix matches whole segments: `/api` has `/api` and `/api/x`, but not `/apis`.
    pub fn has_path(&self, path: &[u8]) -> bool {
        let is_boundary =
            |rest: &[u8]| self.prefix.ends_with(b"/") || matches!(rest, [] | [b'/', ..]);
        path.strip_prefix(&self.prefix[..]).is_some_and(is_boundary)
    }

    /// Whether it has every request that `other` has.
    pub fn encloses(&self, other: &Self) -> bool {
        match self.when {
            Some(_) => self == other,
            None => self.has_host(other.host.as_ref()) && self.has_path(&other.prefix),
        }
    }

    /// The prefix without a trailing slash.
    pub fn stem(&self) -> &[u8] {
        self.prefix.strip_suffix(b"/").unwrap_or(&self.prefix)
    }
}

/// With `{:#}`, for logs and metrics, a header's pattern is left out: it may hold a secret.
impl fmt::Display for RouteScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.iter().try_for_each(|host| host.fmt(f))?;
        f.write_str(&String::from_utf8_lossy(&self.prefix))?;
        (self.when.iter())
            .try_for_each(|conditions| f.write_str(" when ").and_then(|()| conditions.fmt(f)))
    }
}

/// A prefix as the most forgiving server reads it. Express and IIS ignore letter case, Windows
/// drops dots and blanks after a name, C stops at a NUL, most ignore a trailing slash, and a
/// file's precompressed copy holds the same bytes.
pub struct LenientPrefix {
    pub names: Vec<Vec<u8>>,
    /// The last name is that of an index file, which its folder stands for too.
    pub is_index: bool,
}

impl LenientPrefix {
    pub(crate) fn new(scope: &RouteScope) -> Self {
        Self {
            names: names(&scope.prefix).map(Vec::from).collect(),
            is_index: false,
        }
    }

    /// The files are served with these index files.
    pub(crate) fn with_index(mut self, index: &[String]) -> Self {
        let last = self.names.last();
        self.is_index = index
            .iter()
            .any(|name| last.is_some_and(|last| last == name.as_bytes()));
        self
    }

    /// Whether it may have a path that `other` has.
    pub(crate) fn may_overlap(&self, other: &Self) -> bool {
        self.has(&other.names.join(&b'/')) || other.has(&self.names.join(&b'/'))
    }

    pub(crate) fn has(&self, path: &[u8]) -> bool {
        let Some((last, folders)) = self.names.split_last() else {
            return true;
        };
        let mut given = names(path);
        let is_next = |wanted: &Vec<u8>| given.next().is_some_and(|name| is_same(name, wanted));
        if !folders.iter().all(is_next) {
            return false;
        }
        given.next().map_or(self.is_index, |name| {
            originals(name).any(|name| is_same(name, last))
        })
    }
}

/// `name` itself, and the name of the file whose precompressed copy it may be.
pub fn originals(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let suffixes = ["", ".gz", ".br", ".zst"].into_iter();
    suffixes.filter_map(|end| name.strip_suffix(end.as_bytes()))
}

/// Those of `path`, as a [`LenientPrefix`] reads them.
pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let path = path.split(|&byte| byte == 0).next().unwrap_or_default();
    let names = path.split(|&byte| byte == b'/').map(|name| {
        let last = name.iter().rposition(|&byte| byte > b' ' && byte != b'.');
        name[..last.map_or(0, |last| last + 1)].trim_ascii_start()
    });
    names.filter(|name| !name.is_empty())
}

fn is_same(a: &[u8], b: &[u8]) -> bool {
    // No character folds to one of less than a third of its length.
    let may_fold = || !(a.is_ascii() && b.is_ascii()) && a.len() <= 3 * b.len();
    a.eq_ignore_ascii_case(b) || (may_fold() && fold(a) == fold(b))
}

/// What names that may be taken for each other have in common.
pub fn fold(name: &[u8]) -> Cow<'_, [u8]> {
    if (name.iter()).all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return name.into();
    }
    // Both ways, since only one of them takes the Kelvin sign to k, and only one the long s to s.
    let folded = String::from_utf8_lossy(name).to_uppercase().to_lowercase();
    folded.into_bytes().into()
}

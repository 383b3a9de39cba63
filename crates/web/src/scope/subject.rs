//! What a condition looks at: the values that a request has, and those that a backend may see.

use super::{fold, names, originals};
use crate::headers::reads_as;
use crate::variables::lookup;
use manyshake_http::Request;
use std::fmt;

/// The part of a request that a regular expression is tried on.
#[derive(Clone, Hash, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Subject {
    Path,
    Header(Box<str>),
    Query(Box<str>),
}

/// A request, with one reading of its path.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub request: &'a Request,
    pub path: &'a [u8],
    pub query: &'a str,
}

impl<'a> Reading<'a> {
    pub fn new(request: &'a Request, path: &'a [u8]) -> Self {
        let (_, query) = lookup::split(&request.target);
        Self {
            request,
            path,
            query,
        }
    }

    /// With the query of a backend that ends the target at a `#`, if it has one.
    pub fn without_fragment(self) -> Option<Self> {
        let (before, _) = self.request.target.split_once('#')?;
        let (_, query) = lookup::split(before);
        Some(Self { query, ..self })
    }
}

impl Subject {
    /// Whether any of its values passes `test`.
    pub(crate) fn any(&self, of: Reading<'_>, mut test: impl FnMut(&[u8]) -> bool) -> bool {
        match self {
            Self::Path => test(of.path),
            Self::Header(name) => lookup::header(of.request, name).any(|line| test(&line)),
            Self::Query(name) => lookup::arguments(of.query, &['&'])
                .any(|(its_name, value)| *its_name == *name.as_bytes() && test(&value)),
        }
    }

    /// Likewise for what a backend may make of the request, which includes those values.
    pub(crate) fn any_possible(
        &self,
        of: Reading<'_>,
        mut test: impl FnMut(&[u8]) -> bool,
    ) -> bool {
        if self.any(of, &mut test) {
            return true;
        }
        match self {
            Self::Path => before_nul(of.path).is_some_and(test),
            Self::Header(name) => (of.request.fields.iter())
                .any(|(its_name, value)| reads_as(its_name, name) && test(value)),
            // Older parsers also split at `;`. PHP reads ` a.b[]` as `a_b`, and ASP.NET ignores case.
            Self::Query(name) => [&['&'][..], &['&', ';']].into_iter().any(|separators| {
                lookup::arguments(of.query, separators).any(|(its_name, value)| {
                    let stem = its_name.split(|byte| b"[\0".contains(byte)).next();
                    let forms = [&its_name, stem.unwrap_or_default()];
                    forms.iter().any(|it| reads_as(it.trim_ascii(), name))
                        && (test(&value) || before_nul(&value).is_some_and(&mut test))
                })
            }),
        }
    }

    /// Likewise, and for a path also as a [lenient prefix](super::LenientPrefix) reads it. A folder
    /// stands for its `index` files too.
    pub(crate) fn any_lenient(
        &self,
        of: Reading<'_>,
        index: &[String],
        mut test: impl FnMut(&[u8]) -> bool,
    ) -> bool {
        if self.any_possible(of, &mut test) {
            return true;
        }
        match self {
            Self::Path => any_lenient_path(of.path, index, test),
            Self::Header(name) if name.eq_ignore_ascii_case("host") => {
                test(of.request.host_name().trim_end_matches('.').as_bytes())
            }
            Self::Header(name) if of.request.fields.values(name).nth(1).is_some() => {
                let joined = |separator| of.request.fields.joined(name, separator);
                [",", ", ", "; "]
                    .into_iter()
                    .flat_map(joined)
                    .any(|it| test(&it))
            }
            Self::Header(_) | Self::Query(_) => false,
        }
    }
}

/// Where C stops, if that is before the end.
fn before_nul(text: &[u8]) -> Option<&[u8]> {
    Some(&text[..text.iter().position(|&byte| byte == 0)?])
}

fn any_lenient_path(path: &[u8], index: &[String], mut test: impl FnMut(&[u8]) -> bool) -> bool {
    let mut trimmed = Vec::with_capacity(path.len());
    for name in names(path) {
        trimmed.push(b'/');
        match name.is_ascii() {
            true => trimmed.extend_from_slice(name),
            false => trimmed.extend_from_slice(&fold(name)),
        }
    }
    if originals(&trimmed).any(|form| !form.is_empty() && form != path && test(form)) {
        return true;
    }
    let names = [""].into_iter().chain(index.iter().map(String::as_str));
    let mut inside = names.map(|name| [&trimmed, &b"/"[..], name.as_bytes()].concat());
    path.ends_with(b"/") && inside.any(|form| form != path && test(&form))
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path => f.write_str("path"),
            Self::Header(name) => write!(f, "header.{name}"),
            Self::Query(name) => write!(f, "query.{name}"),
        }
    }
}

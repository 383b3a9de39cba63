//! A route's `rewrite`, which gives a request another target, once, before its handler.

mod map_back;
mod phase;

pub(crate) use map_back::MapBack;
pub(crate) use phase::run;

use crate::destination::Destination;
use crate::scope::RouteScope;
use anyhow::{Result, bail};
use manyshake_http::path;
use manyshake_template::{Part, Values};
use std::borrow::Cow;
use std::fmt;

/// A route's `rewrite`.
pub struct Rewrite {
    /// `None` leaves the target as it is.
    to: Option<Destination>,
    /// By default only a `Location` that names the backend is mapped back.
    map_back: Option<bool>,
}

/// A value in the request would have led out of the path that the operator wrote.
#[derive(Debug, PartialEq)]
pub struct BadTarget;

impl Rewrite {
    /// `to` must be a path.
    pub fn new(to: Option<Destination>, map_back: Option<bool>) -> Result<Self> {
        let Some(url) = to.as_ref().map(|to| &to.url) else {
            if map_back != Some(true) {
                bail!(r#"give `rewrite` a path, as in rewrite = "/" or {{ to = "/" }}"#);
            }
            return Ok(Self { to, map_back });
        };
        let as_written = url.path().to_string();
        if !url.is_local() {
            bail!("`rewrite` takes a path; for another host, use `redirect` or the route's `to`");
        } else if url.has_fragment() || path::has_dot_segment(as_written.as_bytes()) {
            bail!("give `rewrite` a path with no # in it, and no . or .. between its slashes");
        }
        Ok(Self { to, map_back })
    }

    /// What `target` becomes. `None` if it stays, as one does that a script has moved elsewhere.
    pub fn apply(&self, target: &str, values: &impl Values) -> Result<Option<String>, BadTarget> {
        let Some(to) = self.to.as_ref().filter(|_| target != "*") else {
            return Ok(None);
        };
        let (path, _) = target.split_once('?').unwrap_or((target, ""));
        let rest = match to.prefix.as_ref().map(|it| rest(path.as_bytes(), it)) {
            Some(None) => return Ok(None),
            rest => rest.flatten().unwrap_or_default(),
        };
        // Those that are left are ones that only some servers resolve, such as `..;`.
        if path::has_dot_segment(&rest) {
            return Err(BadTarget);
        }
        let rest = str::from_utf8(&rest).map_err(|_| BadTarget)?;
        let target = to.url.render(values, rest, to.query(target));
        target.map(Some).ok_or(BadTarget)
    }

    /// Whether it does more than map back.
    pub fn changes_path(&self) -> bool {
        self.to.is_some()
    }

    /// The start of every path that it makes, with its escapes.
    pub(crate) fn fixed_start(&self) -> &str {
        match self
            .to
            .as_ref()
            .and_then(|to| to.url.path().parts().first())
        {
            Some(Part::Text(text)) => text,
            _ => "/",
        }
    }

    /// If it only puts one prefix in place of another: the client's, which is normalised, and the
    /// new one, which has its escapes. Neither has a slash at its end.
    pub(crate) fn prefixes(&self) -> Option<(&[u8], &str)> {
        let Some(to) = &self.to else {
            return Some((b"", ""));
        };
        let base = to.url.path().as_literal()?.trim_end_matches('/');
        Some((to.prefix.as_deref()?, base))
    }

    /// What it makes of the stem of `scope`, normalised, if the rest of each path is kept.
    pub(crate) fn map_stem(&self, scope: &RouteScope) -> Option<Vec<u8>> {
        let (prefix, base) = self.prefixes()?;
        Some(
            [
                &path::decode(base.as_bytes()),
                scope.stem().strip_prefix(prefix)?,
            ]
            .concat(),
        )
    }
}

/// What follows `prefix` in `path`, as it was sent. Dots are resolved first, or they would climb out
/// of the new prefix.
fn rest<'a>(path: &'a [u8], prefix: &[u8]) -> Option<Cow<'a, [u8]>> {
    if let Some(rest) = path::strip_prefix(path, prefix).filter(|it| !path::has_dot_segment(it)) {
        return Some(rest.into());
    }
    let encoded = path::normalize_encoded(path);
    match path::normalize(path).strip_prefix(prefix)? {
        [] => Some(Cow::default()),
        [b'/', ..] => Some(
            [b"/", path::skip_decoded(&encoded, prefix.len() + 1)]
                .concat()
                .into(),
        ),
        _ => None,
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.to, self.map_back) {
            (Some(to), Some(true)) => write!(f, "rewritten to {to} and mapped back"),
            (Some(to), _) => write!(f, "rewritten to {to}"),
            (None, _) => f.write_str("mapped back"),
        }
    }
}

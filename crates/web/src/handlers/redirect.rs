//! Sends clients to another URL.

use anyhow::{Result, bail};
use bytes::Bytes;
use manyshake_http::{Method, Request, Response, path};
use std::fmt::{self, Write};

/// A route's `redirect`.
pub struct Redirect {
    /// These three make up the URL that was given. The last two have their `?` and `#`.
    base: String,
    query: String,
    fragment: String,
    status: Option<u16>,
    /// The start of a request's path that `base` stands for, if the rest is kept.
    prefix: Option<Vec<u8>>,
}

impl Redirect {
    /// With a `prefix`, which `to` stands for, the rest of a request's path is kept.
    pub fn new(to: &str, status: Option<u16>, prefix: Option<&[u8]>) -> Result<Self> {
        let absolute = to.strip_prefix("https://").or(to.strip_prefix("http://"));
        let is_url = match absolute {
            Some(rest) => rest.starts_with(|c| !"/?#".contains(c)),
            None => to.starts_with('/') && !to.starts_with("//"),
        };
        if !is_url || to.contains(|c: char| c.is_control() || c == '\\') {
            bail!(
                "give `redirect` a URL that starts with https:// or http://, or a path that starts with one /"
            );
        }
        if !matches!(status, None | Some(301..=303 | 307 | 308)) {
            bail!("a redirect's status is 301, 302, 303, 307 or 308");
        }
        let to = escape(to.as_bytes());
        let (to, fragment) = to.split_at(to.find('#').unwrap_or(to.len()));
        let (base, query) = to.split_at(to.find('?').unwrap_or(to.len()));
        Ok(Self {
            base: base.into(),
            query: query.into(),
            fragment: fragment.into(),
            status,
            prefix: prefix.map(Into::into),
        })
    }

    /// Where it sends clients, if that is on the host that they asked for.
    pub(crate) fn local_path(&self) -> Option<Vec<u8>> {
        self.base
            .starts_with('/')
            .then(|| path::normalize(self.base.as_bytes()).into())
    }

    pub(super) fn response(&self, request: &Request) -> (Response, Bytes) {
        response(request, self.status, self.location(request))
    }

    fn location(&self, request: &Request) -> String {
        let Self {
            base,
            query,
            fragment,
            ..
        } = self;
        let Some(prefix) = &self.prefix else {
            return format!("{base}{query}{fragment}");
        };
        let path = request.path().as_bytes();
        let rest = match path::strip_prefix(path, prefix) {
            Some(rest) if rest.starts_with(b"/") => escape(&path::literal(rest)),
            Some(_) => String::new(),
            None => escape_with(
                path::normalize(path)
                    .get(prefix.len()..)
                    .unwrap_or_default(),
                b"%?#",
            ),
        };
        // One slash joins the two. So the rest can neither lengthen a host nor, as `//`, name one.
        let mut location = match rest.trim_start_matches('/') {
            "" => base.clone(),
            rest => format!("{}/{rest}", base.trim_end_matches('/')),
        };
        location += query;
        if let Some((_, asked)) = request.target.split_once('?') {
            location.push(if query.is_empty() { '?' } else { '&' });
            location += &escape(asked.as_bytes());
        }
        location + fragment
    }
}

/// A permanent redirect, unless `status` says otherwise.
pub fn response(request: &Request, status: Option<u16>, location: String) -> (Response, Bytes) {
    // After a 301 a client may turn a POST into a GET; 308 is newer than some clients.
    let usual = match request.method {
        Method::GET | Method::HEAD => 301,
        _ => 308,
    };
    let (mut response, body) = Response::plain(status.unwrap_or(usual), None);
    response.fields.push("Location", location);
    (response, body)
}

impl fmt::Display for Redirect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "a redirect to {}{}{}",
            self.base, self.query, self.fragment
        )
    }
}

/// Browsers take a backslash for a slash, and skip tabs.
fn escape(text: &[u8]) -> String {
    escape_with(text, b"")
}

pub(super) fn escape_with(text: &[u8], more: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for &byte in text {
        match byte.is_ascii_graphic() && byte != b'\\' && !more.contains(&byte) {
            true => escaped.push(byte.into()),
            false => _ = write!(escaped, "%{byte:02X}"),
        }
    }
    escaped
}

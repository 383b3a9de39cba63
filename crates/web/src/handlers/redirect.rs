//! Sends clients to another URL.

use crate::destination::Destination;
use crate::variables::Variables;
use anyhow::{Result, bail};
use bytes::Bytes;
use manyshake_http::{Cause, Method, Request, Response, path};
use manyshake_template::percent_encode;
use std::fmt;

/// A route's `redirect`.
pub struct Redirect {
    to: Destination,
    status: Option<u16>,
}

impl Redirect {
    /// With no `status`, it is a permanent one.
    pub fn new(to: Destination, status: Option<u16>) -> Result<Self> {
        if !matches!(status, None | Some(301..=303 | 307 | 308)) {
            bail!("the status of a `redirect` is 301, 302, 303, 307 or 308");
        }
        Ok(Self { to, status })
    }

    /// Where it sends clients, if that is a fixed path on the host that they asked for.
    pub(crate) fn local_path(&self) -> Option<Vec<u8>> {
        let path = self.to.url.path().as_literal()?;
        (self.to.url.is_local()).then(|| path::normalize(path.as_bytes()).into())
    }

    pub(crate) fn response(&self, variables: &Variables<'_>) -> (Response, Bytes) {
        match self.location(variables) {
            Some(location) => response(variables.request, self.status, location),
            None => Response::error(400, Cause::BadRewrite),
        }
    }

    fn location(&self, variables: &Variables<'_>) -> Option<String> {
        let request = variables.request;
        let rest = (self.to.prefix.as_ref()).map(|prefix| rest(request.path().as_bytes(), prefix));
        let rest = rest.as_deref().unwrap_or_default().trim_start_matches('/');
        let query = (self.to.query(&request.target)).map(|it| percent_encode(it.as_bytes(), b""));
        self.to.url.render(variables, rest, query.as_deref())
    }
}

fn rest(path: &[u8], prefix: &[u8]) -> String {
    match path::strip_prefix(path, prefix) {
        Some(rest) if rest.starts_with(b"/") => percent_encode(&path::literal(rest), b""),
        Some(_) => String::new(),
        None => {
            let normal = path::normalize(path);
            percent_encode(normal.get(prefix.len()..).unwrap_or_default(), b"%?#")
        }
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
        write!(f, "a redirect to {}", self.to)
    }
}

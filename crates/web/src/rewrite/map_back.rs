//! Undoes a rewrite in a response's URLs and cookies, as nginx's `proxy_redirect` and
//! `proxy_cookie_path` do.

use super::Rewrite;
use crate::headers::cookies;
use crate::route::Route;
use crate::variables::{Variables, lookup};
use manyshake_http::{Fields, Response, path};
use manyshake_template::percent_encode;

/// What one request's response is mapped with.
pub struct MapBack<'a> {
    route: &'a Route,
    rewrite: &'a Rewrite,
    /// The client's prefix and the backend's, if they are not the same for every request.
    prefixes: Option<Box<(Vec<u8>, String)>>,
    /// The scheme and the host that the client asked for, if all is mapped back.
    origin: Option<Box<(&'static str, String)>>,
}

impl<'a> MapBack<'a> {
    /// For a request that has been rewritten.
    pub fn new(route: &'a Route, rewrite: &'a Rewrite, variables: &Variables<'_>) -> Self {
        let request = variables.request;
        let (asked, _) = lookup::split(variables.target);
        let prefixes = || differing_prefixes(asked, request.path()).into();
        let origin = || (variables.scheme(), request.host.clone()).into();
        Self {
            route,
            rewrite,
            prefixes: rewrite.prefixes().is_none().then(prefixes),
            origin: (rewrite.map_back == Some(true)).then(origin),
        }
    }

    pub fn apply(&self, response: &mut Response) {
        let fields = &mut response.fields;
        edit(fields, "Location", |url| self.url(url));
        edit(fields, "Refresh", |value| {
            let start = value.to_ascii_lowercase().find("url=")? + "url=".len();
            Some([&value[..start], &self.url(&value[start..])?].concat())
        });
        if self.origin.is_some() {
            edit(fields, "Set-Cookie", |cookie| self.cookie(cookie));
        }
    }

    fn url(&self, url: &str) -> Option<String> {
        if url.starts_with('/') && !url.starts_with("//") {
            // The redirect to a folder's slash is our own.
            let is_own = self.route.handler.upstream().is_none();
            return self.path(url).filter(|_| is_own || self.origin.is_some());
        }
        let (scheme, rest) = url.split_once("//")?;
        let default_port = match &*scheme.to_ascii_lowercase() {
            "http:" | "" => ":80",
            "https:" => ":443",
            _ => return None,
        };
        let (host, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let is_host = |other: &str| {
            let [a, b] = [host, other].map(|it| it.strip_suffix(default_port).unwrap_or(it));
            a.eq_ignore_ascii_case(b)
        };
        let rest = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
        match self.origin.as_deref() {
            Some((scheme, own)) if is_host(own) || self.backends().any(is_host) => {
                let path = self.path(&rest).unwrap_or(rest);
                Some(format!("{scheme}://{own}{path}"))
            }
            None if self.rewrite.map_back.is_none() && self.backends().any(is_host) => {
                self.path(&rest)
            }
            _ => None,
        }
    }

    /// `None` if `target` lies outside the backend's prefix.
    fn path(&self, target: &str) -> Option<String> {
        let (own, theirs) = match self.prefixes.as_deref() {
            Some((own, theirs)) => (&own[..], &theirs[..]),
            None => self.rewrite.prefixes()?,
        };
        let (path, after) = target.split_at(target.find(['?', '#']).unwrap_or(target.len()));
        let rest = path::strip_prefix(path.as_bytes(), &path::decode(theirs.as_bytes()))?;
        let path = percent_encode(own, b"%?#;") + &percent_encode(rest, b"");
        // `//a` would name a host.
        Some(format!("/{}{after}", path.trim_start_matches('/')))
    }

    fn cookie(&self, cookie: &str) -> Option<String> {
        // Its name holds it to `Path=/` (RFC 6265bis, section 4.1.3.2).
        if cookie.to_ascii_lowercase().starts_with("__host-") {
            return None;
        }
        let mut parts = cookie.split(';');
        let mut mapped = parts.next()?.to_owned();
        for part in parts {
            let (name, value) = cookies::attribute(part);
            let is_backend = |host: &str| {
                let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
                name.eq_ignore_ascii_case(value.trim_start_matches('.'))
            };
            let is_path = name.eq_ignore_ascii_case("path") && value.starts_with('/');
            match self.path(value).filter(|_| is_path) {
                // `/app` has `/app/` too, as the backend's `/` has all.
                Some(path) if value == "/" && path != "/" => {
                    mapped.extend(["; Path=", path.trim_end_matches('/')]);
                }
                Some(path) => mapped.extend(["; Path=", &path]),
                None if name.eq_ignore_ascii_case("domain") && self.backends().any(is_backend) => {}
                None => mapped.extend([";", part]),
            }
        }
        Some(mapped)
    }

    /// What they may call themselves.
    fn backends(&self) -> impl Iterator<Item = &str> {
        let urls = self
            .route
            .handler
            .upstream()
            .into_iter()
            .flat_map(|it| it.urls());
        let told = self
            .route
            .headers
            .host
            .as_ref()
            .and_then(|it| it.as_literal());
        urls.map(|url| url.authority()).chain(told)
    }
}

/// The two paths without the segments that both end in, the first of them normalised.
fn differing_prefixes(asked: &str, mut rewritten: &str) -> (Vec<u8>, String) {
    let normal = path::normalize(asked.as_bytes());
    let mut asked = &normal[..];
    while let Some((before, last)) = rewritten.rsplit_once('/')
        && let Some(rest) = asked.strip_suffix(&path::decode(last.as_bytes())[..])
        && let Some(rest) = rest.strip_suffix(b"/")
    {
        (asked, rewritten) = (rest, before);
    }
    let asked = asked.strip_suffix(b"/").unwrap_or(asked);
    (asked.into(), rewritten.trim_end_matches('/').into())
}

fn edit(fields: &mut Fields, name: &str, change: impl Fn(&str) -> Option<String>) {
    cookies::replace_values(fields, name, |value| {
        change(str::from_utf8(value).ok()?).map(String::into_bytes)
    });
}

//! An HTTP site's routes, and the choice among them.

use super::files::Files;
use super::headers::Rules;
use crate::config::Config;
use crate::config::site::{Options, Site};
use crate::upstream::{Upstream, Upstreams};
use anyhow::{Result, bail};
use manyshake_http::{Request, path};
use manyshake_tls::Pattern;
use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

pub struct Routes {
    /// The most particular first.
    routes: Vec<Route>,
    /// The site's own, for what no route takes.
    fallback: Route,
}

pub struct Route {
    host: Option<Pattern>,
    /// As [`path::literal`] reads it.
    prefix: Vec<u8>,
    pub(super) destination: Destination,
    pub(super) rules: Rules,
}

#[derive(Clone)]
pub(super) enum Destination {
    Proxy(Arc<Upstream>),
    Files(Files),
    Welcome,
    Nowhere,
}

impl Routes {
    /// The error has the line of the route, if it is about one.
    pub fn new(
        config: &Config,
        site: &toml::Spanned<Site>,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let (span, site) = (site.span(), site.get_ref());
        let of_site = site.options(&config.folder);
        let unset = if site.routes.is_empty() {
            Destination::Welcome
        } else {
            Destination::Nowhere
        };
        let fallback = Route::new(None, "", &[&of_site], unset, upstreams);
        let fallback = fallback.map_err(|error| config.source.error(&span, error))?;

        let mut routes = Vec::<Route>::new();
        for entry in &site.routes {
            let (settings, located) = (entry.get_ref(), |error| {
                config.source.error(&entry.span(), error)
            });
            let (host, own) = (
                settings.host.clone().map(|host| host.0),
                settings.options(&config.folder),
            );
            let route = Route::new(
                host,
                &settings.path.0,
                &[&of_site, &own],
                fallback.destination.clone(),
                upstreams,
            );
            let route = route.map_err(located)?;
            if routes
                .iter()
                .any(|other| (&other.host, &other.prefix) == (&route.host, &route.prefix))
            {
                return Err(located(anyhow::anyhow!(
                    "an earlier route has the same host and path"
                )));
            }
            routes.push(route);
        }
        let breadth = |route: &Route| {
            route
                .host
                .as_ref()
                .map_or(2, |host| u8::from(host.is_wildcard()))
        };
        routes.sort_by_key(|route| (breadth(route), Reverse(route.prefix.len())));
        Ok(Self { routes, fallback })
    }

    /// `None` if backends could disagree on which route the path belongs to.
    pub(super) fn choose(&self, request: &Request) -> Option<&Route> {
        if self.routes.is_empty() {
            return Some(&self.fallback);
        }
        let host = self.routes[0]
            .host
            .as_ref()
            .and_then(|_| Pattern::new(request.host_name()).ok());
        let has_host = |route: &Route| match (&route.host, &host) {
            (Some(pattern), Some(host)) => pattern.covers(host),
            (pattern, _) => pattern.is_none(),
        };
        let find = |path: &[u8]| {
            self.routes
                .iter()
                .position(|route| has_host(route) && route.has_path(path))
        };
        let position = path::choose_unambiguously(request.path(), find)?;
        Some(position.map_or(&self.fallback, |position| &self.routes[position]))
    }

    /// A line for each route, in the order in which they are tried, and the site's own last.
    pub fn describe(&self) -> (Vec<String>, String) {
        let describe = |route: &Route| {
            let host = route
                .host
                .as_ref()
                .map_or(String::new(), Pattern::to_string);
            format!(
                "{host}{} to {}",
                String::from_utf8_lossy(&route.prefix),
                route.destination
            )
        };
        (
            self.routes.iter().map(describe).collect(),
            self.fallback.destination.to_string(),
        )
    }
}

impl Route {
    /// `layers` are the site's options and then the route's own. If the last names no
    /// destination, it is `unset`.
    fn new(
        host: Option<Pattern>,
        prefix: &str,
        layers: &[&Options],
        unset: Destination,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let prefix = path::literal(prefix.as_bytes());
        let own = layers[layers.len() - 1];
        let mut destination = match (own.to.0.is_empty(), &own.root) {
            (false, Some(_)) => bail!("give `to` or `root`, not both"),
            (false, None) => match upstreams.get(own)? {
                upstream if upstream.is_http() => Destination::Proxy(upstream),
                _ => bail!("a route's backend must speak HTTP: put http:// before it"),
            },
            (true, _)
                if own.balance.is_some()
                    || own.health_check.is_some()
                    || own.backend_ca.is_some()
                    || own.backend_name.is_some() =>
            {
                bail!(
                    "`balance`, `health_check`, `backend_ca` and `backend_name` belong beside a `to`"
                )
            }
            (true, Some(root)) if root.as_os_str().is_empty() => {
                bail!("`root` is empty; give a folder")
            }
            (true, Some(root)) => Destination::Files(Files::new(root, &prefix)?),
            (true, None) => unset,
        };
        let index = layers.iter().rev().find_map(|layer| layer.index.as_ref());
        match (&mut destination, index) {
            (Destination::Files(files), Some(index)) => files.set_index(&index.0)?,
            // A site may have it just for its routes.
            _ if own.index.is_some() && layers.len() > 1 => {
                bail!("`index` is for files, but this route has no `root`")
            }
            _ => {}
        }
        Ok(Self {
            host,
            prefix,
            destination,
            rules: Rules::new(layers)?,
        })
    }

    /// A prefix matches whole segments: `/api` has `/api` and `/api/x`, but not `/apis`.
    fn has_path(&self, path: &[u8]) -> bool {
        let is_boundary =
            |rest: &[u8]| self.prefix.ends_with(b"/") || matches!(rest, [] | [b'/', ..]);
        path.strip_prefix(&self.prefix[..]).is_some_and(is_boundary)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proxy(upstream) => upstream.fmt(f),
            Self::Files(files) => files.fmt(f),
            Self::Welcome => f.write_str("the built-in page"),
            Self::Nowhere => f.write_str("404 Not Found"),
        }
    }
}

//! Turns a site's table into what serves its connections: a router, or a relay.

mod access;
mod buffering;
mod compress;
mod error_pages;
mod files;
mod forward_auth;
mod handler;
mod headers;
mod rewrite;
mod route;
mod script;
mod when;

use super::Loading;
use anyhow::{Result, bail};
use manyshake_config::site::Options;
use manyshake_config::{Config, Site};
use manyshake_os::reader::Grant;
use manyshake_upstream::{Upstream, Upstreams};
use manyshake_web::{
    ALPN, AccessRules, CopiedHeaders, HttpRouter, RouteHandler, RouteScope, RouteScript,
    RouteTimeouts, SecretFiles,
};
use route::timeouts;
use std::sync::Arc;
use toml::Spanned;

/// What a site does with a connection once its handshake is over.
#[derive(Clone)]
pub enum Service {
    Relay {
        upstream: Arc<Upstream>,
        access: Option<Arc<AccessRules>>,
        timeouts: Arc<RouteTimeouts>,
    },
    Web(Arc<HttpRouter>),
}

impl Service {
    pub(super) fn new(
        loading: &mut Loading<'_>,
        entry: &Spanned<Site>,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let (config, site) = (loading.config, entry.get_ref());
        let mut loader = ServiceLoader {
            loading,
            site,
            copied: forward_auth::copied_headers(site),
            site_script: None,
            upstreams,
        };
        // An error has the line of its route, if it is about one.
        let locate = |(route, error): (Option<usize>, _)| {
            let span = route.map_or(entry.span(), |route| site.routes[route].span());
            config.source.error(&span, error)
        };
        match site.is_relay() {
            true => loader.relay().map_err(|error| locate((None, error))),
            false => Ok(Self::Web(loader.router().map_err(locate)?.into())),
        }
    }

    pub fn router(&self) -> Option<Arc<HttpRouter>> {
        match self {
            Self::Relay { .. } => None,
            Self::Web(router) => Some(router.clone()),
        }
    }

    /// A line for each route, and where everything else goes.
    pub fn describe(&self) -> (Vec<String>, String) {
        match self {
            Self::Relay {
                upstream, access, ..
            } => {
                let mut line = upstream.to_string();
                line.extend(access.as_ref().map(|access| access.describe()));
                (Vec::new(), line)
            }
            Self::Web(router) => router.describe(),
        }
    }
}

/// Has the configuration's own files, and what the sites name.
pub fn secret_files(config: &Config) -> SecretFiles {
    let mut secrets = SecretFiles::default();
    config
        .source
        .paths()
        .for_each(|path| secrets.add_file(path));
    for site in config.sites.iter().map(Spanned::get_ref) {
        files::hide_sources(site, &config.folder, &mut secrets);
        (site.cert.0.iter()).for_each(|path| secrets.add_certificates(path));
        for (path, grant) in site.key.0.iter().filter_map(|key| key.0.named_file()) {
            match grant {
                Grant::FileOrFolder => secrets.add_certificates(&path),
                Grant::File | Grant::Listing => secrets.add_file(&path),
            }
        }
    }
    secrets
}

struct ServiceLoader<'a, 'b> {
    loading: &'a mut Loading<'b>,
    site: &'a Site,
    copied: CopiedHeaders,
    site_script: Option<Arc<RouteScript>>,
    upstreams: &'a mut Upstreams,
}

impl ServiceLoader<'_, '_> {
    fn relay(&mut self) -> Result<Service> {
        let options = self.site.options(&self.loading.config.folder);
        let route = (!self.site.routes.is_empty()).then_some("route");
        if let Some(name) = options.first_for_http().or(route) {
            bail!(
                "`{name}` is for HTTP, but this site passes bytes through; put http:// before its backend"
            );
        }
        Ok(Service::Relay {
            upstream: self.upstream(&options)?,
            access: (self.access(&RouteScope::default(), &options, &[], None)?).map(Arc::new),
            timeouts: timeouts(&[&options]).into(),
        })
    }

    fn router(&mut self) -> Result<HttpRouter, (Option<usize>, anyhow::Error)> {
        let (site, folder) = (self.site, &self.loading.config.folder);
        let of_site = site.options(folder);
        let unset = match site.routes.is_empty() {
            true => RouteHandler::Welcome,
            false => RouteHandler::NotFound,
        };
        let fallback = check_for_http(site)
            .and_then(|()| self.route(RouteScope::default(), &[&of_site], &unset, None))
            .map_err(|error| (None, error))?;
        let (mut routes, plain) = (Vec::new(), when::PlainRoutes::new(site));
        for entry in site.routes.iter().map(Spanned::get_ref) {
            let own = plain.layers(entry, folder);
            let layers = Vec::from_iter([&of_site].into_iter().chain(&own));
            let route = when::scope(entry)
                .and_then(|scope| self.route(scope, &layers, &fallback.handler, entry.internal));
            routes.push(route.map_err(|error| (Some(routes.len()), error))?);
        }
        HttpRouter::new(fallback, routes)
    }
}

fn last<'a, T>(layers: &[&'a Options], get: impl Fn(&'a Options) -> Option<T>) -> Option<T> {
    layers.iter().rev().find_map(|layer| get(layer))
}

fn check_for_http(site: &Site) -> Result<()> {
    let alpn = || site.alpn.0.iter().map(|protocol| protocol.0.as_str());
    if site.send_proxy.is_some()
        && site.to.0.is_empty()
        && (site.routes.iter()).all(|route| route.get_ref().to.0.is_empty())
    {
        bail!("`send_proxy` is for backends, but neither this site nor its routes have a `to`");
    } else if !alpn().all(|name| ALPN.contains(&name)) {
        bail!("the `alpn` of an HTTP site can hold only h3, h2, http/1.1 and http/1.0");
    } else if alpn().next().is_some() && alpn().all(|name| name == "h3") {
        bail!("clients learn of h3 over TCP, so add h2 or http/1.1 to `alpn`");
    }
    Ok(())
}

//! Turns a site's table into what serves its connections: a router, or a relay.

use super::{Loading, upstream};
use anyhow::{Result, bail};
use manyshake_config::rules::{Clients, Short, Switch};
use manyshake_config::site::{HeaderRules, Options, SiteTimeouts};
use manyshake_config::values::{List, Size, Time};
use manyshake_config::{Config, Site};
use manyshake_http::path;
use manyshake_os::reader::Grant;
use manyshake_upstream::{Scheme, Upstream, Upstreams};
use manyshake_web::{
    ALPN, AccessRules, AddressSet, BasicAuth, Buffering, FileServer, FixedReply, HeaderEdits,
    HeaderPolicy, HttpRouter, PasswordFile, RateLimiter, Redirect, Route, RouteHandler, RouteScope,
    RouteTimeouts, SecretFiles, SpoolSettings,
};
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
            upstreams,
        };
        // An error has the line of its route, if it is about one.
        let locate = |(route, error): (Option<usize>, _)| {
            let span = route.map_or(entry.span(), |route| site.routes[route].span());
            config.source.error(&span, error)
        };
        match (site.to.0.iter()).any(|backend| backend.0.url.scheme == Scheme::Tcp) {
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

/// Has the configuration's own file, and what the sites name.
pub fn secret_files(config: &Config) -> SecretFiles {
    let secrets = SecretFiles::default();
    config.source.path().inspect(|path| secrets.add_file(path));
    for site in config.sites.iter().map(Spanned::get_ref) {
        (site.cert.0.iter()).for_each(|path| secrets.add_certificates(path));
        for (path, grant) in site.key.0.iter().filter_map(|key| key.0.named_file()) {
            match grant {
                Grant::FileOrFolder => secrets.add_certificates(&path),
                Grant::File => secrets.add_file(&path),
            }
        }
    }
    secrets
}

struct ServiceLoader<'a, 'b> {
    loading: &'a mut Loading<'b>,
    site: &'a Site,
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
            access: (self.access(&RouteScope::default(), &options, &[])?).map(Arc::new),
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
            .and_then(|()| self.route(RouteScope::default(), &[&of_site], &unset))
            .map_err(|error| (None, error))?;
        let mut routes = Vec::new();
        for entry in site.routes.iter().map(Spanned::get_ref) {
            let scope = RouteScope {
                host: entry.host.clone().map(|host| host.0),
                prefix: path::normalize(entry.path.0.as_bytes()).into(),
            };
            let route = self.route(
                scope,
                &[&of_site, &entry.options(folder)],
                &fallback.handler,
            );
            routes.push(route.map_err(|error| (Some(routes.len()), error))?);
        }
        HttpRouter::new(fallback, routes)
    }

    /// `layers` are the site's options and then the route's own. If the last names no handler, it
    /// is `unset`.
    fn route(
        &mut self,
        scope: RouteScope,
        layers: &[&Options],
        unset: &RouteHandler,
    ) -> Result<Route> {
        let own = layers[layers.len() - 1];
        let mut handler = self.handler(&scope, own)?.unwrap_or_else(|| unset.clone());
        match (&mut handler, last(layers, |layer| layer.index.as_ref())) {
            (RouteHandler::Files(files), Some(index)) => {
                Arc::make_mut(files).set_index(&index.0)?
            }
            // A site may have it just for its routes.
            _ if own.index.is_some() && layers.len() > 1 => {
                bail!("`index` is for files, but this route has no `root`")
            }
            _ => {}
        }
        let access = self.access(&scope, own, handler.index())?;
        let mut route = Route::new(scope, handler, header_policy(layers)?, access);
        route.timeouts = timeouts(layers);
        match (&route.handler, last(layers, |layer| layer.buffer)) {
            (RouteHandler::Proxy(_), Some(true)) => route.buffering = Some(self.buffering(layers)?),
            _ if own.buffer == Some(true) && layers.len() > 1 => {
                bail!("`buffer` is for backends, but this route has no `to`")
            }
            _ => {}
        }
        Ok(route)
    }

    fn buffering(&self, layers: &[&Options]) -> Result<Buffering> {
        let config = self.loading.config;
        let folder = config
            .buffer_folder
            .as_ref()
            .map(|it| config.folder.join(it));
        let folder = folder.unwrap_or_else(std::env::temp_dir);
        if !folder.is_dir() {
            bail!(
                "`buffer` needs a folder for large bodies, and {} is none; set `buffer_folder`",
                folder.display()
            );
        }
        let max_disk_bytes = config.limits.buffer_files();
        let backends = last(layers, |layer| {
            Some(&layer.to.0).filter(|to| !to.is_empty())
        });
        Ok(Buffering {
            spool: Arc::new(SpoolSettings {
                folder,
                max_disk_bytes,
            }),
            passes_grpc: (backends.into_iter().flatten()).any(|it| it.0.url.scheme != Scheme::Http),
        })
    }

    fn handler(&mut self, scope: &RouteScope, own: &Options) -> Result<Option<RouteHandler>> {
        let has_to = !own.to.0.is_empty();
        if let Some(name) = own.first_for_backends().filter(|_| !has_to) {
            bail!("`{name}` belongs beside a `to`");
        }
        Ok(Some(match (has_to, &own.root, &own.redirect, &own.reply) {
            (true, None, None, None) => match self.upstream(own)? {
                upstream if upstream.is_http() => RouteHandler::Proxy(upstream),
                _ => bail!("a route's backend must speak HTTP: put http:// before it"),
            },
            (false, Some(root), None, None) if root.as_os_str().is_empty() => {
                bail!("`root` is empty; give a folder")
            }
            (false, Some(root), None, None) => {
                let secrets = self.loading.secrets.clone();
                RouteHandler::Files(FileServer::new(root, scope.stem(), secrets)?.into())
            }
            (false, None, Some(Short(it)), None) => {
                let prefix = it.keep_path.unwrap_or(true).then(|| scope.stem());
                RouteHandler::Redirect(Redirect::new(&it.to, it.status, prefix)?.into())
            }
            (false, None, None, Some(Short(it))) => {
                let reply = FixedReply::new(it.status.unwrap_or(200), it.body.clone())?;
                RouteHandler::Reply(reply.into())
            }
            (false, None, None, None) => return Ok(None),
            (true, Some(_), ..) => bail!("give `to` or `root`, not both"),
            _ => bail!("give only one of `to`, `root`, `redirect` and `reply`"),
        }))
    }

    fn upstream(&mut self, options: &Options) -> Result<Arc<Upstream>> {
        let settings = upstream::settings(options, self.site.send_proxy)?;
        self.upstreams.get(settings, self.loading)
    }

    /// `None` if `own` has no such rule. `index` is that of the files in `scope`.
    fn access(
        &mut self,
        scope: &RouteScope,
        own: &Options,
        index: &[String],
    ) -> Result<Option<AccessRules>> {
        let set = |list: &List<Clients>| AddressSet::new(list.0.iter().flat_map(|it| &it.0));
        let (allow, deny) = (own.allow.as_ref().map(set), own.deny.as_ref().map(set));
        let mut rules = AccessRules::new(scope, index, allow, deny)?;
        // The same from one load to the next, and different for each site and route.
        let key = (&self.site.names.0, &self.site.cert.0, scope);
        rules.rate_limit = own.rate_limit.as_ref().map(|Switch(limit)| {
            limit.map(|it| RateLimiter::new(it.rate.count, it.rate.period, it.burst, key))
        });
        rules.max_body_bytes =
            (own.max_body_bytes.as_ref()).map(|Switch(size)| size.map(|Size(bytes)| bytes));
        if let Some(Switch(auth)) = &own.basic_auth {
            let Loading {
                previous,
                passwords,
                loader,
                ..
            } = &mut *self.loading;
            let earlier = previous.map(|loaded| &loaded.passwords);
            let auth = auth.as_ref().map(|auth| {
                let users = || PasswordFile::load(&auth.file, passwords, earlier, loader);
                BasicAuth::new(auth.realm.as_deref(), users)
            });
            rules.basic_auth = Some(auth.transpose()?);
        }
        Ok((!rules.is_empty()).then_some(rules))
    }
}

/// Edits add up over `layers`. Of the other options, the last that is set counts.
fn header_policy(layers: &[&Options]) -> Result<HeaderPolicy> {
    let hints = last(layers, |layer| layer.early_hints.as_ref()).map_or(&[][..], |list| &list.0);
    let mut policy = HeaderPolicy {
        has_own_request_edits: layers[1..]
            .iter()
            .any(|own| !own.request_headers.is_empty()),
        forwarding_headers: last(layers, |layer| layer.forwarding_headers).unwrap_or(true),
        via: last(layers, |layer| layer.via).unwrap_or(false),
        early_hints: hints.iter().map(|hint| hint.0.clone()).collect(),
        early_hints_http1: last(layers, |layer| layer.early_hints_http1).unwrap_or(false),
        server_timing: last(layers, |layer| layer.server_timing).unwrap_or(false),
        ..HeaderPolicy::default()
    };
    for layer in layers {
        let mut request = layer.request_headers.clone();
        let hosts = (request.set).extract_if(.., |name, _| name.0.eq_ignore_ascii_case("host"));
        for (_, mut values) in hosts {
            policy.host = values.0.pop().map(|host| host.0);
        }
        add_edits(&mut policy.request, &request)?;
        add_edits(&mut policy.response, &layer.response_headers)?;
    }
    Ok(policy)
}

fn timeouts(layers: &[&Options]) -> RouteTimeouts {
    let get =
        |one: fn(&SiteTimeouts) -> Option<Time>| Some(last(layers, |it| one(&it.timeouts))?.0);
    RouteTimeouts {
        connect: get(|set| set.connect),
        request_body: get(|set| set.request_body),
        first_byte: get(|set| set.first_byte),
        idle: get(|set| set.idle),
    }
}

fn add_edits(edits: &mut HeaderEdits, rules: &HeaderRules) -> Result<()> {
    for name in rules.remove.0.iter().chain(rules.set.keys()) {
        edits.remove(&name.0)?;
    }
    for (name, values) in rules.set.iter().chain(&rules.add) {
        edits.add(&name.0, values.0.iter().map(|value| value.0.as_str()))?;
    }
    Ok(())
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

//! What becomes of a site's connections.

use super::Loading;
use crate::config;
use crate::config::values::ProxyVersion;
use crate::web::guard::{Guard, Watching};
use crate::web::{self, routes::Routes};
use anyhow::{Result, bail};
use manyshake_upstream::Scheme;
use manyshake_upstream::{Upstream, Upstreams};
use std::sync::Arc;
use toml::Spanned;

/// What a site does with a connection once its handshake is over.
#[derive(Clone)]
pub enum Service {
    Relay {
        upstream: Arc<Upstream>,
        send_proxy: Option<ProxyVersion>,
        guard: Option<Arc<Guard>>,
    },
    Web(Arc<Routes>),
}

impl Service {
    pub(super) fn new(
        loading: &mut Loading<'_>,
        entry: &Spanned<config::Site>,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let (config, site) = (loading.config, entry.get_ref());
        let located = |error| config.source.error(&entry.span(), error);
        if (site.to.0.iter()).any(|backend| backend.0.url.scheme == Scheme::Tcp) {
            return Self::relay(loading, site, upstreams).map_err(located);
        }
        check_for_http(site).map_err(located)?;
        Ok(Self::Web(Routes::new(loading, entry, upstreams)?.into()))
    }

    fn relay(
        loading: &mut Loading<'_>,
        site: &config::Site,
        upstreams: &mut Upstreams,
    ) -> Result<Self> {
        let options = site.options(&loading.config.folder);
        let route = (!site.routes.is_empty()).then_some("route");
        if let Some(name) = options.first_for_http().or(route) {
            bail!(
                "`{name}` is for HTTP, but this site passes bytes through; put http:// before its backend"
            );
        }
        Ok(Self::Relay {
            upstream: super::upstream::group(upstreams, &options)?,
            guard: Guard::new(loading, site, &Default::default(), &options, &[])?.map(Arc::new),
            send_proxy: site.send_proxy,
        })
    }

    /// A line for each route, and where everything else goes.
    pub fn describe(&self) -> (Vec<String>, String) {
        match self {
            Self::Relay {
                upstream,
                send_proxy,
                guard,
            } => {
                let mut line = upstream.to_string();
                line.extend(
                    send_proxy.map(|version| format!(", with PROXY protocol {}", version as u8)),
                );
                line.extend(
                    guard
                        .as_ref()
                        .map(|guard| Watching::alone(guard).to_string()),
                );
                (Vec::new(), line)
            }
            Self::Web(routes) => routes.describe(),
        }
    }
}

fn check_for_http(site: &config::Site) -> Result<()> {
    let alpn = || site.alpn.0.iter().map(|protocol| protocol.0.as_str());
    if site.send_proxy.is_some() {
        bail!(
            "`send_proxy` needs a TCP backend; an HTTP one is told the client in X-Forwarded-For"
        );
    } else if !alpn().all(|name| web::ALPN.contains(&name)) {
        bail!("the `alpn` of an HTTP site can hold only h3, h2, http/1.1 and http/1.0");
    } else if alpn().next().is_some() && alpn().all(|name| name == "h3") {
        bail!("clients learn of h3 over TCP, so add h2 or http/1.1 to `alpn`");
    }
    Ok(())
}

//! What becomes of a site's connections.

use super::Loading;
use crate::config;
use crate::config::target::Scheme;
use crate::config::values::ProxyVersion;
use crate::upstream::{Upstream, Upstreams};
use crate::web::guard::{Guard, Watching};
use crate::web::{self, routes::Routes};
use anyhow::Result;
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
        let fail = |message: &str| Err(config.source.error(&entry.span(), message));
        if !site
            .to
            .0
            .iter()
            .any(|backend| backend.url.scheme == Scheme::Tcp)
        {
            if site.send_proxy.is_some() {
                return fail(
                    "`send_proxy` needs a TCP backend; an HTTP one is told the client in X-Forwarded-For",
                );
            } else if !site
                .alpn
                .0
                .iter()
                .all(|protocol| web::ALPN.contains(&protocol.0.as_str()))
            {
                return fail(
                    "the `alpn` of an HTTP site can hold only h3, h2, http/1.1 and http/1.0",
                );
            } else if !site.alpn.0.is_empty() && site.alpn.0.iter().all(|name| name.0 == "h3") {
                return fail("clients learn of h3 over TCP, so add h2 or http/1.1 to `alpn`");
            }
            return Routes::new(loading, entry, upstreams)
                .map(Arc::new)
                .map(Self::Web);
        }
        let options = site.options(&config.folder);
        if let Some(name) = options
            .first_for_http()
            .or((!site.routes.is_empty()).then_some("route"))
        {
            return fail(&format!(
                "`{name}` is for HTTP, but this site passes bytes through; put http:// before its backend"
            ));
        }
        let upstream = upstreams
            .get(&options)
            .map_err(|error| config.source.error(&entry.span(), error))?;
        let guard = Guard::new(loading, site, &Default::default(), &options, &[])
            .map_err(|error| config.source.error(&entry.span(), error))?;
        Ok(Self::Relay {
            guard: guard.map(Arc::new),
            upstream,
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

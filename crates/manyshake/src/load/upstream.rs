//! The settings of groups of backends.

use super::Loading;
use anyhow::Result;
use manyshake_config::site::Options;
use manyshake_config::values::Name;
use manyshake_upstream::{ConnectOptions, HealthCheck, Upstream, UpstreamSettings, Upstreams};
use std::sync::Arc;

/// No groups yet.
pub fn registry(loading: &Loading<'_>) -> Upstreams {
    let connect = ConnectOptions {
        timeout: loading.config.timeouts.connect.0,
        keepalive: loading.config.timeouts.keepalive.0,
        head_bytes: loading.config.max_header_bytes.0,
    };
    let earlier = loading.previous.map(|old| &old.server.upstreams);
    let mut upstreams = Upstreams::new(connect, earlier);
    if let Some(earlier) = earlier.filter(|_| loading.is_refresh) {
        upstreams.keep_trust(earlier);
    }
    upstreams
}

/// The group that `options` describe. Their `to` is not empty.
pub fn group(upstreams: &mut Upstreams, options: &Options) -> Result<Arc<Upstream>> {
    let text = |name: &Option<Name>| name.as_ref().map(|name| name.0.to_string());
    upstreams.get(UpstreamSettings {
        backends: options.to.0.iter().map(|it| it.0.clone()).collect(),
        balance: options.balance.unwrap_or_default().0,
        health_check: options.health_check.as_ref().map(|check| HealthCheck {
            path: check.path.clone().map(|path| path.0),
            host: text(&check.host),
            interval: check.interval.0,
        }),
        ca: options.backend_ca.clone(),
        server_name: text(&options.backend_name),
    })
}

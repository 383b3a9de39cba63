//! The settings of groups of backends.

use super::Loading;
use anyhow::{Result, bail};
use manyshake_config::backend;
use manyshake_config::site::Options;
use manyshake_config::values::ProxyVersion;
use manyshake_net::proxy_protocol::Version;
use manyshake_upstream::{
    BackendTls, CheckKind, ConnectOptions, HealthCheck, StickyCookie, UpstreamSettings, Upstreams,
};

/// No groups yet.
pub fn registry(loading: &Loading<'_>) -> Upstreams {
    let connect = ConnectOptions {
        timeout: loading.config.timeouts.connect.0,
        keepalive: loading.config.timeouts.keepalive.0,
        head_bytes: loading.config.max_header_bytes.0,
    };
    Upstreams::new(connect, loading.previous.map(|old| &old.server.upstreams))
}

/// For `options` whose `to` is not empty.
pub fn settings(options: &Options, send_proxy: Option<ProxyVersion>) -> Result<UpstreamSettings> {
    Ok(UpstreamSettings {
        backends: options.to.0.iter().map(|it| it.0.clone()).collect(),
        balance: options.balance.clone().map(|it| it.0.0).unwrap_or_default(),
        sticky_cookie: options.sticky_cookie.clone().map(|cookie| StickyCookie {
            name: cookie.name.0,
            secret: cookie.secret.0,
        }),
        slow_start: options.slow_start.map(|time| time.0).unwrap_or_default(),
        health_check: options.health_check.clone().map(health_check).transpose()?,
        tls: BackendTls {
            ca: options.backend_ca.clone(),
            server_name: options.backend_name.as_ref().map(|it| it.0.to_string()),
            cert: options.backend_cert.clone(),
            key: options.backend_key.clone(),
            is_http1_only: options.backend_http2 == Some(false),
        },
        send_proxy: send_proxy.map(|version| match version {
            ProxyVersion::V1 => Version::V1,
            ProxyVersion::V2 => Version::V2,
        }),
    })
}

fn health_check(check: backend::HealthCheck) -> Result<HealthCheck> {
    Ok(HealthCheck {
        kind: match (check.path, check.grpc, check.service) {
            (None, false, None) => CheckKind::Connect,
            (Some(path), false, None) => CheckKind::Http(path.0),
            (None, true, service) => CheckKind::Grpc(service.map(|it| it.0).unwrap_or_default()),
            (_, false, Some(_)) => bail!("`health_check.service` needs `grpc = true` beside it"),
            (Some(_), true, _) => bail!("give `health_check` a `path` or `grpc`, not both"),
        },
        host: check.host.map(|name| name.0.to_string()),
        port: check.port.map(Into::into),
        tls: check.tls,
        interval: check.interval.0,
        is_required: check.required,
    })
}

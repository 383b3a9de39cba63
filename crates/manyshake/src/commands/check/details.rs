//! What `check` says beneath a site's or a route's backends, and of time limits.

use crate::load::Service;
use humantime::format_duration;
use manyshake_config::Timeouts;
use manyshake_config::tls::TlsMode;
use manyshake_upstream::{Balance, CheckKind, HashKey, HealthCheck, UpstreamSettings};
use manyshake_web::{Route, RouteTimeouts};
use std::time::Duration;

/// The lines for each route of a site with `tls`, and then for the site itself.
pub fn of_each(service: &Service, tls: TlsMode) -> Vec<Vec<String>> {
    let (upstream, timeouts) = match service {
        Service::Relay {
            upstream, timeouts, ..
        } => (upstream, timeouts),
        Service::Web(router) => {
            let of_route =
                |it: &Route| lines(it.handler.upstream().map(|to| to.settings()), &it.timeouts);
            return router.iter().map(of_route).collect();
        }
    };
    let advice = match tls {
        TlsMode::On | TlsMode::Off => "; to proxy HTTP, put http:// before the backend",
        TlsMode::Passthrough | TlsMode::Postgres => "",
    };
    let mut all = vec![format!("passes bytes through unread{advice}")];
    all.extend(lines(Some(upstream.settings()), timeouts));
    vec![all]
}

fn lines(backends: Option<&UpstreamSettings>, own: &RouteTimeouts) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(settings) = backends {
        let has_several = settings.backends.len() > 1;
        let is_chosen = settings.balance != Balance::default();
        lines.extend((has_several || is_chosen).then(|| balance(settings)));
        let passive = || "health check: none; a backend that fails is set aside".into();
        let check = settings.health_check.as_ref().map(health_check);
        lines.extend(check.or(has_several.then(passive)));
    }
    let own = list([
        ("connect", own.connect),
        ("request_body", own.request_body),
        ("first_byte", own.first_byte),
        ("idle", own.idle),
    ]);
    lines.extend((!own.is_empty()).then(|| format!("timeouts: {own}")));
    lines
}

/// The server's, on a few lines.
pub fn timeouts(all: &Timeouts) -> [String; 3] {
    let set =
        |limits: [(&'static str, Duration); 4]| list(limits.map(|(name, time)| (name, Some(time))));
    [
        set([
            ("handshake", all.handshake.0),
            ("first_request", all.first_request.0),
            ("request_head", all.request_head.0),
            ("request_body", all.request_body.0),
        ]),
        set([
            ("connect", all.connect.0),
            ("first_byte", all.first_byte.0),
            ("send", all.send()),
            ("idle", all.idle.0),
        ]),
        set([
            ("backend_idle", all.backend_idle.0),
            ("keepalive", all.keepalive.0),
            ("drain_delay", all.drain_delay.0),
            ("shutdown", all.shutdown.0),
        ]),
    ]
}

fn list(limits: [(&str, Option<Duration>); 4]) -> String {
    let shown =
        |(name, time): (&str, Option<Duration>)| Some(format!("{name} {}", format_duration(time?)));
    let limits: Vec<_> = limits.into_iter().filter_map(shown).collect();
    limits.join(", ")
}

fn balance(settings: &UpstreamSettings) -> String {
    let mut line = match &settings.balance {
        Balance::RoundRobin => "balance: round-robin".into(),
        Balance::LeastConnections => "balance: least-connections".into(),
        Balance::Hash(key) => format!("balance: by a hash of {}", hash_key(key)),
    };
    let weights = || settings.backends.iter().map(|backend| backend.weight);
    if weights().any(|weight| weight != 1) {
        let weights: Vec<_> = weights().map(|weight| weight.to_string()).collect();
        line += &format!(", with weights {}", weights.join(":"));
    }
    if !settings.slow_start.is_zero() {
        line += &format!(", slow start over {}", format_duration(settings.slow_start));
    }
    line
}

fn hash_key(key: &HashKey) -> String {
    match key {
        HashKey::ClientAddress => "client.address".into(),
        HashKey::Host => "request.host".into(),
        HashKey::Path => "request.path".into(),
        HashKey::Url => "request.url".into(),
        HashKey::Header(name) => format!("header.{name}"),
        HashKey::Cookie(name) => format!("cookie.{name}"),
    }
}

fn health_check(check: &HealthCheck) -> String {
    let mut line = match &check.kind {
        CheckKind::Connect => "health check: a connection".into(),
        CheckKind::Http(path) => format!("health check: GET {path}"),
        CheckKind::Grpc(service) => format!("health check: gRPC {service}")
            .trim_end()
            .to_owned(),
    };
    line.extend(check.host.as_ref().map(|host| format!(" for {host}")));
    line.extend(check.port.map(|port| format!(" on port {port}")));
    line.extend(
        check
            .tls
            .map(|has_tls| if has_tls { " with TLS" } else { " without TLS" }),
    );
    line += &format!(" every {}", format_duration(check.interval));
    line.extend(check.is_required.then_some(", required"));
    line
}

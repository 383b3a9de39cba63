//! `forward_auth`.

use super::ServiceLoader;
use anyhow::{Result, anyhow, bail};
use manyshake_config::forward_auth as config;
use manyshake_template::UrlTemplate;
use manyshake_upstream::{BackendTls, Scheme, UpstreamSettings};
use manyshake_web::{CopiedHeaders, ForwardAuth, HeaderEdits, RouteScope, SignIn};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

impl ServiceLoader<'_, '_> {
    pub(super) fn forward_auth(
        &mut self,
        scope: &RouteScope,
        rule: &config::ForwardAuth,
    ) -> Result<ForwardAuth> {
        let urls = &rule.url.0;
        let Some(first) = urls.first() else {
            bail!("`forward_auth` needs a `url`, such as http://127.0.0.1:9091/verify");
        };
        let has_tls = urls.iter().any(|url| url.backend.scheme == Scheme::Https);
        if urls.iter().any(|url| url.target != first.target) {
            bail!("each `forward_auth.url` must have the same path and query");
        } else if !has_tls && (rule.ca.is_some() || rule.server_name.is_some()) {
            bail!("`forward_auth.ca` and `forward_auth.server_name` need an https:// `url`");
        }
        let mut copied = CopiedHeaders::default();
        rule.copied().try_for_each(|(_, name)| copied.add(name))?;
        let (mut edits, mut host) = (HeaderEdits::for_requests(), None);
        for (name, value) in &rule.headers {
            scope.check_groups(&value.0)?;
            if name.0.eq_ignore_ascii_case("host") {
                host = Some(value.0.clone());
                continue;
            }
            edits.remove(&name.0)?;
            edits.add(
                &name.0,
                [&value.0]
                    .into_iter()
                    .filter(|it| it.as_literal() != Some("")),
            )?;
        }
        let settings = UpstreamSettings {
            backends: urls.iter().map(|url| url.backend.clone().into()).collect(),
            tls: BackendTls {
                ca: rule.ca.clone(),
                server_name: rule.server_name.as_ref().map(|it| it.0.to_string()),
                ..BackendTls::default()
            },
            ..UpstreamSettings::default()
        };
        Ok(ForwardAuth {
            upstream: self.upstreams.get(settings, self.loading)?,
            target: first.target.clone(),
            host,
            edits,
            copied: rule.copied().map(|(a, b)| (a.into(), b.into())).collect(),
            sign_in: sign_in(scope, &rule.sign_in)?,
            timeout: rule.timeout.map_or(TIMEOUT, |time| time.0),
            site_names: self.site.names.0.iter().map(|it| it.0.clone()).collect(),
        })
    }
}

/// Those of `site` and of all its routes. A bad name is left for its own rule to report.
pub(super) fn copied_headers(site: &manyshake_config::Site) -> CopiedHeaders {
    let of_routes = site
        .routes
        .iter()
        .map(|route| &route.get_ref().forward_auth);
    let rules = of_routes.chain([&site.forward_auth]).flatten();
    let mut copied = CopiedHeaders::default();
    for (_, name) in rules
        .flat_map(|rule| &rule.0)
        .flat_map(config::ForwardAuth::copied)
    {
        let _ = copied.add(name);
    }
    copied
}

fn sign_in(scope: &RouteScope, setting: &config::SignIn) -> Result<Option<SignIn>> {
    Ok(match setting {
        config::SignIn::Off => None,
        config::SignIn::Given => Some(SignIn::Given),
        config::SignIn::Url(text) => {
            scope.check_groups(&text.0)?;
            let url = UrlTemplate::new(&text.0);
            let url = url.map_err(|what| anyhow!("give `forward_auth.sign_in` {what}"))?;
            Some(SignIn::Url(url.into()))
        }
    })
}

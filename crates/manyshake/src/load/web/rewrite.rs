//! A route's `rewrite` and `response_cookies`.

use super::last;
use anyhow::{Result, bail};
use manyshake_config::rules::Switch;
use manyshake_config::site::Options;
use manyshake_web::{CookieFlags, Destination, Rewrite, RouteScope};

/// A site's goes with its `to` or `root`, so only a route that has neither inherits it.
pub(super) fn load(scope: &RouteScope, layers: &[&Options]) -> Result<Option<Rewrite>> {
    let own = layers[layers.len() - 1];
    let answers = |layer: &Options| layer.redirect.is_some() || layer.reply.is_some();
    let has_origin = !own.to.0.is_empty() || own.root.is_some();
    let (given, scope) = match &own.rewrite {
        Some(Switch(Some(_))) if answers(own) || (!has_origin && answers(layers[0])) => {
            bail!("`rewrite` is for a `to` or a `root`; a `redirect` takes the new path itself")
        }
        Some(Switch(given)) => (given.as_ref(), scope),
        None if has_origin || answers(own) => return refuse_slash(scope, own).map(|()| None),
        None => (
            layers[0].rewrite.as_ref().and_then(|it| it.0.as_ref()),
            &RouteScope::default(),
        ),
    };
    let Some(given) = given else {
        return Ok(None);
    };
    let to = (given.to.as_ref())
        .map(|to| Destination::new("rewrite", &to.0, scope, given.keep_path, given.keep_query));
    Rewrite::new(to.transpose()?, given.map_back).map(Some)
}

/// In nginx's `proxy_pass`, such a slash takes the place of the prefix.
fn refuse_slash(scope: &RouteScope, own: &Options) -> Result<()> {
    if !scope.stem().is_empty() && own.to.0.iter().any(|backend| backend.ends_in_slash()) {
        let prefix = String::from_utf8_lossy(&scope.prefix);
        bail!(
            "`to` ends in a slash, which in nginx would strip {prefix} but does nothing here; add \
             rewrite = \"/\" to strip it, or drop the slash to pass the path on as it is"
        );
    }
    Ok(())
}

/// A route's table replaces its site's.
pub(super) fn cookie_flags(layers: &[&Options]) -> Result<Option<CookieFlags>> {
    let Some(given) = last(layers, |layer| layer.response_cookies.as_ref()) else {
        return Ok(None);
    };
    let same_site = given.same_site.map(|it| it.0);
    if same_site == Some("None") && !given.secure {
        bail!(
            "browsers drop a cookie with SameSite=None unless `response_cookies` has secure = true"
        );
    }
    let attributes = [
        given.secure.then(|| "Secure".into()),
        given.http_only.then(|| "HttpOnly".into()),
        same_site.map(|value| format!("SameSite={value}")),
    ];
    let attributes: Vec<String> = attributes.into_iter().flatten().collect();
    let names = (given.names.as_ref()).map(|all| all.0.iter().map(|it| it.0.clone()).collect());
    Ok((!attributes.is_empty()).then_some(CookieFlags { attributes, names }))
}

//! Compiles one route out of its own options and its site's.

use super::headers::header_policy;
use super::{ServiceLoader, compress, error_pages, last, rewrite};
use anyhow::{Result, bail};
use manyshake_config::site::{Options, SiteTimeouts};
use manyshake_config::values::Time;
use manyshake_web::{Rewrite, Route, RouteHandler, RouteScope, RouteTimeouts};

impl ServiceLoader<'_, '_> {
    /// `layers` are the site's options and then the route's own. If the last names no handler, it
    /// is `unset`.
    pub(super) fn route(
        &mut self,
        scope: RouteScope,
        layers: &[&Options],
        unset: &RouteHandler,
        internal: Option<bool>,
    ) -> Result<Route> {
        let own = layers[layers.len() - 1];
        let rewrite = rewrite::load(&scope, layers)?;
        // After a rewrite, the root stands for the top of the new path.
        let mount = match rewrite.as_ref().is_some_and(Rewrite::changes_path) {
            true => &[],
            false => scope.stem(),
        };
        let handler = self.handler(&scope, own)?.unwrap_or_else(|| unset.clone());
        let handler = self.with_files(handler, (&scope, mount), layers)?;
        let access = self.access(&scope, own, handler.index(), internal)?;
        let mut headers = header_policy(&scope, layers)?;
        headers.cookies = rewrite::cookie_flags(layers)?;
        headers.server_name = (self.site.names.0.first()).map(|name| name.0.to_string().into());
        headers.copied = self.copied.clone();
        headers.compress = compress::settings(layers);
        headers.error_pages = error_pages::load(self.loading, layers)?;
        let mut route = Route::new(scope, handler, headers, access);
        route.script = self.script(layers)?;
        route.rewrite = rewrite.map(Box::new);
        route.timeouts = timeouts(layers);
        match (&route.handler, last(layers, |layer| layer.buffer)) {
            (RouteHandler::Proxy(_), Some(true)) => route.buffering = Some(self.buffering(layers)?),
            (handler, _) if handler.upstream().is_some() => {}
            _ if own.buffer == Some(true) && layers.len() > 1 => {
                bail!("`buffer` is for backends, but this route has no `to`")
            }
            _ => {}
        }
        Ok(route)
    }
}

pub(super) fn timeouts(layers: &[&Options]) -> RouteTimeouts {
    let get =
        |one: fn(&SiteTimeouts) -> Option<Time>| Some(last(layers, |it| one(&it.timeouts))?.0);
    RouteTimeouts {
        connect: get(|set| set.connect),
        request_body: get(|set| set.request_body),
        first_byte: get(|set| set.first_byte),
        idle: get(|set| set.idle),
    }
}

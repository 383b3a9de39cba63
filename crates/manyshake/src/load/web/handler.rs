//! What answers a route's requests: its `to`, `root`, `redirect` or `reply`.

use super::ServiceLoader;
use crate::load::upstream;
use anyhow::{Result, bail};
use manyshake_config::rules::Short;
use manyshake_config::site::Options;
use manyshake_upstream::Upstream;
use manyshake_web::{Destination, FixedReply, Redirect, RouteHandler, RouteScope};
use std::sync::Arc;

impl ServiceLoader<'_, '_> {
    /// Without any `root`, which [`Self::with_files`] adds.
    pub(super) fn handler(
        &mut self,
        scope: &RouteScope,
        own: &Options,
    ) -> Result<Option<RouteHandler>> {
        let has_to = !own.to.0.is_empty();
        if let Some(name) = own.first_for_backends().filter(|_| !has_to) {
            bail!("`{name}` belongs beside a `to`");
        }
        Ok(Some(match (has_to, &own.root, &own.redirect, &own.reply) {
            (true, _, None, None) => match self.upstream(own)? {
                upstream if upstream.is_http() => RouteHandler::Proxy(upstream),
                _ => bail!("a route's `to` must speak HTTP: put http:// before it"),
            },
            (false, Some(_), None, None) => RouteHandler::NotFound,
            (false, None, Some(Short(it)), None) => {
                let to = Destination::new("redirect", &it.to.0, scope, it.keep_path, it.keep_query);
                RouteHandler::Redirect(Redirect::new(to?, it.status)?.into())
            }
            (false, None, None, Some(Short(it))) => {
                let body = it.body.as_ref().map(|body| &body.0);
                body.map_or(Ok(()), |body| scope.check_groups(body))?;
                let reply = FixedReply::new(it.status.unwrap_or(200), body)?;
                RouteHandler::Reply(reply.into())
            }
            (false, None, None, None) => return Ok(None),
            _ => bail!("give only one of `redirect`, `reply`, and `to` or `root`"),
        }))
    }

    pub(super) fn upstream(&mut self, options: &Options) -> Result<Arc<Upstream>> {
        let settings = upstream::settings(options, self.site.send_proxy)?;
        self.upstreams.get(settings, self.loading)
    }
}

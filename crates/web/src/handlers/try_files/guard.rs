//! The rules of the file or script that a request is led to.

use crate::access::{self, Repeat};
use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::Downstream;
use crate::route::Route;
use crate::router::HttpRouter;
use manyshake_http::Request;
use manyshake_net::ConnectionInfo;

/// Where a request has come from, and who has let it in.
#[derive(Clone, Copy)]
pub struct RouteContext<'p, 'a> {
    pub context: &'a WebContext,
    pub router: &'a HttpRouter,
    pub route: &'a Route,
    pub peer: (&'p ConnectionInfo, &'p Downstream),
}

impl<'a> RouteContext<'_, 'a> {
    /// Whether a request may have to pass more than it has, for the file at `path`.
    pub(super) fn may_guard(&self, path: &[u8], request: &Request) -> bool {
        let asked = request.path().as_bytes();
        self.router.has_access_rules() && (path != asked || asked.contains(&b'%'))
    }

    /// Applies those that the request's own route has not lifted. An `internal` path is open if it
    /// `is_named` by the route's `fallback`. `None` if the client has been refused, or has left.
    pub(super) async fn admit(
        &self,
        url: &str,
        is_named: bool,
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<()> {
        let state = client.state.get_or_insert_default();
        let was_internal = state.is_internal;
        state.is_internal |= is_named;
        for rules in self.router.rules_of_file(self.route, url, request) {
            access::admit_again(
                rules,
                Repeat::None,
                self.context,
                self.peer,
                request,
                client,
            )
            .await?;
        }
        client.state.as_mut()?.is_internal = was_internal;
        Some(())
    }
}

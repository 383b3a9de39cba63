//! A route, and the phases through which it takes a request.

use crate::access::{self, AccessRules, MatchedRules, Repeat};
use crate::context::{RouteTimeouts, WebContext};
use crate::explain;
use crate::filters::{FilteredClient, Withheld};
use crate::handlers::RouteHandler;
use crate::handlers::proxy::Buffering;
use crate::headers::{Downstream, HeaderPolicy};
use crate::internal_redirect;
use crate::rewrite::{self, Rewrite};
use crate::router::{FileAlias, HttpRouter};
use crate::scope::RouteScope;
use crate::script::RouteScript;
use bytes::Bytes;
use manyshake_http::{Cause, Channel, Client, Error, Request, Response};
use manyshake_net::ConnectionInfo;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::sync::Arc;

/// What a site or a `[[site.route]]` is compiled to.
pub struct Route {
    pub(crate) scope: RouteScope,
    /// What answers its requests.
    pub handler: RouteHandler,
    /// What sees its requests first, and their responses.
    pub script: Option<Arc<RouteScript>>,
    /// What it makes of a target before that.
    pub rewrite: Option<Box<Rewrite>>,
    /// Its time limits.
    pub timeouts: RouteTimeouts,
    /// Whether whole bodies are spooled.
    pub buffering: Option<Buffering>,
    pub(crate) headers: HeaderPolicy,
    /// Its own, until the router takes them.
    pub(crate) access: Option<Box<AccessRules>>,
    /// The router fills these in.
    pub(crate) aliases: Vec<FileAlias>,
    pub(crate) is_internal: bool,
}

impl Route {
    /// `access` are the rules that it sets itself.
    pub fn new(
        scope: RouteScope,
        handler: RouteHandler,
        mut headers: HeaderPolicy,
        access: Option<AccessRules>,
    ) -> Self {
        headers.conditions = scope.when.clone();
        let access = access.map(Box::new);
        Self {
            scope,
            handler,
            script: None,
            rewrite: None,
            aliases: Vec::new(),
            is_internal: false,
            timeouts: RouteTimeouts::default(),
            buffering: None,
            headers,
            access,
        }
    }

    /// Whether only a backend's `X-Accel-Redirect` reaches it.
    pub fn is_internal(&self) -> bool {
        self.is_internal
    }

    pub(crate) fn changes_path(&self) -> bool {
        self.rewrite.as_ref().is_some_and(|it| it.changes_path())
    }

    /// Tells its backends from all others. A route without any stands for itself.
    pub(crate) fn backend_id(&self) -> usize {
        match self.handler.upstream() {
            Some(upstream) => Arc::as_ptr(upstream).addr(),
            None => std::ptr::from_ref(self).addr(),
        }
    }

    /// Returns the status that says why, if the response was cut short and its client had not left.
    /// A phase that few routes have is boxed, so that the others' requests have no room for it.
    pub(crate) async fn serve<'a>(
        &'a self,
        context: &'a WebContext,
        router: &'a HttpRouter,
        peer: (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<u16> {
        explain::note("route", || match self.scope.prefix.is_empty() {
            true => format!("none, so the site's own: {}", self.handler),
            false => format!("{} to {}", self.scope, self.handler),
        });
        self.render_response_headers(context, peer, request, client);
        if router.has_access_rules() {
            let mut matched = MatchedRules::find(&router.access, request, request.path());
            if client.is_redirected() {
                matched = matched.map(|matched| client.still_due(matched, Repeat::Lifted, request));
            }
            if matched.as_ref().is_none_or(|matched| !matched.is_empty()) {
                Box::pin(access::admit(matched, context, peer, request, client)).await?;
            }
        }
        if let Some(script) = &self.script {
            explain::note("script", || script);
            Box::pin(script.run(&self.handler, context, peer, request, client)).await?;
        }
        if self.rewrite.is_some() || client.is_rewritten() || !self.aliases.is_empty() {
            Box::pin(rewrite::run(self, context, router, peer, request, client)).await?;
        }
        if client.user().is_some() {
            self.render_response_headers(context, peer, request, client);
        }
        if self.headers.has_request_variables() {
            let variables = client.variables(context, peer, request);
            let Some(values) = self.headers.render_request(&variables) else {
                client.reply(Response::error(400, Cause::BadRewrite)).await;
                return None;
            };
            client.state.get_or_insert_default().request_values = values;
        }
        if let Some(hints) = self.headers.early_hints(request) {
            client.respond(hints);
            poll_fn(|cx| client.poll_flush(cx)).await.ok()?;
        }
        if router.has_internal_routes() && self.handler.upstream().is_some() {
            client.interceptor().redirectable = Some(request.clone().into());
        }
        if let Some(buffering) = &self.buffering {
            let pause = context.timeouts(&self.timeouts).request_body;
            Box::pin(buffering.begin(request, client, pause)).await?;
        }
        if let Some(interceptor) = &mut client.interceptor {
            interceptor.is_at_handler = true;
        }
        let cut = self
            .run_handler(context, router, peer, request, client)
            .await;
        if let Some(withheld) = client
            .interceptor
            .as_mut()
            .and_then(|it| it.take_withheld())
        {
            return Box::pin(answer_instead(withheld, context, router, peer, client)).await;
        }
        if cut.is_some() || client.buffers.is_none() {
            return cut;
        }
        // The backend is free, and the client has yet to take the rest.
        match poll_fn(|cx| client.poll_drain(cx)).await {
            Err(Error::Io(error)) if error.kind() == ErrorKind::TimedOut => Some(408),
            _ => None,
        }
    }

    /// Ahead of the response, since a handler changes the request, and a refusal has them too.
    fn render_response_headers(
        &self,
        context: &WebContext,
        peer: (&ConnectionInfo, &Downstream),
        request: &Request,
        client: &mut FilteredClient<'_>,
    ) {
        if self.headers.response.has_variables() {
            let values = (self.headers.response).render(&client.variables(context, peer, request));
            client.state.get_or_insert_default().response_values = values;
        }
    }
}

/// For a handler whose response has been kept from the client. Returns as [`Route::serve`] does.
async fn answer_instead<'a>(
    withheld: Withheld,
    context: &'a WebContext,
    router: &'a HttpRouter,
    peer: (&ConnectionInfo, &Downstream),
    client: &mut FilteredClient<'a>,
) -> Option<u16> {
    // If its exchange was cut short, that was our doing.
    client.record().and_then(|record| record.cause.take());
    match withheld {
        Withheld::Redirect(target, mut request) => {
            internal_redirect::follow(&target, context, router, peer, &mut request, client).await
        }
        Withheld::Bodiless(head) => {
            // That has been applied.
            client.map_back = None;
            client.reply((*head, Bytes::new())).await;
            None
        }
        Withheld::Failure(cause) => {
            client.reply(Response::error(500, cause)).await;
            None
        }
    }
}

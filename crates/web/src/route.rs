//! A route, and the phases through which it takes a request.

use crate::access::{self, AccessIndex, AccessRules, MatchedRules};
use crate::context::{RouteTimeouts, WebContext};
use crate::filters::FilteredClient;
use crate::handlers::RouteHandler;
use crate::handlers::proxy::Buffering;
use crate::headers::{Downstream, HeaderPolicy};
use crate::scope::RouteScope;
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
    /// Its time limits.
    pub timeouts: RouteTimeouts,
    /// Whether whole bodies are spooled.
    pub buffering: Option<Buffering>,
    pub(crate) headers: HeaderPolicy,
    /// Its own, until the router takes them.
    pub(crate) access: Option<Box<AccessRules>>,
}

impl Route {
    /// `access` are the rules that it sets itself.
    pub fn new(
        scope: RouteScope,
        handler: RouteHandler,
        headers: HeaderPolicy,
        access: Option<AccessRules>,
    ) -> Self {
        let access = access.map(Box::new);
        Self {
            scope,
            handler,
            timeouts: RouteTimeouts::default(),
            buffering: None,
            headers,
            access,
        }
    }

    /// Tells its backends from all others. A route without any stands for itself.
    pub(crate) fn backend_id(&self) -> usize {
        match &self.handler {
            RouteHandler::Proxy(upstream) => Arc::as_ptr(upstream).addr(),
            _ => std::ptr::from_ref(self).addr(),
        }
    }

    /// Returns the status that says why, if the response was cut short and its client had not left.
    /// A phase that few routes have is boxed, so that the others' requests have no room for it.
    pub(crate) async fn serve<'a>(
        &self,
        context: &'a WebContext,
        rules: &AccessIndex,
        peer: (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<u16> {
        self.render_response_headers(context, peer, request, client);
        if !rules.sets.is_empty() {
            let matched = MatchedRules::find(rules, request);
            if matched.as_ref().is_none_or(|matched| !matched.is_empty()) {
                Box::pin(access::admit(matched, context, peer, request, client)).await?;
            }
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
        if let Some(buffering) = &self.buffering {
            let pause = context.timeouts(&self.timeouts).request_body;
            Box::pin(buffering.begin(request, client, pause)).await?;
        }
        let cut = (self
            .handler
            .serve(context, &self.timeouts, peer, request, client))
        .await;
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

//! What answers a route's requests. Each handler has a file of its own.

pub mod fastcgi;
pub mod files;
pub mod proxy;
pub mod redirect;
pub mod reply;
pub mod try_files;
mod welcome;

use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::Downstream;
use crate::route::Route;
use crate::router::HttpRouter;
use files::FileServer;
use manyshake_http::{Cause, Request, Response};
use manyshake_net::ConnectionInfo;
use manyshake_upstream::Upstream;
use redirect::Redirect;
use reply::FixedReply;
use std::fmt;
use std::sync::Arc;
use try_files::{RouteContext, TryFiles};

/// One of the handlers, with its settings.
#[derive(Clone)]
pub enum RouteHandler {
    /// `to`.
    Proxy(Arc<Upstream>),
    /// `root`.
    Files(Arc<FileServer>),
    /// `root` beside `to`, `try_files`, `fallback` or `listing`; and FastCGI.
    TryFiles(Arc<TryFiles>),
    /// `redirect`.
    Redirect(Arc<Redirect>),
    /// `reply`.
    Reply(Arc<FixedReply>),
    /// The page of a site that has nothing to serve.
    Welcome,
    /// For what none of a site's routes takes.
    NotFound,
}

impl Route {
    /// Returns the status that says why, if the response was cut short and its client had not left.
    pub(crate) async fn run_handler<'a>(
        &'a self,
        context: &'a WebContext,
        router: &'a HttpRouter,
        peer: (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'a>,
    ) -> Option<u16> {
        let timeouts = &self.timeouts;
        let whole = match &self.handler {
            RouteHandler::Proxy(to) => {
                return proxy::serve(to, context, timeouts, peer, request, client).await;
            }
            RouteHandler::Files(files) => {
                return files.serve(context, timeouts, request, client).await;
            }
            RouteHandler::TryFiles(files) => {
                let at = RouteContext {
                    context,
                    router,
                    route: self,
                    peer,
                };
                return Box::pin(files.serve(at, request, client)).await;
            }
            RouteHandler::Redirect(redirect) => {
                redirect.response(&client.variables(context, peer, request))
            }
            RouteHandler::Reply(reply) => reply.response(&client.variables(context, peer, request)),
            RouteHandler::Welcome => welcome::response(request),
            RouteHandler::NotFound => Response::error(404, Cause::NoRoute),
        };
        client.reply(whole).await;
        None
    }
}

impl RouteHandler {
    /// Its backends, if it has any.
    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        match self {
            Self::Proxy(upstream) => Some(upstream),
            Self::TryFiles(it) => it.backend.as_ref(),
            _ => None,
        }
    }

    /// Its folder, if it has one.
    pub fn files(&self) -> Option<&FileServer> {
        match self {
            Self::Files(files) => Some(files),
            Self::TryFiles(it) => it.files.as_ref(),
            _ => None,
        }
    }

    /// Whether the two have a backend in common, or serve some of the same files.
    pub(crate) fn may_share_origin(&self, other: &Self) -> bool {
        let has_backend = |(a, b): (&Arc<Upstream>, &Arc<Upstream>)| {
            Arc::ptr_eq(a, b) || a.urls().any(|url| b.urls().any(|it| it.addr == url.addr))
        };
        let has_files = |(a, b): (&FileServer, &FileServer)| {
            let (a, b) = (a.mount().0, b.mount().0);
            a.starts_with(b) || b.starts_with(a)
        };
        (self.upstream().zip(other.upstream())).is_some_and(has_backend)
            || self.files().zip(other.files()).is_some_and(has_files)
    }

    /// The names of the files that a folder may stand for. A backend's are not known, and
    /// [`TryFiles`] applies the rules of whichever it finds.
    pub fn index(&self) -> &[String] {
        match self {
            Self::Files(files) => &files.index,
            _ => &[],
        }
    }
}

impl fmt::Display for RouteHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Proxy(upstream) => upstream.fmt(f),
            Self::Files(files) => files.fmt(f),
            Self::TryFiles(files) => files.fmt(f),
            Self::Redirect(redirect) => redirect.fmt(f),
            Self::Reply(reply) => reply.fmt(f),
            Self::Welcome => f.write_str("the built-in page"),
            Self::NotFound => f.write_str("404 Not Found"),
        }
    }
}

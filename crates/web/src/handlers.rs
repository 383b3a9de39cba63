//! What answers a route's requests. Each handler has a file of its own.

pub mod files;
pub mod proxy;
pub mod redirect;
pub mod reply;
mod welcome;

use crate::context::{RouteTimeouts, WebContext};
use crate::filters::FilteredClient;
use crate::headers::Downstream;
use files::FileServer;
use manyshake_http::{Cause, Request, Response};
use manyshake_net::ConnectionInfo;
use manyshake_upstream::Upstream;
use redirect::Redirect;
use reply::FixedReply;
use std::fmt;
use std::sync::Arc;

/// One of the handlers, with its settings.
#[derive(Clone)]
pub enum RouteHandler {
    /// `to`.
    Proxy(Arc<Upstream>),
    /// `root`.
    Files(Arc<FileServer>),
    /// `redirect`.
    Redirect(Arc<Redirect>),
    /// `reply`.
    Reply(Arc<FixedReply>),
    /// The page of a site that has nothing to serve.
    Welcome,
    /// For what none of a site's routes takes.
    NotFound,
}

impl RouteHandler {
    /// Returns the status that says why, if the response was cut short and its client had not left.
    pub(crate) async fn serve(
        &self,
        context: &WebContext,
        timeouts: &RouteTimeouts,
        peer: (&ConnectionInfo, &Downstream),
        request: &mut Request,
        client: &mut FilteredClient<'_>,
    ) -> Option<u16> {
        let whole = match self {
            Self::Proxy(to) => {
                return proxy::serve(to, context, timeouts, peer, request, client).await;
            }
            Self::Files(files) => return files.serve(context, timeouts, request, client).await,
            Self::Redirect(redirect) => {
                redirect.response(&client.variables(context, peer, request))
            }
            Self::Reply(reply) => reply.response(&client.variables(context, peer, request)),
            Self::Welcome => welcome::response(request),
            Self::NotFound => Response::error(404, Cause::NoRoute),
        };
        client.reply(whole).await;
        None
    }

    /// Its backends, if it has any.
    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        match self {
            Self::Proxy(upstream) => Some(upstream),
            _ => None,
        }
    }

    /// Its folder, if it has one.
    pub fn files(&self) -> Option<&FileServer> {
        match self {
            Self::Files(files) => Some(files),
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

    /// The names of the files that a folder may stand for. A backend's are not known.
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
            Self::Redirect(redirect) => redirect.fmt(f),
            Self::Reply(reply) => reply.fmt(f),
            Self::Welcome => f.write_str("the built-in page"),
            Self::NotFound => f.write_str("404 Not Found"),
        }
    }
}

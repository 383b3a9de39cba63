//! What keeps a request from a path that a rewrite or a script has given it. Its route stays, so
//! whatever hides that path from a backend has to be looked for again.

use super::{Choice, HttpRouter, escape};
use crate::access::ambiguous_path;
use crate::handlers::RouteHandler;
use crate::route::Route;
use bytes::Bytes;
use manyshake_http::{Cause, Request, Response, path};
use std::ptr;

impl HttpRouter {
    /// Fails with the answer if a route keeps the path of `request` from `chosen`.
    pub(crate) fn check_rewritten(
        &self,
        chosen: &Route,
        request: &Request,
    ) -> Result<(), Box<(Response, Bytes)>> {
        let path = request.path().as_bytes();
        let odd = match path::is_plain(path) {
            true => None,
            false if path::after_host(path).is_some() => return Err(ambiguous_path().into()),
            false => Some(path::readings(path).ok_or_else(ambiguous_path)?),
        };
        let host = self.trie.host(request.host_name());
        let find = |path: &[u8]| self.find(host.as_ref(), path, Choice::For(request));
        // The operator means to lead there, whatever a client may do by itself.
        let is_meant = |other: &Route| {
            let start = chosen.rewrite.as_ref().map_or("/", |it| it.fixed_start());
            ptr::eq(other, chosen) || ptr::eq(other, find(&path::normalize(start.as_bytes())))
        };
        let readings = odd.iter().flatten().map(Vec::as_slice);
        for other in readings.chain(odd.is_none().then_some(path)).map(find) {
            match &other.handler {
                RouteHandler::Reply(reply) if reply.status() >= 400 && !is_meant(other) => {
                    return Err(Response::error(reply.status(), Cause::FixedReply).into());
                }
                _ if escape::guards_headers(other, chosen)
                    && !other.changes_path()
                    && !is_meant(other) =>
                {
                    return Err(ambiguous_path().into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

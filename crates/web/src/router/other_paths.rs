//! What keeps a request from a file that it reaches without naming it.

use super::{ACCESS_RULES, Choice, HttpRouter, escape};
use crate::access::MatchedRules;
use crate::handlers::RouteHandler;
use crate::route::Route;
use manyshake_http::{Request, path};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

impl HttpRouter {
    /// A site that refuses `backup.tar.gz` must not serve it as the precompressed `backup.tar`.
    pub(super) fn keep_refused_archives(&self) {
        let refuses = |it: &&Route| matches!(&it.handler, RouteHandler::Reply(reply) if reply.status() >= 400);
        let replies = self
            .routes
            .iter()
            .filter(refuses)
            .map(|it| it.scope.to_string());
        let mut scopes = replies.chain(self.access.sets.iter().map(|it| it.scope.to_string()));
        let is_coding = |word: &str| {
            ["gz", "br", "zst"]
                .iter()
                .any(|it| word.eq_ignore_ascii_case(it))
        };
        if !scopes.any(|it| {
            it.split(|c: char| !c.is_ascii_alphanumeric())
                .any(is_coding)
        }) {
            return;
        }
        let servers = self.iter().filter_map(|route| match &route.handler {
            RouteHandler::Files(files) => Some(&**files),
            RouteHandler::TryFiles(it) => it.files.as_ref(),
            _ => None,
        });
        servers.for_each(|it| it.serves_lone_copies.store(false, Relaxed));
    }

    /// The rules of the file at `url` in the root of `route`, under each path that it has.
    pub(crate) fn rules_of_file<'a>(
        &'a self,
        route: &Route,
        url: &str,
        request: &Request,
    ) -> Vec<Option<MatchedRules<'a>>> {
        let aliases = (route.aliases.iter()).filter_map(|it| it.rules(self, request, url));
        let own = MatchedRules::find(&self.access, request, url);
        [own].into_iter().chain(aliases.map(Some)).collect()
    }

    /// Whether the route of the normalised `path` refuses it, by a `reply` or by `fastcgi.scripts`,
    /// or may do so by its Lua, and is not that of `request` as well.
    pub(crate) fn hides(&self, path: &[u8], request: &Request) -> bool {
        if self.routes.is_empty() || path == request.path().as_bytes() {
            return false;
        }
        let host = self.trie.host(request.host_name());
        let find = |path: &[u8]| self.find(host.as_ref(), path, Choice::For(request));
        let route = find(path);
        let refuses = match &route.handler {
            RouteHandler::Reply(reply) => reply.status() >= 400,
            RouteHandler::TryFiles(files) => files.bars_script(path),
            _ => false,
        };
        if (!refuses && route.script.is_none()) || escape::takes_the_rest(route) {
            return false;
        }
        let own = find(&path::normalize(request.path().as_bytes()));
        !ptr::eq(route, own) && (refuses || escape::has_own_script(route, own))
    }

    /// Whether it [hides](Self::hides) any path that an application may take `url` for.
    pub(crate) fn hides_a_reading(&self, url: &str, request: &Request) -> bool {
        let hides = |path: &[u8]| self.hides(path, request);
        match path::is_plain(url.as_bytes()) {
            true => hides(url.as_bytes()),
            false => {
                (path::readings(url.as_bytes())).is_none_or(|all| all.iter().any(|it| hides(it)))
            }
        }
    }

    /// Whether one path may be treated otherwise than another.
    pub(crate) fn has_routes(&self) -> bool {
        !self.routes.is_empty()
    }

    /// Tells whether whoever may see the `folder` of `route` may see the entry at a path too.
    pub(crate) fn is_open_within(
        &self,
        route: &Route,
        folder: &str,
        request: &Request,
    ) -> impl Fn(String) -> bool {
        let guards = move |url: &str| {
            let mut guards = Vec::new();
            for matched in self.rules_of_file(route, url, request) {
                let rules = matched?.rules().into_iter();
                let rules = rules.filter(|(rule, _)| ACCESS_RULES.contains(rule));
                guards.extend(rules.map(|(rule, set)| (rule, ptr::from_ref(set))));
            }
            Some(guards)
        };
        let passed = guards(folder).unwrap_or_default();
        move |url| {
            guards(&url).is_some_and(|own| own.iter().all(|it| passed.contains(it)))
                && !self.hides(&path::normalize(url.as_bytes()), request)
        }
    }
}

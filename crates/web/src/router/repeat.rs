//! Which rules a request meets again once a rewrite or a script has changed its path.
//!
//! A new path is the site's own only if some route takes it to the same backend or root. All that
//! may take it count, since a client can choose among them by a header or by its spelling.

use super::HttpRouter;
use crate::access::Repeat;
use crate::route::Route;
use crate::scope::{Reading, ScopeTrie, fold, names, originals};
use manyshake_http::{Request, path};

/// The positions of `routes`, by their lenient prefixes. Empty if none can change a path.
pub fn index<'a>(routes: impl Iterator<Item = &'a Route> + Clone) -> ScopeTrie<Vec<usize>> {
    let mut trie = ScopeTrie::<Vec<_>>::default();
    if (routes.clone()).any(|route| route.changes_path() || route.script.is_some()) {
        for (position, Route { scope, .. }) in routes.enumerate() {
            let names = names(&scope.prefix).map(fold);
            trie.entry(scope.host.as_ref(), names).push(position);
        }
    }
    trie
}

impl HttpRouter {
    /// For `request`, which came to `chosen` by the path `first`.
    pub(crate) fn rules_to_repeat(&self, chosen: &Route, first: &str, request: &Request) -> Repeat {
        let path = request.path().as_bytes();
        let most = match path == first.as_bytes() {
            true => Repeat::Lifted,
            false => Repeat::LiftedAndServices,
        };
        let of_reading = |path: &[u8]| self.repeat_at(chosen, path, request);
        most.min(match path::is_plain(path) {
            true => of_reading(path),
            false => (path::readings(path).iter().flatten())
                .map(|path| of_reading(path))
                .max()
                .unwrap_or(most),
        })
    }

    fn repeat_at(&self, chosen: &Route, path: &[u8], request: &Request) -> Repeat {
        let host = (self.lenient).host(request.host_name().trim_end_matches('.'));
        let (of, mut found) = (Reading::new(request, path), Repeat::None);
        let mut is_settled = |positions: &[usize]| {
            positions.iter().any(|&position| {
                let route = self.routes.get(position).unwrap_or(&self.fallback);
                // A service knows the paths that clients ask for, and not what they are rewritten to.
                let repeat = match route.changes_path() {
                    true => Repeat::Lifted,
                    false => Repeat::LiftedAndServices,
                };
                if repeat > found
                    && route.handler.may_share_origin(&chosen.handler)
                    && (route.scope.when.iter()).all(|when| when.may_allow_path(of))
                {
                    found = repeat;
                }
                found == Repeat::LiftedAndServices
            })
        };
        self.lenient.covering(host.as_ref()).any(|root| {
            let mut folder = Some(root);
            is_settled(&root.value)
                || names(path).any(|name| {
                    let Some(node) = folder else {
                        return false;
                    };
                    let mut children = originals(name).map(|name| node.child(&fold(name)));
                    folder = children.next().flatten();
                    (folder.into_iter().chain(children.flatten())).any(|it| is_settled(&it.value))
                })
        });
        found
    }
}

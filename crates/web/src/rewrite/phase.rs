//! The rewrite phase, and the second access phase that follows it.

use super::MapBack;
use crate::access::{MatchedRules, Repeat, admit_again};
use crate::context::WebContext;
use crate::filters::FilteredClient;
use crate::headers::Downstream;
use crate::route::Route;
use crate::router::HttpRouter;
use crate::variables::lookup;
use manyshake_http::{Cause, Request, Response};
use manyshake_net::ConnectionInfo;

/// Rewrites `request`, whose target a script may have changed already. Then puts it before the rules
/// of its new path, and those that its file has under other paths. `None` if it is refused, which it
/// has been told if it is still there.
pub async fn run<'a>(
    route: &'a Route,
    context: &'a WebContext,
    router: &'a HttpRouter,
    peer: (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> Option<()> {
    if let Some(rewrite) = &route.rewrite {
        match rewrite.apply(&request.target, &client.variables(context, peer, request)) {
            Ok(Some(target)) => client.set_target(request, target),
            Ok(None) => {}
            Err(_) => {
                client.reply(Response::error(400, Cause::BadRewrite)).await;
                return None;
            }
        }
    }
    if client.is_rewritten() {
        match router.check_rewritten(route, request) {
            Ok(()) if router.has_access_rules() => {
                let (first, _) = lookup::split(client.original_target(request));
                let repeat = router.rules_to_repeat(route, first, request);
                let rules = MatchedRules::find(&router.access, request, request.path());
                admit_again(rules, repeat, context, peer, request, client).await?;
            }
            Ok(()) => {}
            Err(refusal) => {
                client.reply(*refusal).await;
                return None;
            }
        }
    }
    for alias in &route.aliases {
        if let Some(rules) = alias.rules(router, request, request.path()) {
            admit_again(Some(rules), Repeat::Lifted, context, peer, request, client).await?;
        }
    }
    if let Some(rewrite) = &route.rewrite {
        let variables = client.variables(context, peer, request);
        client.map_back = Some(MapBack::new(route, rewrite, &variables).into());
    }
    Some(())
}

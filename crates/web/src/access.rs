//! The access phase: the rules that can refuse a request, by address, rate, password, size and a
//! service's word.
//!
//! A route's rules apply to every request in its scope, whichever route serves it. They give way
//! one by one, and only to the same rule of a route inside that scope. Those of a route with a
//! `when` neither give way nor make another do so.

mod addresses;
mod basic_auth;
mod denial;
mod explain;
mod forward_auth;
mod hash_pool;
mod htpasswd;
mod index;
mod matched;
mod md5_crypt;
mod password_hash;
mod rate_limit;
mod rules;

pub use addresses::AddressSet;
pub use basic_auth::BasicAuth;
pub use forward_auth::{ForwardAuth, SignIn};
pub use htpasswd::PasswordFile;
pub(crate) use index::AccessIndex;
pub(crate) use matched::{MatchedRules, Repeat};
pub use password_hash::{HashKind, PasswordHash};
pub use rate_limit::RateLimiter;
pub use rules::AccessRules;

use crate::context::WebContext;
use crate::explain::is_dry_run;
use crate::filters::{BodyLimit, FilteredClient};
use crate::headers::{Downstream, client_address};
use crate::scope::Reading;
use crate::variables::lookup;
use bytes::Bytes;
use denial::Denial;
use manyshake_http::{Cause, Client, Request, Response, path};
use manyshake_net::ConnectionInfo;

/// The answer to a request whose path reads two ways.
pub fn ambiguous_path() -> (Response, Bytes) {
    let text = "This path can be read as one of another route.\n";
    let mut whole = Response::plain(400, Some(text.into()));
    whole.0.cause = Some(Cause::AmbiguousPath);
    whole
}

/// Whether a backend may take the path of `request` for another than a script or a service does, by
/// resolving its dots otherwise or by cutting it at a `#`.
pub fn may_mislead(request: &Request) -> bool {
    let path = request.path().as_bytes();
    !path::is_plain(path) && (path::has_dot_segment(path) || path.contains(&b'#'))
}

/// Puts a request from `peer` before the rules that have `matched` it, the cheapest first. `None` if
/// it is refused, which it has been told if it is still there.
pub async fn admit<'a>(
    matched: Option<MatchedRules<'a>>,
    context: &'a WebContext,
    (info, downstream): (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> Option<()> {
    let Some(matched) = matched else {
        client.reply(ambiguous_path()).await;
        return None;
    };
    let is_barred =
        matched.is_internal() && !client.state.as_ref().is_some_and(|it| it.is_internal);
    if is_barred && !is_dry_run() {
        client
            .reply(Response::error(404, Cause::InternalRoute))
            .await;
        return None;
    }
    // Until its handshake is complete, a 0-RTT request may have a forged address.
    if let Some(handshake) = request.early.take_if(|_| matched.goes_by_address()) {
        handshake.completes().await.then_some(())?;
    }
    let peer = info.source;
    let address = client_address(
        peer,
        &request.fields,
        &context.settings.borrow().trusted_proxies,
    );
    let metrics = &*context.net.metrics;
    let verdict = async {
        matched.admit_address(address, peer)?;
        if let Some(user) = (matched.admit_user(request, address.unwrap_or(peer), client)).await? {
            client.note_user(user.name.as_bytes());
        }
        if let Some(limit) = matched.admit_body(request)? {
            let remaining =
                (client.body_limit.as_ref()).map_or(limit, |it| it.remaining.min(limit));
            client.body_limit = Some(BodyLimit { metrics, remaining });
        }
        Ok::<_, Denial>(())
    };
    let verdict = verdict.await;
    if is_dry_run() {
        explain::note(
            &matched,
            request,
            address,
            is_barred,
            verdict.err().as_ref(),
        );
        client.passed = matched;
        return Some(());
    }
    let Err(denial) = verdict else {
        for service in matched.auth_services() {
            Box::pin(service.admit(context, (info, downstream), request, client)).await?;
        }
        client.passed = matched;
        return Some(());
    };
    metrics.count(denial.event());
    client.reply(denial.response()).await;
    None
}

/// Likewise for the rules of another path that the request leads to, less those that it has passed.
pub async fn admit_again<'a>(
    matched: Option<MatchedRules<'a>>,
    repeat: Repeat,
    context: &'a WebContext,
    peer: (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> Option<()> {
    match matched.map(|matched| client.still_due(matched, repeat, request)) {
        Some(due) if due.rules().is_empty() => client.passed = due,
        due => Box::pin(admit(due, context, peer, request, client)).await?,
    }
    Some(())
}

impl<'a> FilteredClient<'a> {
    /// The result takes over the record of what has been passed.
    pub fn still_due(
        &mut self,
        matched: MatchedRules<'a>,
        repeat: Repeat,
        request: &Request,
    ) -> MatchedRules<'a> {
        let passed = std::mem::take(&mut self.passed);
        let (first, _) = lookup::split(self.original_target(request));
        let first = path::normalize(first.as_bytes());
        matched.after(passed, Reading::new(request, &first), repeat)
    }
}

//! The access phase: the rules that can refuse a request, by address, rate, password, size and a
//! service's word.
//!
//! A route's rules apply to every request in its scope, whichever route serves it. They give way
//! one by one, and only to the same rule of a route inside that scope.

mod addresses;
mod basic_auth;
mod denial;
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
pub(crate) use matched::MatchedRules;
pub use password_hash::{HashKind, PasswordHash};
pub use rate_limit::RateLimiter;
pub use rules::AccessRules;

use crate::context::WebContext;
use crate::filters::{BodyLimit, FilteredClient};
use crate::headers::{Downstream, client_address};
use bytes::Bytes;
use denial::Denial;
use manyshake_http::{Cause, Client, Request, Response};
use manyshake_net::ConnectionInfo;

/// The answer to a request whose path reads two ways.
pub fn ambiguous_path() -> (Response, Bytes) {
    let text = "This path can be read as one of another route.\n";
    let mut whole = Response::plain(400, Some(text.into()));
    whole.0.cause = Some(Cause::AmbiguousPath);
    whole
}

/// Puts a request from `peer` before the rules that have `matched` it, the cheapest first. `None` if
/// it is refused, which it has been told if it is still there.
pub async fn admit<'a>(
    matched: Option<MatchedRules<'_>>,
    context: &'a WebContext,
    (info, downstream): (&ConnectionInfo, &Downstream),
    request: &mut Request,
    client: &mut FilteredClient<'a>,
) -> Option<()> {
    let Some(matched) = matched else {
        client.reply(ambiguous_path()).await;
        return None;
    };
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
        let limit = matched.admit_body(request)?;
        client.body_limit = limit.map(|remaining| BodyLimit { metrics, remaining });
        Ok::<_, Denial>(())
    };
    let Err(denial) = verdict.await else {
        for service in matched.auth_services() {
            Box::pin(service.admit(context, (info, downstream), request, client)).await?;
        }
        return Some(());
    };
    metrics.count(denial.event());
    client.reply(denial.response()).await;
    None
}

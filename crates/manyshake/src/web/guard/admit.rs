//! Puts a request before its guards, the cheapest rule first.

use super::refusal::Refusal;
use super::{Guard, Watching};
use crate::web::reply::Reply;
use crate::web::{AMBIGUOUS, Visit, client_address};
use manyshake_http::{Client, Request};
use std::sync::Arc;

pub enum Verdict {
    /// It has been told so, if it is still there.
    Refused,
    Admitted,
    /// Admitted, if its body turns out to have no more bytes than this.
    UpTo(u64),
}

pub async fn admit(
    visit: &Visit<'_>,
    guards: &[Arc<Guard>],
    request: &mut Request,
    reply: &mut Reply<'_>,
) -> Verdict {
    let Some(watching) = Watching::find(guards, request) else {
        reply.plain(400, Some(AMBIGUOUS)).await;
        return Verdict::Refused;
    };
    if watching.is_empty() {
        return Verdict::Admitted;
    }
    // Until its handshake is complete, a 0-RTT request may have a forged address.
    if let Some(handshake) = request.early.take_if(|_| watching.goes_by_address())
        && !handshake.completes().await
    {
        return Verdict::Refused;
    }
    let refusal = match judge(visit, &watching, request, reply).await {
        Ok(limit) => return limit.map_or(Verdict::Admitted, Verdict::UpTo),
        Err(refusal) => refusal,
    };
    visit.worker.metrics.count(refusal.event());
    <dyn Client>::reply(reply, refusal.response()).await;
    Verdict::Refused
}

async fn judge<'a>(
    visit: &Visit<'_>,
    watching: &Watching<'a>,
    request: &Request,
    reply: &mut Reply<'_>,
) -> Result<Option<u64>, Refusal<'a>> {
    let peer = visit.source;
    let client = client_address(
        peer,
        &request.fields,
        &visit.worker.server().trusted_proxies,
    );
    watching.admit_address(client, peer)?;
    if let Some(user) = watching
        .admit_user(request, client.unwrap_or(peer), reply)
        .await?
    {
        reply.client.note_user(user.name.as_bytes());
    }
    watching.admit_body(request)
}

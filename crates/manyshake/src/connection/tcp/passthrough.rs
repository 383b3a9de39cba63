//! Sites that get a TLS client's bytes undecrypted.

use super::Newcomer;
use crate::acme;
use crate::connection::{Serving, relay};
use crate::snapshot::Snapshot;
use crate::worker::Worker;
use manyshake_net::handshake::Preface;
use manyshake_net::{BufferedSocket, ListenerId};
use manyshake_tls::ClientHello;

/// The position of the site that `hello` is passed through to, unless it is ours to answer.
pub fn site_for(worker: &Worker, listener: ListenerId, hello: &ClientHello) -> Option<usize> {
    let snapshot = worker.snapshot();
    let sites = snapshot.sites_of(listener);
    // Any other challenge is for the backend's own ACME client.
    let is_our_challenge = snapshot.answers_challenges
        && hello.is_challenge()
        && acme::answer(hello, sites.ciphers()).is_ok();
    let is_passed = !is_our_challenge && is_asked_for(&snapshot, listener, hello);
    sites.answering(hello.server_name()).filter(|_| is_passed)
}

/// Whether the site for the name in `hello` is one of them.
pub fn is_asked_for(snapshot: &Snapshot, listener: ListenerId, hello: &ClientHello) -> bool {
    let sites = snapshot.sites_of(listener);
    snapshot.listeners.get(listener).passes_tls
        && (sites.answering(hello.server_name())).is_some_and(|site| !sites.ends_tls(site))
}

/// Joins `client` to a backend of `site`, which it has asked for by `name`. It starts with what
/// `preface` has read. That is also all that there is to plain TCP.
pub async fn open(
    worker: &Worker,
    client: Newcomer,
    preface: Preface,
    site: usize,
    name: Option<Box<str>>,
) -> Option<Serving<'_>> {
    if !client.confirm(worker, &preface, Some(site)) {
        return None;
    }
    let info = client.describe(worker, preface.forwarded, Some(site), None);
    let (generation, service) = {
        let snapshot = worker.snapshot();
        (snapshot.generation, snapshot.services[site].clone())
    };
    let mut start = relay::Start::new(generation, service, info, preface.forwarded);
    start.data = preface.unread;
    let socket = BufferedSocket::new(client.stream, Vec::new());
    relay::open(worker, socket, start, name).await
}

//! Joins the client of a TCP site to a backend.

use super::Serving;
use crate::load::Service;
use crate::snapshot::Snapshot;
use crate::worker::Worker;
use manyshake_http::BackendRecord;
use manyshake_net::proxy_protocol::Addresses;
use manyshake_net::{ConnectionInfo, Relay, RelayClient, RelayLogEntry, ReloadWatch};
use manyshake_tls::record::Alert;
use manyshake_upstream::Tries;

/// What a relay starts from.
pub struct Start {
    /// That of the snapshot which has chosen `service`.
    generation: u32,
    pub service: Service,
    pub info: ConnectionInfo,
    /// What the client's PROXY header has said.
    pub forwarded: Option<Addresses>,
    /// What has been read from the client already.
    pub data: Vec<u8>,
}

impl Start {
    pub fn new(
        generation: u32,
        service: Service,
        info: ConnectionInfo,
        forwarded: Option<Addresses>,
    ) -> Self {
        Self {
            generation,
            service,
            info,
            forwarded,
            data: Vec::new(),
        }
    }
}

/// The name in a ClientHello that is passed through. For a relay that ends TLS it is `()`, which
/// takes no room.
pub trait PassedName {
    fn get(&self) -> Option<&str>;
}

impl PassedName for () {
    fn get(&self) -> Option<&str> {
        None
    }
}

impl PassedName for Option<Box<str>> {
    fn get(&self) -> Option<&str> {
        self.as_deref()
    }
}

/// Refuses `client` by its site's rules, or connects to a backend for it.
pub async fn open<'a>(
    worker: &'a Worker,
    mut client: impl RelayClient + 'a,
    start: Start,
    name: impl PassedName + 'a,
) -> Option<Serving<'a>> {
    let Start {
        generation,
        mut info,
        ..
    } = start;
    let Service::Relay {
        upstream,
        access,
        timeouts,
    } = start.service
    else {
        return None;
    };
    let mut log_entry = log_entry(worker, &mut info, name.get());
    if let Some(Err((event, cause))) = access.map(|access| access.admit_connection(info.source)) {
        worker.metrics.count(event);
        log_entry.refuse((403, cause), info.source, BackendRecord::default());
        return refuse(worker, client, Alert::AccessDenied).await;
    }
    let mut header = start.data;
    let data_len = header.len();
    if let Some(version) = upstream.send_proxy() {
        let destination = super::tcp::local(&client.socket().stream, start.forwarded)?;
        header.splice(
            ..0,
            info.proxy_header(version, Some(destination), name.get()),
        );
    }
    let writes_at_once = !header.is_empty() || client.has_unread();
    let mut tries = worker.settings().is_observed.then(Tries::begin);
    let (pools, counts) = (&worker.pools, (log_entry.site(), &mut tries));
    let connect = upstream.connect(pools, info.source, writes_at_once, timeouts.connect, counts);
    let result = connect.await;
    let tries = tries.map(|tries| tries.record).unwrap_or_default();
    let (backend, in_flight) = match result {
        Ok(connected) => connected,
        Err(cause) => {
            log_entry.refuse((502, cause), info.source, tries);
            return refuse(worker, client, Alert::InternalError).await;
        }
    };
    log_entry.note_backend(in_flight.metrics(), tries);
    if data_len > 0 {
        log_entry.count_received(data_len);
    }
    // A relay is not judged by it, and need not keep it.
    info.tls
        .iter_mut()
        .for_each(|tls| tls.negotiated.alpn = None);
    let idle_time = timeouts.idle.unwrap_or(worker.settings().idle_time);
    let reloads = ReloadWatch::new(worker, generation);
    let is_refused = move || is_refused(&worker.snapshot(), &info, name.get());
    let relay = Relay::new(client, backend, header, log_entry, reloads, is_refused);
    if upstream.requires_checks() {
        return Some(Box::pin(async move {
            tokio::select! {
                () = relay.run(worker, idle_time) => {}
                () = in_flight.taken_out() => {}
            }
        }));
    }
    Some(Box::pin(async move {
        relay.run(worker, idle_time).await;
        drop(in_flight);
    }))
}

/// For the site that answers the name in `info`, or else `passed_name`.
pub fn log_entry<'a>(
    worker: &'a Worker,
    info: &mut ConnectionInfo,
    passed_name: Option<&str>,
) -> RelayLogEntry<'a> {
    let snapshot = worker.snapshot();
    let name = info.server_name().or(passed_name);
    let site = (snapshot.is_observed).then(|| snapshot.sites_of(info.listener).answering(name));
    let site = site.flatten().and_then(|it| snapshot.http.metrics.get(it));
    RelayLogEntry::new(worker, info.log.take(), site.map(|it| it.metrics.clone()))
}

pub async fn refuse<C: RelayClient>(
    worker: &Worker,
    mut client: C,
    alert: Alert,
) -> Option<Serving<'_>> {
    client.finish(Some(alert));
    client.into_socket().close(worker, C::WHEN_BROKEN).await;
    None
}

/// By the site that answers its name now. If none does, it runs to its end.
fn is_refused(snapshot: &Snapshot, info: &ConnectionInfo, passed_name: Option<&str>) -> bool {
    let name = info.server_name().or(passed_name);
    let Some(site) = snapshot.sites_of(info.listener).answering(name) else {
        return false;
    };
    let is_denied = matches!(
        &snapshot.services[site],
        Service::Relay { access: Some(access), .. } if !access.allows(info.source)
    );
    is_denied || (info.negotiated()).is_some_and(|tls| !snapshot.sites.admits(site, tls))
}

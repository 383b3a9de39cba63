//! Joins the client of a TCP site to a backend.

use super::Serving;
use crate::load::Service;
use crate::snapshot::Snapshot;
use crate::worker::Worker;
use manyshake_metrics::Event;
use manyshake_net::{CloseMode, ConnectionInfo, Relay, RelayLogEntry, ReloadWatch, TlsSocket};
use manyshake_tls::record::Alert;
use manyshake_upstream::Upstream;
use manyshake_web::RouteTimeouts;

/// `header` is what the backend gets first, or else why the client is refused. `generation` is that
/// of the snapshot which let it in.
pub async fn open<'a>(
    worker: &'a Worker,
    generation: u32,
    client: TlsSocket,
    mut info: ConnectionInfo,
    (upstream, timeouts): (&Upstream, &RouteTimeouts),
    header: Result<Vec<u8>, Event>,
) -> Option<Serving<'a>> {
    let mut log_entry = RelayLogEntry::new(worker, info.log.take(), 502);
    let Ok(header) = header.inspect_err(|&refusal| worker.metrics.count(refusal)) else {
        log_entry.status = 403;
        drop(log_entry);
        return refuse(worker, client, Alert::AccessDenied).await;
    };
    let writes_at_once = !header.is_empty() || client.has_unopened();
    let connect = upstream.connect(&worker.pools, info.source, writes_at_once, timeouts.connect);
    let Some((backend, in_flight)) = connect.await else {
        return refuse(worker, client, Alert::InternalError).await;
    };
    log_entry.status = 200;
    // A relay is not judged by it, and need not keep it.
    info.tls
        .iter_mut()
        .for_each(|tls| tls.negotiated.alpn = None);
    let idle_time = timeouts.idle.unwrap_or(worker.settings().idle_time);
    let reloads = ReloadWatch::new(worker, generation);
    let is_refused = move || is_refused(&worker.snapshot(), &info);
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

async fn refuse(worker: &Worker, mut client: TlsSocket, alert: Alert) -> Option<Serving<'_>> {
    client.end_output(Some(alert));
    client.socket.close(worker, CloseMode::Lingering).await;
    None
}

/// By the site that answers its name now. If none does, it runs to its end.
fn is_refused(snapshot: &Snapshot, info: &ConnectionInfo) -> bool {
    let Some(site) = snapshot.sites.answering(info.server_name()) else {
        return false;
    };
    let is_denied = matches!(
        &snapshot.services[site],
        Service::Relay { access: Some(access), .. } if !access.allows(info.source)
    );
    is_denied || (info.negotiated()).is_some_and(|tls| !snapshot.sites.admits(site, tls))
}

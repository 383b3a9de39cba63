//! What a QUIC handshake is given of the configuration.

use crate::metrics::Metrics;
use crate::server::Server;
use crate::worker::Worker;
use manyshake_tls::Sites;
use manyshake_tls::quic::HasSites;
use std::sync::Arc;

pub fn for_handshake(worker: &Worker, server: Arc<Server>) -> Arc<dyn HasSites> {
    match server.sites.has_ech() {
        true => Arc::new(CountingEch(server, worker.metrics.clone())),
        false => server,
    }
}

impl HasSites for Server {
    fn sites(&self) -> &Sites {
        &self.sites
    }
}

struct CountingEch(Arc<Server>, Arc<Metrics>);

impl HasSites for CountingEch {
    fn sites(&self) -> &Sites {
        &self.0.sites
    }

    fn note_ech(&self, is_accepted: bool) {
        self.1.count_ech(is_accepted);
    }
}

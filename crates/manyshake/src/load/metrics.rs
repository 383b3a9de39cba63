//! What the access log and the metrics call each site.

use super::sites::SiteLoader;
use super::{Loading, Service};
use manyshake_metrics::{SiteLabels, SiteTable};

/// The counts of the last load go on wherever their labels stay.
pub fn load(loading: &Loading<'_>, all: &mut SiteLoader) -> SiteTable {
    let labels =
        (std::mem::take(&mut all.backends).into_iter().enumerate()).map(|(at, backends)| {
            let name = all.summaries[at].names.first().map(ToString::to_string);
            let listen = loading.config.sites[at].get_ref().listen.as_ref();
            let address = || Some(listen?.0.first()?.0.to_string());
            SiteLabels {
                name: name.or_else(address).unwrap_or_else(|| "default".into()),
                routes: match &all.services[at] {
                    Service::Web(router) => router.labels(),
                    Service::Relay { .. } => Vec::new(),
                },
                backends,
            }
        });
    let previous = loading.previous.map(|it| &it.server.http.metrics);
    SiteTable::new(labels.collect(), previous)
}

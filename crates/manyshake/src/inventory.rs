//! What the metrics show of a configuration.

use crate::load::Loaded;
use crate::{acme, log};
use manyshake_metrics::{
    BackendState, CertificateInfo, Certificates, Inventory, Page, Problem, Severity, SiteTable,
};
use manyshake_net::ConnectionLimits;
use std::collections::HashSet;
use std::sync::Arc;

pub struct LoadedInventory(pub Arc<Loaded>, pub Arc<ConnectionLimits>);

impl Inventory for LoadedInventory {
    fn sites(&self) -> &SiteTable {
        &self.0.server.http.metrics
    }

    fn backends(&self) -> Vec<BackendState> {
        self.0.server.upstreams.states()
    }

    fn certificates(&self) -> Certificates {
        let mut all = Certificates::default();
        // Sites that name the same files share one list.
        let mut lists = HashSet::new();
        let sites = (self.0.summaries.iter()).filter(|site| lists.insert(site.identities.as_ptr()));
        for identity in sites.flat_map(|site| &*site.identities) {
            let mut names = identity.certificate.names.iter().map(ToString::to_string);
            match &identity.issued {
                None => all.made_up_names.extend(names),
                Some((file, expiry)) => all.issued.push(CertificateInfo {
                    expiry: *expiry,
                    start: *identity.valid.start(),
                    labels: [
                        names.next().unwrap_or_default(),
                        identity.certificate.key.algorithm().name().into(),
                        file.display().to_string(),
                    ],
                }),
            }
        }
        for (file, expiry) in self.0.crl_expiries() {
            all.crls.push((file.display().to_string(), expiry));
        }
        all
    }

    fn problems(&self) -> Vec<Problem> {
        let dropped = log::ACCESS_LINES.dropped_lines();
        let of_log = (dropped > 0).then(|| {
            let title = format!("Lines dropped from the access log: {dropped}");
            let cause = "it could not be written, or not as fast as they came".into();
            Problem::new(Severity::Warning, title, cause, None)
        });
        of_log.into_iter().chain(acme::problems()).collect()
    }

    fn report(&self, page: &mut Page<'_>) {
        acme::report(page);
        page.family(
            "memory_bytes",
            "What counts against `limits.memory`, socket buffers included.",
        );
        page.sample(&[], self.1.memory_used());
        page.family("memory_limit_bytes", "`limits.memory`.");
        page.sample(&[], self.0.server.capacity.memory);
        page.family(
            "access_log_dropped_lines_total",
            "Lines that the access log had no room for, or could not write.",
        );
        page.sample(&[], log::ACCESS_LINES.dropped_lines());
    }
}

//! The metrics of what the configuration names: backends and certificates.

use super::page::Page;
use crate::server::Loaded;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

/// The configuration in force.
pub struct Inventory {
    loaded: Arc<Loaded>,
    /// The first to expire comes first. Made when first asked for, since there may be thousands.
    certificates: OnceCell<Vec<Listed>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    expiry: u64,
    /// Its first name, its key's algorithm and its file.
    labels: [String; 3],
}

impl Inventory {
    pub fn new(loaded: Arc<Loaded>) -> Self {
        let certificates = OnceCell::new();
        Self {
            loaded,
            certificates,
        }
    }

    fn list_certificates(&self) -> Vec<Listed> {
        // Sites that name the same files share one list.
        let mut lists = HashSet::new();
        let sites = self.loaded.summaries.iter();
        let sites = sites.filter(|site| lists.insert(site.identities.as_ptr()));
        let listed = sites
            .flat_map(|site| &*site.identities)
            .filter_map(|identity| {
                let ((file, not_after), certificate) =
                    (identity.issued.as_ref()?, &identity.certificate);
                Some(Listed {
                    expiry: not_after
                        .duration_since(UNIX_EPOCH)
                        .unwrap_or_default()
                        .as_secs(),
                    labels: [
                        certificate
                            .names
                            .first()
                            .map(ToString::to_string)
                            .unwrap_or_default(),
                        certificate.key.algorithm().name().into(),
                        file.display().to_string(),
                    ],
                })
            });
        let mut all: Vec<_> = listed.collect();
        // Two samples cannot have the same labels. Of such, one that has not expired is served.
        all.sort_unstable_by(|a, b| a.labels.cmp(&b.labels).then(b.expiry.cmp(&a.expiry)));
        all.dedup_by(|a, b| a.labels == b.labels);
        all.sort_unstable();
        all
    }
}

impl Page<'_> {
    pub(super) fn backends(&mut self, inventory: &Inventory) {
        // Several routes may each keep their own account of one backend.
        let mut backends = BTreeMap::<String, (bool, u64)>::new();
        for (target, is_up, failures) in inventory.loaded.server.upstreams.states() {
            let merged = backends.entry(target.to_string()).or_insert((true, 0));
            *merged = (merged.0 && is_up, merged.1 + failures);
        }
        self.family(
            "backend_up",
            "0 while a backend is set aside or fails its checks.",
        );
        for (name, (is_up, _)) in &backends {
            self.sample(&[("backend", name)], u64::from(*is_up));
        }
        self.family(
            "backend_failures_total",
            "Failed connects to a backend, and requests that one failed.",
        );
        for (name, (_, failures)) in &backends {
            self.sample(&[("backend", name)], *failures);
        }
    }

    pub(super) fn certificates(&mut self, inventory: &Inventory, most: usize) {
        let all = inventory
            .certificates
            .get_or_init(|| inventory.list_certificates());
        self.family("certificates", "Certificates in force.");
        self.sample(&[], all.len());
        self.family(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires.",
        );
        for Listed { expiry, labels } in all.iter().take(most) {
            let [name, algorithm, file] = labels.each_ref().map(String::as_str);
            self.sample(
                &[("name", name), ("algorithm", algorithm), ("file", file)],
                *expiry,
            );
        }
        self.family(
            "client_crl_expiry_timestamp_seconds",
            "When a revocation list expires, and its issuer's clients are refused.",
        );
        for (file, expiry) in inventory.loaded.crl_expiries() {
            let expiry = expiry.duration_since(UNIX_EPOCH).unwrap_or_default();
            self.sample(&[("file", &file.to_string_lossy())], expiry.as_secs());
        }
        let sites = inventory.loaded.summaries.iter();
        let identities = sites.flat_map(|site| &*site.identities);
        let made_up = identities.filter(|identity| identity.issued.is_none());
        let names = made_up.flat_map(|identity| &identity.certificate.names);
        let names: BTreeSet<_> = names.map(ToString::to_string).collect();
        self.family("made_up_names", "Names that have a made-up certificate.");
        self.sample(&[], names.len());
        self.family(
            "certificate_made_up",
            "1 while a name has a made-up certificate.",
        );
        for name in names.iter().take(most) {
            self.sample(&[("name", name)], 1_u64);
        }
    }
}

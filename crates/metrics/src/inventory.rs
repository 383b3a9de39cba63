//! The metrics of what the configuration names: backends and certificates.

use super::page::Page;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

/// The configuration in force.
pub trait Inventory {
    /// One for each account that a route keeps of a backend.
    fn backends(&self) -> Vec<BackendState>;

    /// Asked for once at most, since there may be thousands.
    fn certificates(&self) -> Certificates;

    /// Adds the metrics that are kept elsewhere.
    fn report(&self, page: &mut Page<'_>);
}

/// One account of a backend.
pub struct BackendState {
    /// As in `to`.
    pub url: String,
    /// How many its name has.
    pub addresses: usize,
    /// How many of them are up.
    pub addresses_up: usize,
    /// Of connects and requests.
    pub failures: u64,
    /// The requests that wait for its `max_requests`.
    pub queued: usize,
}

/// The certificates and revocation lists in force.
#[derive(Default)]
pub struct Certificates {
    /// Those that come from files.
    pub issued: Vec<CertificateInfo>,
    /// The names of the others.
    pub made_up_names: BTreeSet<String>,
    /// Each revocation list's file, and when it expires.
    pub crls: Vec<(String, SystemTime)>,
}

/// One certificate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CertificateInfo {
    /// Its `notAfter`.
    pub expiry: SystemTime,
    /// Its first name, its key's algorithm and its file.
    pub labels: [String; 3],
}

impl Certificates {
    /// The first to expire comes first.
    pub(super) fn sorted(mut self) -> Self {
        let all = &mut self.issued;
        // Two samples cannot have the same labels. Of such, one that has not expired is served.
        all.sort_unstable_by(|a, b| a.labels.cmp(&b.labels).then(b.expiry.cmp(&a.expiry)));
        all.dedup_by(|a, b| a.labels == b.labels);
        all.sort_unstable();
        self
    }
}

impl Page<'_> {
    pub(super) fn backends(&mut self, states: Vec<BackendState>) {
        // Several routes may each keep their own account of one backend.
        let mut backends = BTreeMap::<String, [u64; 4]>::new();
        for state in states {
            let [up, down, failures, queued] = backends.entry(state.url).or_insert([1, 0, 0, 0]);
            *up &= u64::from(state.addresses_up > 0);
            *down = (*down).max((state.addresses - state.addresses_up) as u64);
            *failures += state.failures;
            *queued += state.queued as u64;
        }
        let families = [
            (
                "backend_up",
                "0 while a backend is set aside or fails its checks.",
            ),
            (
                "backend_addresses_down",
                "Addresses of a backend that are set aside or fail their checks.",
            ),
            (
                "backend_failures_total",
                "Failed connects to a backend, and requests that one failed.",
            ),
            (
                "backend_queued_requests",
                "Requests and TCP connections that wait for a backend's max_requests.",
            ),
        ];
        for (column, (family, help)) in families.into_iter().enumerate() {
            self.family(family, help);
            for (name, values) in &backends {
                self.sample(&[("backend", name)], values[column]);
            }
        }
    }

    pub(super) fn certificates(&mut self, certificates: &Certificates, most: usize) {
        let all = &certificates.issued;
        self.family("certificates", "Certificates in force.");
        self.sample(&[], all.len());
        self.family(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires.",
        );
        for CertificateInfo { expiry, labels } in all.iter().take(most) {
            let [name, algorithm, file] = labels.each_ref().map(String::as_str);
            self.sample(
                &[("name", name), ("algorithm", algorithm), ("file", file)],
                timestamp(expiry),
            );
        }
        self.family(
            "client_crl_expiry_timestamp_seconds",
            "When a revocation list expires, and its issuer's clients are refused.",
        );
        for (file, expiry) in &certificates.crls {
            self.sample(&[("file", file)], timestamp(expiry));
        }
        let names = &certificates.made_up_names;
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

fn timestamp(time: &SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

//! What the configuration names, and the metrics of its certificates.

use super::page::{Page, timestamp};
use crate::{BackendState, Problem, SiteTable};
use std::collections::BTreeSet;
use std::time::SystemTime;

/// The configuration in force.
pub trait Inventory {
    /// Its sites, with their counts.
    fn sites(&self) -> &SiteTable;

    /// One for each account that a route keeps of a backend.
    fn backends(&self) -> Vec<BackendState>;

    /// Asked for once at most, since there may be thousands.
    fn certificates(&self) -> Certificates;

    /// What is wrong with the parts that keep their own state.
    fn problems(&self) -> Vec<Problem>;

    /// Adds the metrics that are kept elsewhere.
    fn report(&self, page: &mut Page<'_>);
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
    /// Its `notBefore`.
    pub start: SystemTime,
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
    pub(super) fn certificates(&mut self, certificates: &Certificates, most: usize) {
        let all = &certificates.issued;
        self.family("certificates", "Certificates in force.");
        self.sample(&[], all.len());
        self.family(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires.",
        );
        for CertificateInfo { expiry, labels, .. } in all.iter().take(most) {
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

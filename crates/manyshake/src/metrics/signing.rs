//! The metrics of the providers.

use super::page::{Page, seconds};
use manyshake_signer::{Counters, ProviderId};
use std::time::Duration;

impl Page<'_> {
    pub(super) fn signatures(&mut self) {
        for (name, help, read) in [
            (
                "signatures_total",
                "Signatures made.",
                Counters::signatures as fn(&_, _, _) -> _,
            ),
            (
                "signature_batches_total",
                "The batches that signatures were made in.",
                Counters::batches,
            ),
        ] {
            self.family(name, help);
            for id in ProviderId::ALL {
                for &algorithm in id.algorithms() {
                    let labels = [("provider", id.name()), ("algorithm", algorithm.name())];
                    self.total(&labels, |worker| read(&worker.signing, id, algorithm));
                }
            }
        }
        self.batch_sizes();
        self.family(
            "signature_queue_seconds_total",
            "The time that jobs waited before a provider started on them.",
        );
        for id in ProviderId::ALL {
            let time: Duration = self.workers.iter().map(|w| w.signing.queue_time(id)).sum();
            self.sample(&[("provider", id.name())], seconds(time.as_micros() as u64));
        }
        self.family(
            "provider_faults_total",
            "Batches that failed or came out wrong.",
        );
        for id in ProviderId::ALL {
            let labels = [("provider", id.name())];
            self.total(&labels, |worker| worker.signing.faults(id));
        }
    }

    fn batch_sizes(&mut self) {
        self.histogram("signature_batch_size", "The signatures in a batch.");
        let counters = self.workers.iter().map(|worker| &worker.signing);
        for id in ProviderId::ALL {
            let batches = |bucket| counters.clone().map(|c| c.batch_sizes(id)[bucket]).sum();
            let signatures =
                |&algorithm| counters.clone().map(move |c| c.signatures(id, algorithm));
            let sum: u64 = id.algorithms().iter().flat_map(signatures).sum();
            self.buckets(
                &[("provider", id.name())],
                Counters::BATCH_SIZES.into_iter().map(|size| size as f64),
                (0..=Counters::BATCH_SIZES.len()).map(batches),
                sum.into(),
            );
        }
    }
}

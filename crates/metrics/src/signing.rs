//! The metrics of the providers.

use super::page::{Page, seconds};
use manyshake_batch::{Counters, ProviderId};
use std::time::Duration;

impl Page<'_> {
    pub(super) fn signatures(&mut self) {
        let jobs: fn(&_, _, _) -> _ = Counters::jobs;
        for (name, help, signs, read) in [
            ("signatures_total", "Signatures made.", true, jobs),
            (
                "signature_batches_total",
                "The batches that signatures were made in.",
                true,
                Counters::batches,
            ),
            (
                "key_exchanges_total",
                "X25519 exchanges and ML-KEM encapsulations done.",
                false,
                jobs,
            ),
            (
                "key_exchange_batches_total",
                "The batches that they were done in.",
                false,
                Counters::batches,
            ),
        ] {
            self.family(name, help);
            for id in ProviderId::ALL {
                for &algorithm in id.algorithms().iter().filter(|each| each.signs() == signs) {
                    let labels = [("provider", id.name()), ("algorithm", algorithm.name())];
                    self.total(&labels, |worker| read(&worker.signing, id, algorithm));
                }
            }
        }
        self.batch_sizes();
        self.family(
            "signature_queue_seconds_total",
            "The time that signatures waited before a provider started on them.",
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
            let signatures = |&algorithm| counters.clone().map(move |c| c.jobs(id, algorithm));
            let signing = id.algorithms().iter().filter(|each| each.signs());
            let sum: u64 = signing.flat_map(signatures).sum();
            self.buckets(
                &[("provider", id.name())],
                Counters::BATCH_SIZES
                    .into_iter()
                    .map(|size| size.to_string()),
                (0..=Counters::BATCH_SIZES.len()).map(batches),
                sum.into(),
            );
        }
    }
}

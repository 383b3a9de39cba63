//! The metrics of the providers.

use super::Page;
use manyshake_signer::{Counters, ProviderId};
use std::fmt::Write;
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
                    let labels = format!(
                        r#"provider="{}",algorithm="{}""#,
                        id.name(),
                        algorithm.name()
                    );
                    self.total(&labels, |worker| read(&worker.signing, id, algorithm));
                }
            }
        }
        self.family(
            "provider_faults_total",
            "Batches that failed or came out wrong.",
        );
        for id in ProviderId::ALL {
            self.total(&format!(r#"provider="{}""#, id.name()), |worker| {
                worker.signing.faults(id)
            });
        }
        self.family(
            "signature_queue_seconds_total",
            "The time that jobs waited before a provider started on them.",
        );
        for id in ProviderId::ALL {
            let time: Duration = self.workers.iter().map(|w| w.signing.queue_time(id)).sum();
            let (family, name, seconds) = (self.family, id.name(), time.as_secs_f64());
            let _ = writeln!(
                self.text,
                r#"manyshake_{family}{{provider="{name}"}} {seconds:.6}"#
            );
        }
    }
}

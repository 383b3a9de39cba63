//! The part of the plan that says which keys may go to a GPU.

use super::{Plan, PlanError, check_usable};
use crate::gpu::{self, Gpu};
use crate::route::TRIALS;
use crate::speed::Sample;
use crate::{Algorithm, Fault, PrivateKey, ProviderId, Stopwatch};
use std::sync::Arc;
use std::time::Duration;

/// The GPUs that were started, in service or not, and how each algorithm uses them.
#[derive(Debug, Default)]
pub(crate) struct Gpus {
    pub(crate) all: Vec<Gpu>,
    uses: [Option<Use>; Algorithm::ALL.len()],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Use {
    /// The CPU signs only when no GPU is in service.
    Alone,
    /// A GPU gets what it would finish sooner than the CPU, which takes this long for each.
    WhenSooner(Duration),
}

impl Gpus {
    pub(crate) fn use_for(&self, key: &PrivateKey) -> Option<Use> {
        self.uses[key.algorithm() as usize].filter(|_| ProviderId::Gpu.serves(key))
    }
}

impl Plan {
    /// Starts the GPUs if one of `keys` may use them. The CPU's routes must be planned already.
    pub(super) fn start_gpus(&self, keys: &[Arc<PrivateKey>]) -> Result<Gpus, PlanError> {
        let sample = |&algorithm: &Algorithm| {
            let mut keys = keys.iter();
            keys.find(|key| key.algorithm() == algorithm && self.allows(ProviderId::Gpu, key))
        };
        let samples: Vec<_> = ProviderId::Gpu
            .algorithms()
            .iter()
            .filter_map(sample)
            .collect();
        let is_needed = !samples.iter().all(|key| self.has_cpu(key));
        let mut gpus = Gpus::default();
        if samples.is_empty() {
            return Ok(gpus);
        }
        match check_usable(ProviderId::Gpu) {
            Ok(()) => {}
            Err(error) if is_needed => return Err(error),
            Err(error) => {
                tracing::warn!("{error}; the CPU signs in its place");
                return Ok(gpus);
            }
        }

        let self_test = |fault| PlanError::SelfTest(ProviderId::Gpu, fault);
        let failures;
        (gpus.all, failures) = gpu::start(&samples).map_err(self_test)?;
        if is_needed && gpu::nearest(&gpus.all, samples[0]).is_none() {
            return Err(PlanError::NoGpu(failures.join("; ")));
        }
        for failure in failures {
            tracing::error!("{failure}; it is out of service until it passes a self-test");
        }
        for key in samples {
            gpus.uses[key.algorithm() as usize] = Some(match self.has_cpu(key) {
                true => Use::WhenSooner(self.cpu_cost(key).map_err(self_test)?),
                false => Use::Alone,
            });
        }
        Ok(gpus)
    }

    /// The time of one signature on the CPU, in a full batch.
    fn cpu_cost(&self, key: &Arc<PrivateKey>) -> Result<Duration, Fault> {
        let fastest = self.route(key.algorithm()).map(|route| route.fastest);
        let mut stopwatch = Stopwatch::on(fastest, &Sample::Key(key.clone()))?;
        let better = |best: Duration, _| Ok(best.min(stopwatch.time_batch()?));
        Ok((0..TRIALS).try_fold(Duration::MAX, better)? / stopwatch.batch_len() as u32)
    }
}

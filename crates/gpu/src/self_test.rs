//! The self-test, and the timing of a GPU that has passed it.

use crate::cost_curve::CostCurve;
use crate::{Error, GpuEngine, RsaJob, Variant};
use std::time::{Duration, Instant};

/// How long a batch may take while nothing is known of the GPU's speed.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Enough jobs to give every thread of a warp one of its own.
const SELF_TEST_JOBS: usize = 4;
/// Each batch is timed this often, and the best time counts.
const TRIALS: usize = 2;

/// An operation whose answer is known from elsewhere.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct TestVector {
    pub operation: RsaJob,
    pub signature: Vec<u8>,
}

impl TestVector {
    /// Checks both kernels of this vector's size.
    pub fn self_test(&self, engine: &mut GpuEngine) -> Result<(), Error> {
        let test = |variant| self.time(engine, variant, SELF_TEST_JOBS).map(drop);
        Variant::ALL.into_iter().try_for_each(test)
    }

    pub(crate) fn measure(&self, engine: &mut GpuEngine) -> Result<CostCurve, Error> {
        CostCurve::measure(engine.capacity(), |variant, jobs| {
            let better = |best: Duration, _| Ok(best.min(self.time(engine, variant, jobs)?));
            (0..TRIALS).try_fold(Duration::MAX, better)
        })
    }

    /// Signs a batch of copies, each blinded in its own way, and checks them all.
    fn time(
        &self,
        engine: &mut GpuEngine,
        variant: Variant,
        jobs: usize,
    ) -> Result<Duration, Error> {
        let (batch, start) = (vec![self.operation.clone(); jobs], Instant::now());
        let signed = engine.run(variant, batch, TIMEOUT)?;
        let time = start.elapsed();
        let is_right = |operation: &RsaJob| {
            aws_lc_rs::constant_time::verify_slices_are_equal(&operation.block, &self.signature)
                .is_ok()
        };
        signed
            .iter()
            .all(is_right)
            .then_some(time)
            .ok_or(Error::WrongResult)
    }
}

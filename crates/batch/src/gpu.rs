//! The `gpu` provider. Workers pad and verify, and each GPU's own thread does the rest.

use crate::batch::{Batch, Job};
use crate::offload::{OffloadPolicies, OffloadPolicy};
use crate::operation::{Operation, OperationOutput, UnverifiedSignatures};
use crate::provider::{BatchOutcome, Provider};
use crate::scheduler::Batching;
use crate::simd::{KernelPath, SimdPlan};
use crate::{
    Algorithm, DeviceInfo, Fault, HashAlgorithm, PrivateKey, ProviderId, SignRequest, SigningScheme,
};
use crate::{Benchmark, Workload, padding, scalar};
use manyshake_gpu::{
    self as driver, BatchInfo, Error, Estimate, GpuEngine, GpuKey, GpuService, MAX_SUBMISSION,
    Offload, RsaJob, SignedJobs, TestVector,
};
use manyshake_kernels::rsa;
use std::cell::RefCell;
use std::mem::take;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

/// How long the driver may take to start.
const DRIVER_TIMEOUT: Duration = Duration::from_secs(60);

/// The driver is not loaded until this is first asked.
static DEVICES: LazyLock<Result<Vec<driver::Device>, String>> =
    LazyLock::new(|| driver::Device::all(DRIVER_TIMEOUT).map_err(|why| why.to_string()));

/// The GPUs that were started, in service or not. All workers share them.
#[derive(Clone, Debug)]
pub(crate) struct Gpus(Vec<Arc<GpuService>>);

/// The GPUs of this machine, with why it cannot sign for each that fails a self-test.
pub fn devices() -> Vec<DeviceInfo> {
    let key = LazyLock::new(|| PrivateKey::generate(Algorithm::Rsa2048).map(Arc::new));
    let test = |device| {
        let vector = key.as_ref().ok().and_then(|key| test_vector(key).ok());
        vector
            .ok_or(Error::NoRandomness)?
            .self_test(&mut GpuEngine::open(device)?)
    };
    let describe = |device: &'static driver::Device| DeviceInfo {
        name: device.to_string(),
        why_unusable: test(device).err().map(|why| why.to_string()),
        algorithms: ProviderId::Gpu.algorithms().into(),
    };
    DEVICES.iter().flatten().map(describe).collect()
}

/// Whether the driver may be in this process.
pub fn has_asked_for_the_driver() -> bool {
    LazyLock::get(&DEVICES).is_some()
}

pub(crate) fn why_unusable() -> Option<&'static str> {
    DEVICES.as_ref().err().map(String::as_str)
}

/// Times by the clock what one worker can get.
pub(crate) fn benchmark(key: &Arc<PrivateKey>) -> Option<Benchmark> {
    let gpu = Gpus::start(&[key], true).ok()?.nearest(key)?.0.clone();
    let count = gpu.peak_batch(key.lanes.as_ref()?.size())?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().ok()?;
    let verifier = rsa::Path::detect()
        .into_iter()
        .find_map(rsa::Path::verifier);
    let run = move |batch: &[Operation]| {
        let (start, mut outputs) = (
            Instant::now(),
            Vec::<OperationOutput>::with_capacity(batch.len()),
        );
        let submissions = batch.chunks(MAX_SUBMISSION);
        let submitted = submissions.map(|each| (each, submit(&gpu, each, verifier)));
        for (submission, submitted) in Vec::from_iter(submitted) {
            outputs.extend(runtime.block_on(submitted?.finish(submission))?.0);
        }
        Ok((start.elapsed(), outputs))
    };
    Benchmark::with(&Workload::Key(key.clone()), count, Box::new(run)).ok()
}

impl Gpus {
    /// Starts every GPU, and has it tested and timed with `keys`, which differ in size. If one
    /// `is_needed` and none is in service, says what went wrong with each.
    pub(crate) fn start(keys: &[&Arc<PrivateKey>], is_needed: bool) -> Result<Self, String> {
        let vectors: Result<Vec<_>, _> = keys.iter().copied().map(test_vector).collect();
        let vectors = vectors.map_err(|fault| format!("it failed its self-test: {fault}"))?;
        let start = |device: &'static driver::Device| {
            (device, GpuService::start(device.clone(), vectors.clone()))
        };
        let (mut gpus, mut failures) = (Self(Vec::new()), Vec::new());
        // All are started before any is waited for.
        for (device, started) in Vec::from_iter(DEVICES.iter().flatten().map(start)) {
            let outcome = started.and_then(|(service, outcome)| {
                gpus.0.push(Arc::new(service));
                outcome()
            });
            failures.extend(outcome.err().map(|why| format!("{device}: {why}")));
        }
        if is_needed && gpus.nearest(keys[0]).is_none() {
            return Err(failures.join("; "));
        }
        for failure in failures {
            tracing::error!("{failure}; it is out of service until it passes a self-test");
        }
        Ok(gpus)
    }

    pub(crate) fn provider(
        &self,
        policies: OffloadPolicies,
        simd: &Arc<SimdPlan>,
    ) -> Box<dyn Provider> {
        Box::new(GpuProvider {
            gpus: self.clone(),
            simd: simd.clone(),
            policies,
            offload: RefCell::default(),
        })
    }

    /// The GPU in service that this thread should use for `key`, and what it can expect there.
    fn nearest(&self, key: &PrivateKey) -> Option<(&Arc<GpuService>, Estimate)> {
        let size = key.lanes.as_ref()?.size();
        let offers = self.0.iter().filter_map(|gpu| {
            let estimate = gpu.estimate(size)?;
            Some(((gpu, estimate), gpu.device().numa_node, estimate.wait))
        });
        driver::nearest(driver::current_node(), offers)
    }
}

/// A worker's jobs wait only for its turn, since gathering is the job of the GPU's thread. They are
/// given back if anything goes wrong.
struct GpuProvider {
    gpus: Gpus,
    /// Its path checks the signatures, if it can.
    simd: Arc<SimdPlan>,
    policies: OffloadPolicies,
    offload: RefCell<Offload>,
}

impl Provider for GpuProvider {
    fn id(&self) -> ProviderId {
        ProviderId::Gpu
    }

    fn offer(&self, job: &Job, backlog: &dyn Fn() -> usize) -> Option<Batching> {
        let key = job.operation.key()?;
        let is_sooner = match self.policies.of(key)? {
            OffloadPolicy::Always => true,
            OffloadPolicy::WhenSooner(cost) => {
                let (_, estimate) = self.gpus.nearest(key)?;
                (self.offload.borrow_mut()).prefers_gpu(job.since, cost, backlog(), estimate)
            }
        };
        is_sooner.then_some(Batching {
            most: MAX_SUBMISSION,
            ..Batching::AT_ONCE
        })
    }

    fn run(&self, batch: Batch) -> BatchOutcome {
        let key = batch.operations()[0].key();
        let Some((gpu, _)) = key.and_then(|key| self.gpus.nearest(key)) else {
            return BatchOutcome::GivenBack(batch);
        };
        let verifier = self
            .simd
            .table(batch.algorithm())
            .and_then(|table| match table.fastest {
                KernelPath::Rsa(path) if batch.algorithm() == Algorithm::Rsa2048 => path.verifier(),
                _ => None,
            });
        let (gpu, submitted) = (gpu.clone(), submit(gpu, batch.operations(), verifier));
        BatchOutcome::Pending(Box::pin(async move {
            let checked = async { submitted?.finish(batch.operations()).await }.await;
            match checked {
                Ok((signatures, info)) => {
                    batch.deliver_as_part(signatures, info.started, info.batch_size);
                    Ok(())
                }
                Err(fault) => {
                    batch.count_fault();
                    // The GPU's thread knows of the other faults already.
                    if fault == Fault::WrongResult {
                        gpu.take_out_of_service(Error::WrongResult);
                    }
                    Err(batch)
                }
            }
        }))
    }
}

/// Operations of one algorithm that a GPU has been given.
struct InProgress<F> {
    signing: F,
    /// With the encoded messages, end to end.
    verifier: Option<(rsa::Verifier, Vec<u8>)>,
}

/// Hands over up to `MAX_SUBMISSION` operations, at once.
fn submit(
    gpu: &Arc<GpuService>,
    submission: &[Operation],
    verifier: Option<rsa::Verifier>,
) -> Result<InProgress<impl Future<Output = Result<SignedJobs, Error>> + use<>>, Fault> {
    let jobs = submission.iter().map(|each| rsa_job(each.request()?));
    let jobs: Vec<_> = jobs.collect::<Result<_, _>>()?;
    let blocks = || Vec::from_iter(jobs.iter().map(|job| &job.block[..])).concat();
    // A pass over the lanes takes about as long as the library does for two.
    let verifier = verifier.filter(|_| jobs.len() > 2);
    Ok(InProgress {
        verifier: verifier.map(|verifier| (verifier, blocks())),
        signing: gpu.sign(jobs),
    })
}

impl<F: Future<Output = Result<SignedJobs, Error>>> InProgress<F> {
    /// The signatures of `submission`, if all of them verify.
    async fn finish(
        self,
        submission: &[Operation],
    ) -> Result<(Vec<OperationOutput>, BatchInfo), Fault> {
        let (mut signed, info) = self.signing.await.map_err(|_| Fault::Failed)?;
        let signatures = signed.iter_mut().map(|job| take(&mut *job.block));
        let signatures = UnverifiedSignatures(Vec::from_iter(signatures).into());
        let on_lanes = self.verifier.as_ref().and_then(|(verifier, blocks)| {
            let pairs = submission
                .iter()
                .zip(blocks.chunks(rsa::Size::Rsa2048.bytes()));
            let pairs = pairs.map(|(each, block)| Some((public_lanes(each.key()?)?, block)));
            Some((*verifier, pairs.collect::<Option<Vec<_>>>()?))
        });
        let outputs = match on_lanes {
            Some((verifier, blocks)) => signatures.release_with(verifier, &blocks, submission),
            None => signatures.release(submission),
        };
        Ok((outputs?, info))
    }
}

fn public_lanes(key: &PrivateKey) -> Option<&rsa::PublicKey> {
    let new = || rsa::PublicKey::new(key.lanes.as_ref()?).map(Box::new);
    key.public_lanes.get_or_init(new).as_deref()
}

fn rsa_job(request: &SignRequest) -> Result<RsaJob, Fault> {
    let (lanes, words) = (&request.key.lanes, &request.key.words);
    let lanes = lanes.as_ref().ok_or(Fault::Failed)?;
    Ok(RsaJob {
        key: words.get_or_init(|| Arc::new(GpuKey::new(lanes))).clone(),
        block: padding::encode(request.scheme, &request.message, lanes.size().bytes())?.into(),
    })
}

/// PKCS#1 v1.5 has no salt, so the library's signature is the only right one.
fn test_request(key: &Arc<PrivateKey>) -> SignRequest {
    SignRequest {
        key: key.clone(),
        scheme: SigningScheme::RsaPkcs1(HashAlgorithm::Sha256),
        message: b"manyshake self-test".into(),
    }
}

fn test_vector(key: &Arc<PrivateKey>) -> Result<TestVector, Fault> {
    let request = test_request(key);
    Ok(TestVector {
        operation: rsa_job(&request)?,
        signature: scalar::sign(&request)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wrong_signature_is_withheld_by_the_lanes_as_by_the_library() {
        let key = Arc::new(PrivateKey::generate(Algorithm::Rsa2048).unwrap());
        let vector = test_vector(&key).unwrap();
        let batch = [(); 9].map(|()| Operation::Sign(test_request(&key)));
        for verifier in [None, rsa::Path::model().verifier()] {
            for wrong in 0..=batch.len() {
                let mut signed = vector.operation.clone();
                signed.block.copy_from_slice(&vector.signature);
                let mut signed = vec![signed; batch.len()];
                signed
                    .get_mut(wrong)
                    .into_iter()
                    .for_each(|job| job.block[99] ^= 1);
                let info = BatchInfo {
                    started: Instant::now(),
                    batch_size: None,
                };
                let submitted = InProgress {
                    signing: std::future::ready(Ok((signed, info))),
                    verifier: verifier.zip(Some(vector.operation.block.repeat(batch.len()))),
                };
                let released = submitted.finish(&batch).await.map(|(all, _)| all.len());
                let is_right = wrong == batch.len();
                assert_eq!(released, is_right.then_some(9).ok_or(Fault::WrongResult));
            }
        }
    }
}

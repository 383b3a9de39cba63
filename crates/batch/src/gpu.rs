//! The `gpu` provider. Workers pad and verify, and each GPU's own thread does the rest.

mod provider;

pub(crate) use provider::GpuProvider;

use crate::operation::{self, Unchecked};
use crate::{Algorithm, Device, Fault, Hash, PrivateKey, ProviderId, Request, Scheme};
use crate::{padding, scalar};
use manyshake_gpu::{self as driver, Engine, Error, Estimate, Operation, Probe, Service, Share};
use std::mem::take;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

/// How long the driver may take to start.
const PATIENCE: Duration = Duration::from_secs(60);

/// The driver is not loaded until this is first asked.
static DEVICES: LazyLock<Result<Vec<driver::Device>, String>> =
    LazyLock::new(|| driver::Device::all(PATIENCE).map_err(|why| why.to_string()));

/// One GPU, shared by all workers.
#[derive(Clone, Debug)]
pub(crate) struct Gpu(Arc<Service>);

/// The GPUs of this machine, with why it cannot sign for each that fails a self-test.
pub fn devices() -> Vec<Device> {
    let key = LazyLock::new(|| PrivateKey::generate(Algorithm::Rsa2048).map(Arc::new));
    let test = |device| {
        let probe = key.as_ref().ok().and_then(|key| probe(key).ok());
        probe
            .ok_or(Error::NoRandomness)?
            .self_test(&mut Engine::open(device)?)
    };
    let describe = |device: &'static driver::Device| Device {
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

/// Starts every GPU, and has it tested and timed with `samples`, which are keys of different sizes.
/// Also says what went wrong with each that is not in service yet.
pub(crate) fn start(samples: &[&Arc<PrivateKey>]) -> Result<(Vec<Gpu>, Vec<String>), Fault> {
    let probes: Vec<_> = samples
        .iter()
        .copied()
        .map(probe)
        .collect::<Result<_, _>>()?;
    let start =
        |device: &'static driver::Device| (device, Service::start(device.clone(), probes.clone()));
    // All are started before any is waited for.
    let starting: Vec<_> = DEVICES.iter().flatten().map(start).collect();
    let (mut gpus, mut failures) = (Vec::new(), Vec::new());
    for (device, started) in starting {
        let outcome = started.and_then(|(service, outcome)| {
            gpus.push(Gpu(Arc::new(service)));
            outcome()
        });
        failures.extend(outcome.err().map(|why| format!("{device}: {why}")));
    }
    Ok((gpus, failures))
}

/// The GPU in service that this thread should use for `key`, and what it can expect there.
pub(crate) fn nearest<'a>(gpus: &'a [Gpu], key: &PrivateKey) -> Option<(&'a Gpu, Estimate)> {
    let size = key.lanes.as_ref()?.size();
    let offers = gpus.iter().filter_map(|gpu| {
        let estimate = gpu.0.estimate(size)?;
        Some(((gpu, estimate), gpu.0.device().numa_node, estimate.wait))
    });
    driver::nearest(driver::current_node(), offers)
}

impl Gpu {
    /// Hands over up to `LARGEST_PARCEL` requests of one algorithm, at once.
    pub(crate) fn sign(
        &self,
        parcel: &[operation::Operation],
    ) -> impl Future<Output = Result<(Unchecked, Share), Fault>> + use<> {
        let operations = parcel.iter().map(|each| operation(each.request()?));
        let operations: Result<_, _> = operations.collect();
        let signing = operations.map(|operations| self.0.sign(operations));
        async move {
            let (mut signed, share) = signing?.await.map_err(|_| Fault::Failed)?;
            let blocks = signed
                .iter_mut()
                .map(|operation| take(&mut *operation.block));
            Ok((Unchecked(Vec::from_iter(blocks).into()), share))
        }
    }

    /// Passes on what became of a parcel. The GPU's thread knows of the other faults already.
    pub(crate) fn report(&self, fault: Fault) {
        if fault == Fault::WrongResult {
            self.0.take_out_of_service(Error::WrongResult);
        }
    }

    pub(crate) fn peak_batch(&self, key: &PrivateKey) -> Option<usize> {
        self.0.peak_batch(key.lanes.as_ref()?.size())
    }
}

fn operation(request: &Request) -> Result<Operation, Fault> {
    let (lanes, words) = (&request.key.lanes, &request.key.words);
    let lanes = lanes.as_ref().ok_or(Fault::Failed)?;
    Ok(Operation {
        key: words
            .get_or_init(|| Arc::new(driver::Key::new(lanes)))
            .clone(),
        block: padding::encode(request.scheme, &request.message, lanes.size().bytes())?.into(),
    })
}

/// PKCS#1 v1.5 has no salt, so the library's signature is the only right one.
fn probe(key: &Arc<PrivateKey>) -> Result<Probe, Fault> {
    let request = Request {
        key: key.clone(),
        scheme: Scheme::RsaPkcs1(Hash::Sha256),
        message: b"manyshake self-test".into(),
    };
    Ok(Probe {
        operation: operation(&request)?,
        signature: scalar::sign(&request)?,
    })
}

//! Times a provider doing what it does for the server, padding and checks included.

use crate::gpu::{self, Gpu};
use crate::provider::Provider;
use crate::route::{self, Route, Way};
use crate::scalar::Scalar;
use crate::simd::Simd;
use crate::{Fault, PrivateKey, ProviderId, Request};
use manyshake_gpu::LARGEST_PARCEL;
use manyshake_kernels::rsa::Path;
use manyshake_os::process::thread_cpu_time;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

/// A provider, with a full batch to sign again and again.
pub struct Stopwatch {
    id: ProviderId,
    runner: Runner,
    batch: Vec<Request>,
}

enum Runner {
    Cpu(Box<dyn Provider>),
    Gpu(Gpu, Runtime),
}

impl Stopwatch {
    /// `None` if the provider cannot run here or does not serve the key. `simd` runs on its
    /// fastest path.
    pub fn new(id: ProviderId, key: &Arc<PrivateKey>) -> Option<Self> {
        match id {
            _ if !id.serves(key) => None,
            ProviderId::Scalar => Some(Self::on(None, key)),
            ProviderId::Simd => {
                let path = match Route::measure(key, false) {
                    Ok(route) => route?.fastest,
                    // Timing it will report the fault.
                    Err(_) => *Path::detect().first()?,
                };
                Some(Self::on(Some(path), key))
            }
            ProviderId::Gpu => {
                let (gpus, _) = gpu::start(&[key]).ok()?;
                let (gpu, _) = gpu::nearest(&gpus, key)?;
                let runtime = Builder::new_current_thread().enable_time().build().ok()?;
                let runner = Runner::Gpu(gpu.clone(), runtime);
                let batch = requests(key, gpu.peak_batch(key)?);
                Some(Self { id, runner, batch })
            }
            ProviderId::Pkcs11 => None,
        }
    }

    pub(crate) fn on(way: Way, key: &Arc<PrivateKey>) -> Self {
        let (id, runner) = match way {
            None => (ProviderId::Scalar, Runner::Cpu(Box::new(Scalar))),
            Some(_) => (
                ProviderId::Simd,
                Runner::Cpu(Box::new(Simd::new(move |_: &_| way))),
            ),
        };
        let batch = requests(key, route::batch(way));
        Self { id, runner, batch }
    }

    /// The signatures that [`Self::time_batch`] makes.
    pub fn batch_len(&self) -> usize {
        self.batch.len()
    }

    /// Signs and checks one full batch. Returns the CPU time that it took, or for a GPU, which
    /// does its part elsewhere, the time on the clock.
    pub fn time_batch(&mut self) -> Result<Duration, Fault> {
        match &mut self.runner {
            Runner::Cpu(provider) => {
                let start = thread_cpu_time();
                provider.sign(&self.batch)?.release(self.id, &self.batch)?;
                Ok(thread_cpu_time() - start)
            }
            Runner::Gpu(gpu, runtime) => runtime.block_on(time_on_gpu(gpu, &self.batch)),
        }
    }
}

/// Neighbours differ, so that a mix-up of lanes shows.
fn requests(key: &Arc<PrivateKey>, count: usize) -> Vec<Request> {
    /// What TLS 1.3 signs when its hash is SHA-256.
    const MESSAGE_LEN: usize = 130;
    let request = |number| Request {
        key: key.clone(),
        scheme: key.algorithm().schemes()[0],
        message: vec![number as u8; MESSAGE_LEN],
    };
    (0..count).map(request).collect()
}

async fn time_on_gpu(gpu: &Gpu, batch: &[Request]) -> Result<Duration, Fault> {
    let start = Instant::now();
    let parcels = batch.chunks(LARGEST_PARCEL);
    let sent: Vec<_> = parcels.map(|parcel| (parcel, gpu.sign(parcel))).collect();
    for (parcel, signing) in sent {
        let (unchecked, _) = signing.await?;
        unchecked.release(ProviderId::Gpu, parcel)?;
    }
    Ok(start.elapsed())
}

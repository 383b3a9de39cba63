//! Tests and times a provider doing what it does for the server, padding and checks included.

use crate::gpu::{self, Gpu};
use crate::operation::{Operation, Output};
use crate::route::{self, Route, Way};
use crate::simd::{Kernels, Path};
use crate::{Algorithm, BadKey, Fault, PrivateKey, ProviderId, Request, scalar};
use aws_lc_rs::agreement::{self, UnparsedPublicKey, X25519};
use aws_lc_rs::kem::{DecapsulationKey, ML_KEM_768};
use manyshake_gpu::LARGEST_PARCEL;
use manyshake_os::process::thread_cpu_time;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};

/// What a provider is tried on.
#[allow(missing_docs)]
pub enum Sample {
    Key(Arc<PrivateKey>),
    X25519,
    MlKem768,
}

impl Sample {
    /// With a new key, if `algorithm` signs.
    pub fn generate(algorithm: Algorithm) -> Result<Self, BadKey> {
        Ok(match algorithm {
            Algorithm::X25519 => Self::X25519,
            Algorithm::MlKem768 => Self::MlKem768,
            _ => Self::Key(PrivateKey::generate(algorithm)?.into()),
        })
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        match self {
            Self::Key(key) => key.algorithm(),
            Self::X25519 => Algorithm::X25519,
            Self::MlKem768 => Algorithm::MlKem768,
        }
    }

    /// Neighbours differ, so that a mix-up of lanes shows.
    pub(crate) fn operation(&self, number: usize) -> Option<(Operation, Peer)> {
        /// What TLS 1.3 signs when its hash is SHA-256.
        const MESSAGE_LEN: usize = 130;
        Some(match self {
            Self::Key(key) => {
                let request = Request {
                    key: key.clone(),
                    scheme: key.algorithm().schemes()[0],
                    message: vec![number as u8; MESSAGE_LEN],
                };
                (Operation::Sign(request.clone()), Peer::Verifier(request))
            }
            Self::X25519 => {
                let key = agreement::PrivateKey::generate(&X25519).ok()?;
                let peer = key.compute_public_key().ok()?.as_ref().try_into().ok()?;
                (Operation::X25519 { own: None, peer }, Peer::X25519(key))
            }
            Self::MlKem768 => {
                let key = DecapsulationKey::generate(&ML_KEM_768).ok()?;
                let public = key.encapsulation_key().ok()?.key_bytes().ok()?;
                let public = Box::new(public.as_ref().try_into().ok()?);
                (Operation::Encapsulate(public), Peer::MlKem768(key))
            }
        })
    }
}

/// The client's side of an operation, played by the library.
pub(crate) enum Peer {
    Verifier(Request),
    X25519(agreement::PrivateKey),
    MlKem768(DecapsulationKey),
}

impl Peer {
    pub(crate) fn accepts(&self, output: &Output) -> bool {
        match (self, output) {
            (Self::Verifier(asked), Output::Signature(signature)) => {
                (asked.key).verifies(asked.scheme, &asked.message, signature)
            }
            (Self::X25519(key), Output::Exchange { share, secret }) => {
                let share = UnparsedPublicKey::new(&X25519, share);
                agreement::agree(key, share, (), |own| Ok(own == ***secret)) == Ok(true)
            }
            (Self::MlKem768(key), Output::Exchange { share, secret }) => {
                (key.decapsulate(share[..].into())).is_ok_and(|own| own.as_ref() == ***secret)
            }
            _ => false,
        }
    }
}

/// A provider, with a full batch to do again and again.
pub struct Stopwatch {
    runner: Runner,
    batch: Vec<Operation>,
    peers: Vec<Peer>,
}

enum Runner {
    Scalar,
    Simd(Path, Kernels),
    Gpu(Gpu, Box<Runtime>),
}

impl Stopwatch {
    /// `None` if the provider cannot run here or does not serve the sample. `simd` runs on its
    /// fastest path, with its largest batch.
    pub fn new(id: ProviderId, sample: &Sample) -> Option<Self> {
        let (runner, count) = match (id, sample) {
            (_, Sample::Key(key)) if !id.serves(key) => return None,
            (ProviderId::Scalar, _) => (Runner::Scalar, 1),
            (ProviderId::Simd, _) => {
                let paths = Path::detect(sample.algorithm());
                let path = match Route::measure(sample, &paths, false) {
                    Ok(route) => route?.fastest,
                    // Testing it will report the fault.
                    Err(_) => *paths.first()?,
                };
                (Runner::Simd(path, Kernels::default()), path.largest_batch())
            }
            (ProviderId::Gpu, Sample::Key(key)) => {
                let (gpus, _) = gpu::start(&[key]).ok()?;
                let (gpu, _) = gpu::nearest(&gpus, key)?;
                let runtime = Builder::new_current_thread().enable_time().build().ok()?;
                (
                    Runner::Gpu(gpu.clone(), runtime.into()),
                    gpu.peak_batch(key)?,
                )
            }
            _ => return None,
        };
        Self::with(runner, sample, count).ok()
    }

    /// With a batch that just fills the lanes.
    pub(crate) fn on(way: Way, sample: &Sample) -> Result<Self, Fault> {
        let runner = way.map_or(Runner::Scalar, |path| {
            Runner::Simd(path, Kernels::default())
        });
        Self::with(runner, sample, route::lanes(way))
    }

    fn with(runner: Runner, sample: &Sample, count: usize) -> Result<Self, Fault> {
        let operations: Option<_> = (0..count).map(|number| sample.operation(number)).collect();
        let (batch, peers) = operations.ok_or(Fault::Failed)?;
        Ok(Self {
            runner,
            batch,
            peers,
        })
    }

    /// The operations that [`Self::time_batch`] does.
    pub fn batch_len(&self) -> usize {
        self.batch.len()
    }

    /// Does one full batch. Returns the CPU time that it took, or for a GPU, which does its part
    /// elsewhere, the time on the clock.
    pub fn time_batch(&mut self) -> Result<Duration, Fault> {
        self.run().map(|(time, _)| time)
    }

    /// Like [`Self::time_batch`], and then has the library check each result as a client would.
    pub fn time_and_test(&mut self) -> Result<Duration, Fault> {
        let (time, outputs) = self.run()?;
        let mut pairs = self.peers.iter().zip(&outputs);
        let is_right =
            outputs.len() == self.peers.len() && pairs.all(|(peer, output)| peer.accepts(output));
        is_right.then_some(time).ok_or(Fault::WrongResult)
    }

    fn run(&mut self) -> Result<(Duration, Vec<Output>), Fault> {
        let start = thread_cpu_time();
        let outputs = match &mut self.runner {
            Runner::Scalar => self.batch.iter().map(scalar::compute).collect(),
            Runner::Simd(path, kernels) => kernels.compute(*path, &self.batch),
            Runner::Gpu(gpu, runtime) => return runtime.block_on(run_on_gpu(gpu, &self.batch)),
        }?;
        Ok((thread_cpu_time() - start, outputs))
    }
}

async fn run_on_gpu(gpu: &Gpu, batch: &[Operation]) -> Result<(Duration, Vec<Output>), Fault> {
    let (start, mut outputs) = (Instant::now(), Vec::with_capacity(batch.len()));
    let parcels = batch.chunks(LARGEST_PARCEL);
    let sent: Vec<_> = parcels.map(|parcel| (parcel, gpu.sign(parcel))).collect();
    for (parcel, signing) in sent {
        let (unchecked, _) = signing.await?;
        outputs.extend(unchecked.release(parcel)?);
    }
    Ok((start.elapsed(), outputs))
}

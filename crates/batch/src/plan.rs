//! Which provider does what. It is decided by measuring, and shared by all workers.

mod gpus;

pub(crate) use gpus::Use;

use crate::gpu::GpuProvider;
use crate::pkcs11::TokenKey;
use crate::provider::Provider;
use crate::route::Route;
use crate::scalar::Scalar;
use crate::simd::{Path, Simd};
use crate::speed::Sample;
use crate::{Algorithm, Fault, PrivateKey, ProviderId, Switches};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// For each algorithm, which batches `simd` does in place of `scalar`, and on which path.
#[derive(Debug, Default)]
pub struct Plan {
    only: Option<ProviderId>,
    switches: Switches,
    /// Those for signatures are set once there is a key to measure with.
    routes: [OnceLock<Option<Route>>; Algorithm::ALL.len()],
    simd_has_failed: AtomicBool,
    pub(crate) gpus: gpus::Gpus,
}

/// Why the providers that are allowed cannot do all the signing.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The only provider left cannot run on this machine.
    #[error("cannot use provider {}: {}", .0.name(), .1)]
    Unusable(ProviderId, &'static str),
    /// The only provider left failed when it was tried.
    #[error("cannot use provider {}: it failed its self-test: {}", .0.name(), .1)]
    SelfTest(ProviderId, Fault),
    /// Only a GPU could sign, and each has failed in the way given.
    #[error("cannot use provider gpu: {0}")]
    NoGpu(String),
    /// The provider that was asked for does not serve the key at this position among those given.
    #[error("{1}")]
    Key(usize, &'static str),
    /// All that could sign with the key at this position is turned off.
    #[error("it is turned off")]
    TurnedOff(usize),
    /// Only a GPU may sign with the key at this position, and none was started for its size.
    #[error("it needs a restart")]
    NeedsRestart(usize),
}

impl Plan {
    /// Tests and times the providers that `switches` allow on one key of each algorithm, and picks
    /// the fastest. If `only` names one, that signs everything.
    pub fn new(
        only: Option<ProviderId>,
        switches: &Switches,
        keys: &[Arc<PrivateKey>],
    ) -> Result<Self, PlanError> {
        let mut plan = Self {
            only,
            switches: switches.naming(only),
            ..Self::default()
        };
        plan.plan_cpu(keys)?;
        plan.plan_exchanges();
        plan.gpus = plan.start_gpus(keys)?;
        Ok(plan)
    }

    /// Prepares for the `keys` of a reload. What is out of service stays so, and the GPUs keep the
    /// algorithms that they started with.
    pub fn admit(&self, keys: &[Arc<PrivateKey>]) -> Result<(), PlanError> {
        self.plan_cpu(keys)?;
        let lacks_gpu = |key: &Arc<PrivateKey>| {
            key.in_token().is_none() && !self.has_cpu(key) && self.gpus.use_for(key).is_none()
        };
        let late = keys.iter().position(lacks_gpu);
        late.map_or(Ok(()), |position| Err(PlanError::NeedsRestart(position)))
    }

    fn plan_cpu(&self, keys: &[Arc<PrivateKey>]) -> Result<(), PlanError> {
        for (position, key) in keys.iter().enumerate() {
            if let Some(id) = self.only {
                check_usable(id)?;
                if !id.serves(key) {
                    return Err(PlanError::Key(position, id.limit(key)));
                }
            }
            if !ProviderId::ALL.into_iter().any(|id| self.allows(id, key)) {
                return Err(PlanError::TurnedOff(position));
            }
        }
        let provider = ProviderId::Simd;
        for &algorithm in provider.algorithms() {
            let route = &self.routes[algorithm as usize];
            let fits =
                |key: &&Arc<PrivateKey>| key.algorithm() == algorithm && self.allows(provider, key);
            if let (None, Some(key)) = (route.get(), keys.iter().find(fits)) {
                let is_alone = !self.allows(ProviderId::Scalar, key);
                let _ = route.set(self.try_simd(key, is_alone)?);
            }
        }
        Ok(())
    }

    /// A key exchange never lacks a provider: whatever else is off or fails, `scalar` does it.
    fn plan_exchanges(&self) {
        for (algorithm, sample) in [
            (Algorithm::X25519, Sample::X25519),
            (Algorithm::MlKem768, Sample::MlKem768),
        ] {
            // A device that is named as the only provider is that only for signatures.
            let allows = |id, rival| self.only != Some(rival) && self.switches.allow(id, algorithm);
            if allows(ProviderId::Simd, ProviderId::Scalar) {
                let is_alone = !allows(ProviderId::Scalar, ProviderId::Simd);
                let route = self.measure(&sample, is_alone);
                let route = route.inspect_err(|fault| self.take_simd_out_of_service(fault));
                let _ = self.routes[algorithm as usize].set(route.unwrap_or(None));
            }
        }
    }

    fn allows(&self, id: ProviderId, key: &PrivateKey) -> bool {
        self.only.is_none_or(|only| only == id)
            && self.switches.allow(id, key.algorithm())
            && id.serves(key)
    }

    fn has_cpu(&self, key: &PrivateKey) -> bool {
        self.allows(ProviderId::Scalar, key) || self.allows(ProviderId::Simd, key)
    }

    /// The route for keys like `key`, if `simd` `is_alone` or beats `scalar`.
    fn try_simd(&self, key: &Arc<PrivateKey>, is_alone: bool) -> Result<Option<Route>, PlanError> {
        if is_alone {
            check_usable(ProviderId::Simd)?;
        }
        match self.measure(&Sample::Key(key.clone()), is_alone) {
            Ok(route) => Ok(route),
            Err(fault) if is_alone => Err(PlanError::SelfTest(ProviderId::Simd, fault)),
            Err(fault) => {
                self.take_simd_out_of_service(fault);
                Ok(None)
            }
        }
    }

    fn measure(&self, sample: &Sample, simd_is_alone: bool) -> Result<Option<Route>, Fault> {
        let mut paths = Path::detect(sample.algorithm());
        paths.retain(|path| !(self.switches.avoids_avx512 && path.is_avx512()));
        Route::measure(sample, &paths, !simd_is_alone)
    }

    /// Who signs with `key`, for a person to read.
    pub fn describe(&self, key: &PrivateKey) -> String {
        if let Some(key) = key.in_token() {
            return format!("{} ({})", ProviderId::Pkcs11.name(), key.name());
        }
        let on_cpu = match ProviderId::Simd.serves(key) {
            true => self.describe_cpu(key.algorithm()),
            false => ProviderId::Scalar.name().into(),
        };
        match self.gpus.use_for(key) {
            None => on_cpu,
            Some(Use::Alone) => ProviderId::Gpu.name().into(),
            Some(Use::WhenSooner(_)) => format!("{on_cpu}, and gpu under load"),
        }
    }

    /// Who does `algorithm` on the CPU, for a person to read.
    pub fn describe_cpu(&self, algorithm: Algorithm) -> String {
        let [scalar, simd] = [ProviderId::Scalar, ProviderId::Simd].map(ProviderId::name);
        match self.route(algorithm).map(Route::most_for_scalar) {
            None => scalar.into(),
            Some(0) => simd.into(),
            Some(1) => format!("{simd} ({scalar} for a lone client)"),
            Some(most) => format!("{simd} ({scalar} for up to {most} clients at once)"),
        }
    }

    /// `None` means that `scalar` does every batch.
    pub(crate) fn route(&self, algorithm: Algorithm) -> Option<&Route> {
        let route = self.routes[algorithm as usize].get()?.as_ref();
        route.filter(|_| self.is_simd_in_service())
    }

    /// A worker's handles on the providers, in the order in which they are offered a job.
    pub(crate) fn providers(self: &Arc<Self>) -> Vec<Box<dyn Provider>> {
        vec![
            TokenKey::provider(),
            Box::new(GpuProvider::new(self.clone())),
            Box::new(Simd::new(self.clone())),
            Box::new(Scalar),
        ]
    }

    pub(crate) fn is_simd_in_service(&self) -> bool {
        !self.simd_has_failed.load(Relaxed)
    }

    /// Keeps every worker from using it again.
    pub(crate) fn take_simd_out_of_service(&self, fault: impl Display) {
        if !self.simd_has_failed.swap(true, Relaxed) {
            tracing::error!("provider simd is out of service: {fault}; scalar works in its place");
        }
    }

    #[cfg(test)]
    pub(crate) fn with_route(algorithm: Algorithm, route: Route) -> Self {
        let plan = Self::default();
        plan.routes[algorithm as usize].set(Some(route)).unwrap();
        plan
    }
}

fn check_usable(provider: ProviderId) -> Result<(), PlanError> {
    let why = provider.why_unusable();
    why.map_or(Ok(()), |why| Err(PlanError::Unusable(provider, why)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_provider_must_serve_every_key() {
        let keys = [Arc::new(
            PrivateKey::generate(Algorithm::EcdsaP384).unwrap(),
        )];
        let plan = |only| Plan::new(only, &Switches::default(), &keys);
        assert!(plan(Some(ProviderId::Simd)).is_err());
        assert!(plan(Some(ProviderId::Pkcs11)).is_err());
        assert_eq!(plan(None).unwrap().describe(&keys[0]), "scalar");
    }
}

//! Which provider signs what. It is decided by measuring, and shared by all workers.

mod gpus;

pub(crate) use gpus::Use;

use crate::provider::Provider;
use crate::route::Route;
use crate::scalar::Scalar;
use crate::simd::Simd;
use crate::{Algorithm, Fault, PrivateKey, ProviderId, Request, Switches};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// For each algorithm, which batches `simd` signs in place of `scalar`, and on which path.
#[derive(Debug, Default)]
pub struct Plan {
    only: Option<ProviderId>,
    switches: Switches,
    /// Set once there is a key to measure with.
    routes: [OnceLock<Option<Route>>; Algorithm::ALL.len()],
    out_of_service: [AtomicBool; ProviderId::ALL.len()],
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
        match Route::measure(key, !is_alone) {
            Ok(route) => Ok(route),
            Err(fault) if is_alone => Err(PlanError::SelfTest(ProviderId::Simd, fault)),
            Err(fault) => {
                self.take_out_of_service(ProviderId::Simd, fault);
                Ok(None)
            }
        }
    }

    /// Who signs with `key`, for a person to read.
    pub fn describe(&self, key: &PrivateKey) -> String {
        if let Some(key) = key.in_token() {
            return format!("{} ({})", ProviderId::Pkcs11.name(), key.name());
        }
        match self.gpus.use_for(key) {
            None => self.describe_cpu(key),
            Some(Use::Alone) => ProviderId::Gpu.name().into(),
            Some(Use::WhenSooner(_)) => format!("{}, and gpu under load", self.describe_cpu(key)),
        }
    }

    fn describe_cpu(&self, key: &PrivateKey) -> String {
        let [scalar, simd] = [ProviderId::Scalar, ProviderId::Simd].map(ProviderId::name);
        match self.route(key).map(Route::most_for_scalar) {
            None => scalar.into(),
            Some(0) => simd.into(),
            Some(1) => format!("{simd} ({scalar} for a lone client)"),
            Some(most) => format!("{simd} ({scalar} for up to {most} clients at once)"),
        }
    }

    /// `None` means that `scalar` signs every batch.
    pub(crate) fn route(&self, key: &PrivateKey) -> Option<&Route> {
        let is_usable = self.is_in_service(ProviderId::Simd) && ProviderId::Simd.serves(key);
        self.planned_route(key).filter(|_| is_usable)
    }

    fn planned_route(&self, key: &PrivateKey) -> Option<&Route> {
        self.routes[key.algorithm() as usize].get()?.as_ref()
    }

    /// A worker's handle on a provider in service. GPUs and tokens have queues of their own.
    pub(crate) fn open(self: &Arc<Self>, id: ProviderId) -> Option<Box<dyn Provider>> {
        let plan = self.clone();
        let path =
            move |batch: &[Request]| plan.planned_route(&batch.first()?.key)?.way(batch.len());
        match id {
            _ if !self.is_in_service(id) => None,
            ProviderId::Scalar => Some(Box::new(Scalar)),
            ProviderId::Simd => Some(Box::new(Simd::new(path))),
            ProviderId::Gpu | ProviderId::Pkcs11 => None,
        }
    }

    pub(crate) fn is_in_service(&self, provider: ProviderId) -> bool {
        !self.out_of_service[provider as usize].load(Relaxed)
    }

    /// Keeps every worker from using `provider` again.
    pub(crate) fn take_out_of_service(&self, provider: ProviderId, fault: impl Display) {
        if !self.out_of_service[provider as usize].swap(true, Relaxed) {
            let name = provider.name();
            tracing::error!(
                "provider {name} is out of service: {fault}; scalar signs in its place"
            );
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
            PrivateKey::generate(Algorithm::EcdsaP256).unwrap(),
        )];
        let plan = |only| Plan::new(only, &Switches::default(), &keys);
        assert!(plan(Some(ProviderId::Simd)).is_err());
        assert!(plan(Some(ProviderId::Pkcs11)).is_err());
        assert_eq!(plan(None).unwrap().describe(&keys[0]), "scalar");
    }
}

//! Which provider signs what. It is decided by measuring, and shared by all workers.

mod gpus;

pub(crate) use gpus::Use;

use crate::{Algorithm, Fault, PrivateKey, ProviderId, Stopwatch, Switches};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Turns that each provider gets at start-up. The first also pays for one-time set-up.
const TRIALS: usize = 5;

/// For each algorithm, the provider that beats `scalar`, and from what batch size.
#[derive(Debug, Default)]
pub struct Plan {
    only: Option<ProviderId>,
    switches: Switches,
    /// Set once there is a key to measure with.
    routes: [OnceLock<Option<Route>>; Algorithm::ALL.len()],
    out_of_service: [AtomicBool; ProviderId::ALL.len()],
    pub(crate) gpus: gpus::Gpus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) provider: ProviderId,
    /// `scalar` is quicker for fewer signatures than this.
    pub(crate) smallest_batch: usize,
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
                let _ = route.set(self.try_out(provider, key, is_alone)?);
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

    /// The route to `provider` for keys like `key`, if it `is_alone` or beats `scalar`.
    fn try_out(
        &self,
        provider: ProviderId,
        key: &Arc<PrivateKey>,
        is_alone: bool,
    ) -> Result<Option<Route>, PlanError> {
        if is_alone {
            check_usable(provider)?;
        }
        let smallest_batch = match race(provider, key) {
            None => None,
            Some(Ok(_)) if is_alone => Some(1),
            Some(Ok([single, batch])) => break_even(single, batch, provider.full_batch()),
            Some(Err(fault)) if is_alone => return Err(PlanError::SelfTest(provider, fault)),
            Some(Err(fault)) => {
                self.take_out_of_service(provider, fault);
                None
            }
        };
        Ok(smallest_batch.map(|smallest_batch| Route {
            provider,
            smallest_batch,
        }))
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
        match self.route(key) {
            None => ProviderId::Scalar.name().into(),
            Some(Route {
                provider,
                smallest_batch: 1,
            }) => provider.name().into(),
            Some(Route { provider, .. }) => {
                format!("{} (scalar for a lone client)", provider.name())
            }
        }
    }

    /// `None` means `scalar`.
    pub(crate) fn route(&self, key: &PrivateKey) -> Option<Route> {
        let route = (*self.routes[key.algorithm() as usize].get()?)?;
        (self.is_in_service(route.provider) && route.provider.serves(key)).then_some(route)
    }

    pub(crate) fn is_in_service(&self, provider: ProviderId) -> bool {
        !self.out_of_service[provider as usize].load(Relaxed)
    }

    /// Keeps every worker from using `provider` again.
    pub(crate) fn take_out_of_service(&self, provider: ProviderId, fault: Fault) {
        if !self.out_of_service[provider as usize].swap(true, Relaxed) {
            let name = provider.name();
            tracing::error!(
                "provider {name} is out of service: {fault}; scalar signs in its place"
            );
        }
    }

    #[cfg(test)]
    pub(crate) fn with_route(route: Route) -> Self {
        Self {
            routes: Algorithm::ALL.map(|_| Some(route).into()),
            ..Self::default()
        }
    }
}

fn check_usable(provider: ProviderId) -> Result<(), PlanError> {
    let why = provider.why_unusable();
    why.map_or(Ok(()), |why| Err(PlanError::Unusable(provider, why)))
}

/// The best times for one `scalar` signature and for a full batch on `provider`.
fn race(provider: ProviderId, key: &Arc<PrivateKey>) -> Option<Result<[Duration; 2], Fault>> {
    let mut runners = [
        Stopwatch::new(ProviderId::Scalar, key)?,
        Stopwatch::new(provider, key)?,
    ];
    Some(
        (0..TRIALS).try_fold([Duration::MAX; 2], |[single, batch], _| {
            Ok([
                single.min(runners[0].time_batch()?),
                batch.min(runners[1].time_batch()?),
            ])
        }),
    )
}

/// The fewest signatures for which a batch, which costs the same however full it is, clearly
/// beats signing them one by one.
fn break_even(single: Duration, batch: Duration, full_batch: usize) -> Option<usize> {
    const MARGIN: f64 = 1.05;
    (1..=full_batch).find(|&count| single * count as u32 > batch.mul_f64(MARGIN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_used_only_where_it_is_faster() {
        let smallest = |single, batch| {
            break_even(
                Duration::from_micros(single),
                Duration::from_micros(batch),
                2,
            )
        };
        assert_eq!(smallest(650, 520), Some(1));
        assert_eq!(smallest(2000, 1990), Some(2));
        assert_eq!(smallest(4500, 5300), Some(2));
        assert_eq!(smallest(250, 520), None);
    }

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

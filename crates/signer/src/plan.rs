//! Which provider signs what. It is decided at start-up by measuring, and shared by all workers.

use crate::{Algorithm, Fault, PrivateKey, ProviderId, Stopwatch};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Turns that each provider gets at start-up. The first also builds its tables.
const TRIALS: usize = 5;

/// For each algorithm, the provider that beats `scalar`, and from what batch size.
#[derive(Debug, Default)]
pub struct Plan {
    routes: [Option<Route>; Algorithm::ALL.len()],
    out_of_service: [AtomicBool; ProviderId::ALL.len()],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) provider: ProviderId,
    /// `scalar` is quicker for fewer signatures than this.
    pub(crate) smallest_batch: usize,
}

/// Why the provider that was asked for cannot do all the signing.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// It cannot run on this machine.
    #[error("{0}")]
    Unusable(&'static str),
    /// It does not serve the key at this position among those given.
    #[error(
        "it signs only with RSA keys of 2048, 3072 or 4096 bits that have two equally long primes"
    )]
    Key(usize),
    /// It failed when it was tried.
    #[error("it failed its self-test: {0}")]
    SelfTest(Fault),
}

impl Plan {
    /// Tests and times the providers on one key of each algorithm, and picks the fastest. If
    /// `only` names one, that signs everything.
    pub fn new(only: Option<ProviderId>, keys: &[Arc<PrivateKey>]) -> Result<Self, PlanError> {
        let plan = Self::default();
        let provider = only.unwrap_or(ProviderId::Simd);
        if provider == ProviderId::Scalar {
            return Ok(plan);
        }
        if only.is_some() {
            if let Some(why) = provider.why_unusable() {
                return Err(PlanError::Unusable(why));
            }
            if let Some(position) = keys.iter().position(|key| !provider.serves(key)) {
                return Err(PlanError::Key(position));
            }
        }
        let mut routes = plan.routes;
        for &algorithm in provider.algorithms() {
            let fits =
                |key: &&Arc<PrivateKey>| key.algorithm() == algorithm && provider.serves(key);
            let smallest_batch = match keys.iter().find(fits).and_then(|key| race(provider, key)) {
                None => None,
                Some(Ok(_)) if only.is_some() => Some(1),
                Some(Ok([single, batch])) => break_even(single, batch, provider.full_batch()),
                Some(Err(fault)) if only.is_some() => return Err(PlanError::SelfTest(fault)),
                Some(Err(fault)) => {
                    plan.take_out_of_service(provider, fault);
                    None
                }
            };
            let route = |smallest_batch| Route {
                provider,
                smallest_batch,
            };
            routes[algorithm as usize] = smallest_batch.map(route);
        }
        Ok(Self { routes, ..plan })
    }

    /// Who signs with `key`, for a person to read.
    pub fn describe(&self, key: &PrivateKey) -> String {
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
        let route = self.routes[key.algorithm() as usize]?;
        let in_service = !self.out_of_service[route.provider as usize].load(Relaxed);
        (in_service && route.provider.serves(key)).then_some(route)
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
            routes: [Some(route); Algorithm::ALL.len()],
            ..Self::default()
        }
    }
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
        assert!(Plan::new(Some(ProviderId::Simd), &keys).is_err());
        assert_eq!(Plan::new(None, &keys).unwrap().describe(&keys[0]), "scalar");
    }
}

//! Which provider does what. It is decided by measuring, and shared by all workers.

use crate::gpu::Gpus;
use crate::offload::{OffloadPolicies, OffloadPolicy};
use crate::provider::Provider;
use crate::scalar::ScalarProvider;
use crate::simd::{DispatchTable, KernelPath, SimdPlan, dispatch_table};
use crate::{Algorithm, Fault, PrivateKey, ProviderId, ProviderSettings, Workload, pkcs11};
use std::sync::Arc;

/// For each algorithm, which batches `simd` or a GPU does in place of `scalar`.
#[derive(Debug, Default)]
pub struct Plan {
    only: Option<ProviderId>,
    settings: ProviderSettings,
    pub(crate) simd: Arc<SimdPlan>,
    gpus: Option<Gpus>,
    offload: OffloadPolicies,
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
    /// Tests and times the providers that `settings` allow on one key of each algorithm, and picks
    /// the fastest. If `only` names one, that signs everything.
    pub fn new(
        only: Option<ProviderId>,
        settings: &ProviderSettings,
        keys: &[Arc<PrivateKey>],
    ) -> Result<Self, PlanError> {
        let mut plan = Self {
            only,
            settings: settings.naming(only),
            ..Self::default()
        };
        for id in ProviderId::ALL {
            if let Some(why) = id.why_absent().filter(|_| plan.settings.turns_on(id)) {
                return Err(PlanError::Unusable(id, why));
            }
        }
        plan.plan_cpu(keys)?;
        plan.plan_exchanges();
        plan.start_gpus(keys)?;
        Ok(plan)
    }

    /// Prepares for the `keys` of a reload. What is out of service stays so, and the GPUs keep the
    /// algorithms that they started with.
    pub fn admit(&self, keys: &[Arc<PrivateKey>]) -> Result<(), PlanError> {
        self.plan_cpu(keys)?;
        let lacks_gpu = |key: &Arc<PrivateKey>| {
            key.in_token().is_none() && !self.has_cpu(key) && self.offload.of(key).is_none()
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
            let table = &self.simd.tables[algorithm as usize];
            let fits =
                |key: &&Arc<PrivateKey>| key.algorithm() == algorithm && self.allows(provider, key);
            if let (None, Some(key)) = (table.get(), keys.iter().find(fits)) {
                let is_alone = !self.allows(ProviderId::Scalar, key);
                let _ = table.set(self.try_simd(key, is_alone)?);
            }
        }
        Ok(())
    }

    /// A key exchange never lacks a provider: whatever else is off or fails, `scalar` does it.
    fn plan_exchanges(&self) {
        for (algorithm, workload) in [
            (Algorithm::X25519, Workload::X25519),
            (Algorithm::MlKem768, Workload::MlKem768),
        ] {
            // A device that is named as the only provider is that only for signatures.
            let allows = |id, rival| self.only != Some(rival) && self.settings.allow(id, algorithm);
            if allows(ProviderId::Simd, ProviderId::Scalar) {
                let is_alone = !allows(ProviderId::Scalar, ProviderId::Simd);
                let table = self.measure(&workload, is_alone);
                let table = table.inspect_err(|fault| self.simd.take_out_of_service(fault));
                let _ = self.simd.tables[algorithm as usize].set(table.unwrap_or(None));
            }
        }
    }

    /// Starts the GPUs if one of `keys` may use them. The CPU's work must be planned already.
    fn start_gpus(&mut self, keys: &[Arc<PrivateKey>]) -> Result<(), PlanError> {
        let id = ProviderId::Gpu;
        let first_key = |&algorithm: &Algorithm| {
            (keys.iter()).find(|key| key.algorithm() == algorithm && self.allows(id, key))
        };
        let keys = Vec::from_iter(id.algorithms().iter().filter_map(first_key));
        let is_needed = !keys.iter().all(|key| self.has_cpu(key));
        if keys.is_empty() {
            return Ok(());
        }
        // The CPU is timed before the wait for the driver lets it go cold.
        let mut offload = OffloadPolicies::default();
        for &key in &keys {
            let fastest = self.simd.table(key.algorithm()).map(|table| table.fastest);
            let policy = match self.has_cpu(key) {
                true => dispatch_table::cost(fastest, &Workload::Key(key.clone()))
                    .map(OffloadPolicy::WhenSooner),
                false => Ok(OffloadPolicy::Always),
            };
            let policy = policy.map_err(|fault| PlanError::SelfTest(id, fault))?;
            tracing::debug!("{} on a GPU: {policy:.0?}", key.algorithm().name());
            offload.0[key.algorithm() as usize] = Some(policy);
        }
        if let Err(error) = check_usable(id) {
            if is_needed {
                return Err(error);
            }
            tracing::warn!("{error}; the CPU signs in its place");
            return Ok(());
        }
        self.gpus = Some(Gpus::start(&keys, is_needed).map_err(PlanError::NoGpu)?);
        self.offload = offload;
        Ok(())
    }

    fn allows(&self, id: ProviderId, key: &PrivateKey) -> bool {
        self.only.is_none_or(|only| only == id)
            && self.settings.allow(id, key.algorithm())
            && id.serves(key)
    }

    fn has_cpu(&self, key: &PrivateKey) -> bool {
        self.allows(ProviderId::Scalar, key) || self.allows(ProviderId::Simd, key)
    }

    /// The table for keys like `key`, if `simd` `is_alone` or beats `scalar`.
    fn try_simd(
        &self,
        key: &Arc<PrivateKey>,
        is_alone: bool,
    ) -> Result<Option<DispatchTable>, PlanError> {
        if is_alone {
            check_usable(ProviderId::Simd)?;
        }
        match self.measure(&Workload::Key(key.clone()), is_alone) {
            Ok(table) => Ok(table),
            Err(fault) if is_alone => Err(PlanError::SelfTest(ProviderId::Simd, fault)),
            Err(fault) => {
                self.simd.take_out_of_service(fault);
                Ok(None)
            }
        }
    }

    fn measure(
        &self,
        workload: &Workload,
        simd_is_alone: bool,
    ) -> Result<Option<DispatchTable>, Fault> {
        let mut paths = KernelPath::detect(workload.algorithm());
        paths.retain(|path| !(self.settings.avoids_avx512 && path.is_avx512()));
        DispatchTable::measure(workload, &paths, !simd_is_alone)
    }

    /// Who signs with `key`, for a person to read.
    pub fn describe(&self, key: &PrivateKey) -> String {
        if let Some(key) = key.in_token() {
            return format!("{} ({})", ProviderId::Pkcs11.name(), key.name);
        }
        let on_cpu = match ProviderId::Simd.serves(key) {
            true => self.describe_cpu(key.algorithm()),
            false => ProviderId::Scalar.name().into(),
        };
        match self.offload.of(key) {
            None => on_cpu,
            Some(OffloadPolicy::Always) => ProviderId::Gpu.name().into(),
            Some(OffloadPolicy::WhenSooner(_)) => format!("{on_cpu}, and gpu under load"),
        }
    }

    /// Who does `algorithm` on the CPU, for a person to read.
    pub fn describe_cpu(&self, algorithm: Algorithm) -> String {
        let [scalar, simd] = [ProviderId::Scalar, ProviderId::Simd].map(ProviderId::name);
        match self
            .simd
            .table(algorithm)
            .map(DispatchTable::most_for_scalar)
        {
            None => scalar.into(),
            Some(0) => simd.into(),
            Some(1) => format!("{simd} ({scalar} for a lone client)"),
            Some(most) => format!("{simd} ({scalar} for up to {most} clients at once)"),
        }
    }

    /// A worker's handles on the providers, in the order in which they are offered a job.
    pub(crate) fn providers(&self) -> Vec<Box<dyn Provider>> {
        let gpu = self
            .gpus
            .as_ref()
            .map(|gpus| gpus.provider(self.offload, &self.simd));
        let devices = pkcs11::provider().into_iter().chain(gpu);
        devices
            .chain([self.simd.provider(), Box::new(ScalarProvider)])
            .collect()
    }

    #[cfg(test)]
    pub(crate) fn with_table(algorithm: Algorithm, table: DispatchTable) -> Self {
        let plan = Self::default();
        plan.simd.tables[algorithm as usize]
            .set(Some(table))
            .unwrap();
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
        let plan = |only| Plan::new(only, &ProviderSettings::default(), &keys);
        assert!(plan(Some(ProviderId::Simd)).is_err());
        assert!(plan(Some(ProviderId::Pkcs11)).is_err());
        assert_eq!(plan(None).unwrap().describe(&keys[0]), "scalar");
    }

    #[test]
    fn asking_for_a_provider_is_an_error_just_if_the_build_lacks_it() {
        for (id, is_built) in [
            (ProviderId::Gpu, cfg!(feature = "gpu")),
            (ProviderId::Pkcs11, cfg!(feature = "pkcs11")),
        ] {
            let mut turned_on = ProviderSettings::default();
            turned_on.set(id, Algorithm::Rsa4096, true);
            let feature = format!("without the cargo feature `{}`", id.name());
            for (only, settings) in [(None, turned_on), (Some(id), ProviderSettings::default())] {
                let error = Plan::new(only, &settings, &[]).err();
                let names_feature = error.map(|error| error.to_string().contains(&feature));
                assert_eq!(names_feature, (!is_built).then_some(true));
            }
        }
    }
}

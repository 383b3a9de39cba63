//! The providers, and algorithms of them, that the operator has turned on or off.

use crate::{Algorithm, ProviderId};

/// What is not set is left to the provider's default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProviderSettings {
    providers: [[Option<bool>; Algorithm::ALL.len()]; ProviderId::ALL.len()],
    /// Keeps `simd` to its paths for AVX2.
    pub avoids_avx512: bool,
}

impl ProviderSettings {
    /// Turns one algorithm of `provider` on or off.
    pub fn set(&mut self, provider: ProviderId, algorithm: Algorithm, is_on: bool) {
        self.providers[provider as usize][algorithm as usize] = Some(is_on);
    }

    /// These, with all that is not set turned on for the provider that is named as the `only` one.
    pub(crate) fn naming(&self, only: Option<ProviderId>) -> Self {
        let mut settings = self.clone();
        if let Some(provider) = only {
            let own = &mut settings.providers[provider as usize];
            *own = own.map(|switch| switch.or(Some(true)));
        }
        settings
    }

    /// Whether the operator has asked for `provider`.
    pub(crate) fn turns_on(&self, provider: ProviderId) -> bool {
        self.providers[provider as usize].contains(&Some(true))
    }

    /// Whether `provider` has that algorithm and may be given its work.
    pub fn allow(&self, provider: ProviderId, algorithm: Algorithm) -> bool {
        // Keys go to a device that other programs may share only if the operator says so.
        let default = provider != ProviderId::Gpu;
        let switch = self.providers[provider as usize][algorithm as usize];
        provider.algorithms().contains(&algorithm) && switch.unwrap_or(default)
    }
}

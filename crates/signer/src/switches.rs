//! The providers, and algorithms of them, that the operator has turned on or off.

use crate::{Algorithm, ProviderId};

/// What is not set is left to the provider's default.
#[derive(Clone, Debug, Default)]
pub struct Switches([[Option<bool>; Algorithm::ALL.len()]; ProviderId::ALL.len()]);

impl Switches {
    /// Turns one algorithm of `provider` on or off.
    pub fn set(&mut self, provider: ProviderId, algorithm: Algorithm, is_on: bool) {
        self.0[provider as usize][algorithm as usize] = Some(is_on);
    }

    /// Whether `provider` has that algorithm and may be given its work.
    pub fn allow(&self, provider: ProviderId, algorithm: Algorithm) -> bool {
        let switch = self.0[provider as usize][algorithm as usize];
        provider.algorithms().contains(&algorithm) && switch.unwrap_or(true)
    }
}

//! Chooses the providers that sign with the loaded keys.

use crate::identity::{Identity, SiteIdentities};
use anyhow::{Result, anyhow};
use manyshake_batch::{Algorithm, Plan, PlanError, ProviderId, ProviderSettings, pkcs11};
use std::sync::Arc;

/// For a key that we make: one that the allowed providers can sign with.
pub fn new_key_algorithm(only: Option<ProviderId>, switches: &ProviderSettings) -> Algorithm {
    let provider = only.unwrap_or(ProviderId::Scalar);
    if switches.allow(provider, Algorithm::EcdsaP256) {
        Algorithm::EcdsaP256
    } else {
        Algorithm::Rsa2048
    }
}

/// Chooses who signs with each key.
pub fn plan_signing(
    sites: &[SiteIdentities],
    only: Option<ProviderId>,
    switches: &ProviderSettings,
    earlier: Option<&Arc<Plan>>,
) -> Result<Arc<Plan>> {
    let identities: Vec<_> = all_identities(sites).collect();
    let keys: Vec<_> = identities
        .iter()
        .map(|own| own.certificate.key.clone())
        .collect();
    let key_at = |position: usize| {
        let algorithm = keys[position].algorithm().name();
        format!("the {algorithm} key ({})", identities[position].description)
    };
    let name = only.map_or("auto", ProviderId::name);
    let plan = match earlier {
        Some(plan) => plan.admit(&keys).map(|()| plan.clone()),
        None => Plan::new(only, switches, &keys).map(Arc::new),
    };
    plan.map_err(|error| match error {
        PlanError::NeedsRestart(position) => {
            anyhow!(
                "the GPU takes {} only at a restart or an upgrade",
                key_at(position)
            )
        }
        PlanError::Key(position, why) => {
            let key = key_at(position);
            anyhow!("provider {name} cannot use {key}: {why}; use provider auto")
        }
        PlanError::TurnedOff(position) => {
            let key = key_at(position);
            anyhow!("provider {name} cannot use {key}: [providers] turns off all that could sign")
        }
        _ => error.into(),
    })
}

/// Tokens were opened with the rights of whoever started the server. This opens them again as
/// `user`, who must be able to after every fault.
pub fn confirm_tokens(sites: &[SiteIdentities], user: &str) -> Result<()> {
    let keys = all_identities(sites).map(|identity| identity.certificate.key.clone());
    pkcs11::start_over(keys).map_err(|error| {
        anyhow!(
            "a token works, but not for the user {user}: {error}; let that user at the module's \
             configuration and at the token's files, device or socket"
        )
    })
}

fn all_identities(sites: &[SiteIdentities]) -> impl Iterator<Item = &Identity> {
    sites.iter().flat_map(|site| &site.identities[..])
}

//! Takes the place of the `gpu` provider in a build without that feature.

#![allow(missing_docs)]

use crate::offload::OffloadPolicies;
use crate::provider::Provider;
use crate::provider_id::NO_GPU;
use crate::simd::SimdPlan;
use crate::{Benchmark, DeviceInfo, PrivateKey};
use std::sync::Arc;

pub fn devices() -> Vec<DeviceInfo> {
    Vec::new()
}

pub fn has_asked_for_the_driver() -> bool {
    false
}

pub(crate) fn why_unusable() -> Option<&'static str> {
    Some(NO_GPU)
}

pub(crate) fn benchmark(_: &Arc<PrivateKey>) -> Option<Benchmark> {
    None
}

#[derive(Debug)]
pub(crate) enum Gpus {}

impl Gpus {
    pub(crate) fn start(_: &[&Arc<PrivateKey>], _: bool) -> Result<Self, String> {
        Err(NO_GPU.into())
    }

    pub(crate) fn provider(&self, _: OffloadPolicies, _: &Arc<SimdPlan>) -> Box<dyn Provider> {
        match *self {}
    }
}

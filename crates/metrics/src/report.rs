//! The metrics as JSON, which the status page and `manyshake status` read.

use serde::{Deserialize, Serialize};
use serde_json::Number;
use std::collections::BTreeMap;

/// The samples under each name, as Prometheus would store them.
pub type Report = BTreeMap<String, Vec<Reading>>;

/// One sample.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// By name.
    pub labels: BTreeMap<String, String>,
    /// The number.
    pub value: Number,
}

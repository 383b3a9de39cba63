//! The metrics as JSON, which the status page and `manyshake status` read.

use serde::{Deserialize, Serialize};
use serde_json::Number;
use std::collections::BTreeMap;

/// The samples under each name, as Prometheus would store them.
pub type Report = BTreeMap<String, Vec<Reading>>;

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub labels: BTreeMap<String, String>,
    pub value: Number,
}

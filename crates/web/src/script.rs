//! The script phase. A build without the feature `lua` has a stand-in that refuses to load.

#[cfg(not(feature = "lua"))]
mod absent;
#[cfg(feature = "lua")]
mod lua;

#[cfg(not(feature = "lua"))]
pub use absent::{Interpreters, ResponseScript, RouteScript};
#[cfg(feature = "lua")]
pub use lua::{Interpreters, ResponseScript, RouteScript};

use crate::headers::CopiedHeaders;
use manyshake_upstream::Upstream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A `script` table.
#[derive(Clone)]
#[allow(missing_docs, reason = "named as in the manual")]
pub struct ScriptSettings {
    pub file: PathBuf,
    pub time_limit: Duration,
    pub memory_limit: usize,
    pub backends: Vec<(String, Arc<Upstream>)>,
    /// Those of its site.
    pub copied: CopiedHeaders,
}

//! Runs Lua scripts on requests and responses, within limits on time and memory. No I/O.
//!
//! All workers share a [`Script`], and each makes an [`Interpreter`] of it. That takes a request
//! one [`Step`] at a time, so that its caller can wait for a [`Fetch`] without holding the worker.

#![forbid(unsafe_code)]

mod error;
mod fetch;
mod interpreter;
mod memory;
mod objects;
mod pattern;
mod sandbox;
mod timer;

pub use error::ScriptError;
pub use fetch::{Fetch, FetchResult};
pub use interpreter::{Interpreter, Step, Suspended};
pub use objects::{BackendChoice, BackendName, RequestState};
#[doc(hidden)]
pub use pattern::PatternOracle;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A script's text, and what it may do.
pub struct Script {
    /// Where it came from, for messages.
    pub path: PathBuf,
    /// Lua 5.4.
    pub source: Arc<String>,
    /// For each call, without its waits.
    pub time_limit: Duration,
    /// In bytes: for the calls of each request, and for the globals of each [`Interpreter`].
    pub memory_limit: usize,
    /// The names that `fetch` takes.
    pub backends: Vec<String>,
    /// What it needs of the server.
    pub host: Box<dyn Host>,
}

/// The server that runs a [`Script`].
pub trait Host: Send + Sync {
    /// Whether a backend takes the request header `name` for the server's own word.
    fn is_protected(&self, name: &str) -> bool;

    /// Whether a backend may take the request header `name` for `other`.
    fn reads_as(&self, name: &[u8], other: &str) -> bool;

    /// Writes a line to the log.
    fn print(&self, line: &str);
}

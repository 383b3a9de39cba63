//! Watches requests go by, for the access log and the metrics.

mod tap;

pub use manyshake_net::{LogFields as Caller, LogWriter as Pen}; // ALIAS
pub use tap::Tap;

//! The access log: its formats, its lines, and the thread that writes them.
//!
//! A [`Format`] is compiled once. What is known of a request is noted in an [`Entry`], and a
//! worker's [`Lines`] turn that into text. Both are used again, so a line allocates nothing. Whole
//! buffers of lines go to a [`Sink`], which never makes its caller wait.

#![forbid(unsafe_code)]

mod cursor;
mod entry;
mod escape;
mod format;
mod lines;
mod output;
mod sink;
mod specifier;
mod trace;

pub use entry::{Connection, Entry, Labels, Slot, Timing, Tls};
pub use escape::Escape;
pub use format::{Format, FormatError};
pub use lines::Lines;
pub use output::Destination;
pub use sink::{Sink, SinkStats};
pub use trace::trace_id;

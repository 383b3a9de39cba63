//! Formats, and the writing of their lines.

mod formats;
mod sinks;

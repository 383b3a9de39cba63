//! Counters for each worker, and the pages that show them.

#![forbid(unsafe_code)]

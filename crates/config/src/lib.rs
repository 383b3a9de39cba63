//! The configuration's schema, and its error messages.

#![forbid(unsafe_code)]

//! Keeps certificates, keys and trust loaded while their files change.

#![forbid(unsafe_code)]

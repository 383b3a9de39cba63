//! Keeps certificates, keys and trust loaded while their files change.
//!
//! Each kind of file has a cache, which one load fills and the next falls back on: what has not
//! changed is not read again, and what has gone bad does not replace what was good.

#![forbid(unsafe_code)]

mod acme;
mod client_auth;
pub mod ech_keys;
mod file_cache;
mod identity;
mod key_ring;
mod key_source;
mod loader;
mod providers;
mod renewal;
mod staples;
mod watched;

pub use acme::AcmeCertificate;
pub use client_auth::{ClientAuth, ClientVerifiers};
pub use file_cache::FileCache;
pub use identity::{Identity, KeyFiles, SiteIdentities};
pub use key_ring::KeyRing;
pub use key_source::KeySource;
pub use loader::Loader;
pub use providers::{confirm_tokens, new_key_algorithm, plan_signing};
pub use staples::OcspResponses;
pub use watched::{Stamp, WatchedFiles};

//! All that leans on behaviour which rustls does not promise. rustls is pinned to an exact version
//! for the sake of this module: before raising it, check each file's first comment against the new
//! source, and run `.ci/run`.

pub(crate) mod compressor;
pub(crate) mod early_data;
pub(crate) mod key_extractor;
pub(crate) mod random;
pub(crate) mod refused_certificate;
pub(crate) mod resumption;
pub(crate) mod suite_hooks;
pub(crate) mod unbuffered;

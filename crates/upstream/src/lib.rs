//! Backends: their pools, balancing and health.

#![forbid(unsafe_code)]

//! Which sites are served over HTTP/3.

mod offer;

pub use offer::{Offer, alt_svc};

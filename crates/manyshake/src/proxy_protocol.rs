//! HAProxy's PROXY protocol, versions 1 and 2: a header that tells the next server who the
//! client is. Section numbers are those of HAProxy's `proxy-protocol.txt`.

mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{Addresses, BadHeader, parse, starts};
pub use write::header;

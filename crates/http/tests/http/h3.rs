//! HTTP/3 over a simulated network, against the `quinn` and `h3` crates.

mod codecs;
mod early;
mod floods;
mod life;
mod messages;
mod network;
mod priorities;
mod raw;

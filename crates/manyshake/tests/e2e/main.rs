//! The real binary, between rustls clients and backends on loopback.

#[path = "../support/mod.rs"]
mod support;

mod backends;

//! A TLS accelerator and edge proxy.

fn main() {}

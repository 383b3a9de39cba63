//! TLS without I/O.

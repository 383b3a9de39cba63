//! Buffered sockets, the TLS stream, the relay and the PROXY protocol.

#![forbid(unsafe_code)]

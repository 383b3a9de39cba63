//! The router, and the phases, handlers and filters of a request.

#![forbid(unsafe_code)]

//! The generators and raw clients of other crates' integration tests, which are in no library.

#![allow(dead_code, reason = "the targets use a part of each")]

#[path = "../../crates/http/tests/http/app.rs"]
pub mod app;
#[path = "../../crates/http/tests/http/frames.rs"]
pub mod frames;
#[path = "../../crates/http/tests/http/generate.rs"]
pub mod generate;
#[path = "../../crates/keyfiles/tests/files/support.rs"]
pub mod pki;
#[path = "../../crates/quic-proto/tests/quic_proto/raw_client.rs"]
pub mod raw_client;
#[path = "../../crates/http/tests/http/readers.rs"]
pub mod readers;
#[path = "../../crates/http/tests/http/support.rs"]
pub mod support;

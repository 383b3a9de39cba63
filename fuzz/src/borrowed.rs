//! Source files of the other crates, compiled again here: private parsers, and the helpers of
//! tests. So no crate exports anything for fuzzing. The rest of this file is what they expect to
//! find under `crate::`.

#![allow(dead_code, unused_imports)]

#[path = "../../crates/http/src/priority.rs"]
pub mod priority;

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
#[path = "../../crates/tls/src/testing.rs"]
pub mod testing;

pub use manyshake_http::Fields;
pub use manyshake_tls::*;

pub mod record {
    pub use manyshake_tls::record::*;
    pub const HEADER_LEN: usize = 5;
}

//! What the end-to-end tests share: the real binary, certificates, clients and backends.
//!
//! Tests wait for conditions, never for an amount of time, and fail after [`PATIENCE`].

// Each test binary uses its own part of this.
#![allow(dead_code, unused_imports)]

mod backend;
mod client;
pub mod machine;
mod pki;
mod server;

pub use backend::{Backend, reset};
pub use client::{Client, End, Tls, dial, read_exactly, read_to_end};
pub use pki::Key;
pub use server::{Outcome, Server, Setup};

use std::time::{Duration, Instant};

/// Long enough for anything on an overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut is_met: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_met() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Like `assert_eq!`, but does not print megabytes.
#[track_caller]
pub fn assert_same(got: &[u8], sent: &[u8]) {
    assert!(
        got == sent,
        "got {} bytes for {}, and the first {} agree",
        got.len(),
        sent.len(),
        got.iter().zip(sent).take_while(|(a, b)| a == b).count()
    );
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

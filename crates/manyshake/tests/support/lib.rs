//! What the end-to-end tests share: the real binary, certificates, clients and backends.
//!
//! Tests wait for conditions, never for an amount of time, and fail after [`PATIENCE`].

mod backend;
mod client;
mod control;
mod dated;
pub mod ech;
pub mod handshake;
pub mod http;
pub mod machine;
mod pki;
pub mod quic;
mod server;
mod upgrade;

pub use backend::{Backend, reset};
pub use client::{Client, End, Tls, dial, read_exactly, read_record, read_to_end};
pub use pki::{AUTHORITY, Key};
pub use server::{Outcome, Server, Setup};
pub use upgrade::Successor;

use std::io::Write;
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

/// They repeat only after a prime number of bytes, which is quick in a debug build.
pub fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    const PERIOD: usize = 250_007;
    let mut block = vec![0; len.min(PERIOD)];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    let mut bytes = block.repeat(len.div_ceil(PERIOD));
    bytes.truncate(len);
    bytes
}

/// Writes `bytes` a few at a time, with pauses that make them likely to be read that way too.
pub fn trickle(mut socket: impl Write, bytes: &[u8], piece_len: usize) {
    for piece in bytes.chunks(piece_len) {
        socket.write_all(piece).unwrap();
        std::thread::sleep(Duration::from_micros(200));
    }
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

pub fn has_bytes(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

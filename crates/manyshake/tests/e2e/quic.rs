//! The QUIC transport under HTTP/3, with quinn as the client.

mod compression;
mod floods;
mod handshakes;
mod lifecycle;
mod long_paths;
mod memory;
mod paths;
mod resets;
mod round_trips;
mod settings;
mod strangers;

use crate::support::http::{HttpBackend, Message, Protocol};
use crate::support::quic::{Quic, assert_welcomes, block_on};
use crate::support::*;

const BY_QUIC: &str = "handshakes_total transport=quic version=TLSv1.3";

fn echo_backend() -> HttpBackend {
    HttpBackend::new(Protocol::Http).answer(|request| Message::ok(request.body))
}

/// A site that proxies to `backend`. `global` is lines of the configuration.
fn proxy(backend: &HttpBackend, global: &str) -> Setup {
    Setup::site(global, &format!("to = '{}'", backend.url()))
}

#[track_caller]
fn assert_echoes(quic: &Quic, len: usize) {
    let body = random_bytes(len as u64, len);
    assert_same(
        &block_on(quic.fetch("POST", "/", body.clone(), |_| ())).unwrap(),
        &body,
    );
}

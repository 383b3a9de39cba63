//! Gives rustls a chain that is compressed already. Its own cache would compress within a
//! handshake, and take a lock in each.
//!
//! A compressor is static and is told nothing of the connection, so a thread-local names the chain
//! that was chosen last. Only the key exchange can suspend a fiber between that choice and the
//! compression. If rustls does otherwise, chains go uncompressed: each message is compared in full.

use crate::compression::{Codec, CompressedChain};
use rustls::CertificateCompressionAlgorithm;
use rustls::compress::{CertCompressor, CompressionFailed, CompressionLevel};
use std::cell::Cell;
use std::sync::{Arc, Weak};

/// The preferred one first.
pub(crate) const ALL: [&dyn CertCompressor; 2] = [&Codec::Brotli, &Codec::Zlib];

thread_local! {
    static CHOSEN: Cell<Weak<CompressedChain>> = const { Cell::new(Weak::new()) };
}

/// Notes the chain that the running handshake will send.
pub(crate) fn choose(chain: &Arc<CompressedChain>) {
    CHOSEN.set(Arc::downgrade(chain));
}

/// Keeps that choice over `wait`, in which other handshakes make theirs.
pub(crate) fn keeping_choice<T>(wait: impl FnOnce() -> T) -> T {
    let chosen = CHOSEN.try_with(Cell::take).unwrap_or_default();
    let result = wait();
    // A fiber that is dropped with its thread runs on after the thread-locals have gone.
    let _ = CHOSEN.try_with(|slot| slot.set(chosen));
    result
}

impl CertCompressor for Codec {
    /// After an error rustls sends the chain as it is.
    fn compress(
        &self,
        mut message: Vec<u8>,
        _: CompressionLevel,
    ) -> Result<Vec<u8>, CompressionFailed> {
        let chain = CHOSEN.try_with(Cell::take).unwrap_or_default().upgrade();
        let bytes = chain.as_ref().and_then(|chain| chain.get(*self, &message));
        message.clear();
        message.extend_from_slice(bytes.ok_or(CompressionFailed)?);
        Ok(message)
    }

    fn algorithm(&self) -> CertificateCompressionAlgorithm {
        Codec::algorithm(*self)
    }
}

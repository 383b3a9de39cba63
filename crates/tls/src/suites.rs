//! rustls's cipher suites, with our own parts in those of TLS 1.3 wherever they are the faster.

use crate::cipher::Ciphers;
use crate::handshake_aead::HandshakeAead;
use crate::rustls_internals::key_extractor;
use crate::sha256::{self, Hkdf256, Sha256};
use rustls::crypto::hash::HashAlgorithm;
use rustls::crypto::{CipherSuiteCommon, aws_lc_rs};
use rustls::{SupportedCipherSuite, Tls13CipherSuite};
use std::sync::{Mutex, PoisonError};

/// All of them, for a server whose records are sealed by `ciphers`.
pub(crate) fn all(ciphers: Ciphers) -> Vec<SupportedCipherSuite> {
    // rustls wants suites to be static. Each is leaked once, however often it is asked for.
    static MADE: Mutex<Vec<(Ciphers, Vec<SupportedCipherSuite>)>> = Mutex::new(Vec::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, suites)) = made.iter().find(|(each, _)| *each == ciphers) {
        return suites.clone();
    }
    let replace = |&usual: &SupportedCipherSuite| match usual.tls13() {
        Some(suite) => SupportedCipherSuite::Tls13(Box::leak(Box::new(ours(suite, ciphers)))),
        None => usual,
    };
    let suites = aws_lc_rs::DEFAULT_CIPHER_SUITES.iter().map(replace);
    made.push_mut((ciphers, suites.collect())).1.clone()
}

fn ours(usual: &Tls13CipherSuite, ciphers: Ciphers) -> Tls13CipherSuite {
    let mut suite = Tls13CipherSuite {
        common: CipherSuiteCommon { ..usual.common },
        quic: key_extractor::for_suite(usual.common.suite),
        ..*usual
    };
    if usual.common.hash_provider.algorithm() == HashAlgorithm::SHA256 && sha256::is_faster() {
        suite.common.hash_provider = &Sha256;
        suite.hkdf_provider = &Hkdf256;
    }
    if let Some(aead) = HandshakeAead::new(ciphers, usual) {
        suite.aead_alg = Box::leak(Box::new(aead));
    }
    suite
}

//! Carries a client's refused certificate from the verifier to the handshake's error.
//!
//! rustls drops the chain, and returns a verifier's error at once from the step that called it. No
//! key exchange or signature of ours comes between the two, so the fiber cannot be suspended there,
//! and a thread-local can connect them. Only a verifier gives the errors that are looked for here.

use rustls::Error;
use std::cell::Cell;

thread_local! {
    static LAST: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// For each `verdict` of a verifier on `leaf`.
pub(crate) fn note<T>(leaf: &[u8], verdict: Result<T, Error>) -> Result<T, Error> {
    verdict.inspect_err(|_| LAST.set(leaf.into()))
}

/// The certificate that `error`, which rustls has just returned, is about.
pub(crate) fn take(error: &Error) -> Option<Vec<u8>> {
    let is_verdict = matches!(
        error,
        Error::InvalidCertificate(_) | Error::InvalidCertRevocationList(_)
    );
    Some(LAST.take()).filter(|leaf| is_verdict && !leaf.is_empty())
}

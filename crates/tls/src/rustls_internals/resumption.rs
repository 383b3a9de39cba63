//! Reads rustls's private encoding of a session.
//!
//! rustls renews a TLS 1.2 ticket in the step that opened it, before the client has proved anything.
//! No key exchange or signature comes between the two, so the fiber cannot be suspended there, and
//! a thread-local can connect them.

use crate::client_auth::ClientChain;
use crate::hello::WireReader;
use sha2::{Digest, Sha256};
use std::cell::Cell;

thread_local! {
    /// The [`tls12_secret`] of the last session that this thread resumed.
    static RESUMED: Cell<Option<[u8; 32]>> = const { Cell::new(None) };
}

/// Notes that a ticket has opened to `session`.
pub(crate) fn note_opened(session: &[u8]) {
    RESUMED.set(tls12_secret(session));
}

/// Whether `session` is the one of TLS 1.2 that was just opened, and is to be sealed again.
pub(crate) fn is_unproved_renewal(session: &[u8]) -> bool {
    (RESUMED.take()).is_some_and(|resumed| Some(resumed) == tls12_secret(session))
}

/// The client's chain, which may be empty. All of `session` is read: if the encoding changes,
/// guarded sites stop resuming, and tests fail.
pub(crate) fn client_chain(session: &[u8]) -> Option<ClientChain> {
    let session = &mut WireReader(session);
    let _server_name = optional::<1>(session)?;
    let _version_and_suite = session.take(4)?;
    let _secret = session.vector::<1>()?;
    let _is_extended = session.take(1)?;
    let mut certificates = optional::<3>(session)?;
    let _protocol = optional::<1>(session)?;
    let _application_data = session.vector::<2>()?;
    let _time_and_age_offset = session.take(12)?;
    let mut chain = Vec::new();
    while !certificates.0.is_empty() {
        chain.push(certificates.vector::<3>()?.0.to_vec().into());
    }
    session.0.is_empty().then_some(ClientChain(chain))
}

/// A hash of the master secret, if `session` is one of TLS 1.2.
fn tls12_secret(session: &[u8]) -> Option<[u8; 32]> {
    let session = &mut WireReader(session);
    let _server_name = optional::<1>(session)?;
    let [3, 3, ..] = session.take(4)? else {
        return None;
    };
    Some(Sha256::digest(session.vector::<1>()?.0).into())
}

fn optional<'a, const LENGTH_BYTES: usize>(reader: &mut WireReader<'a>) -> Option<WireReader<'a>> {
    match reader.number::<1>()? {
        0 => Some(WireReader(&[])),
        1 => reader.vector::<LENGTH_BYTES>(),
        _ => None,
    }
}

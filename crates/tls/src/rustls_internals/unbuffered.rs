//! How rustls's unbuffered connection treats its input, and in which step it does what.
//!
//! It also holds no lock and no thread-local across a key exchange or a signature, which lets a
//! fiber be suspended within either.

use crate::cipher::TAG_LEN;
use crate::record::{APPLICATION_DATA, HANDSHAKE, HEADER_LEN};
use rustls::server::UnbufferedServerConnection;
use rustls::{CommonState, ProtocolVersion};

/// No step that follows a complete key exchange has any public-key work of ours.
pub(crate) fn has_exchanged_keys(state: &CommonState) -> bool {
    state.negotiated_key_exchange_group().is_some()
}

/// TLS 1.2 signs in its first step, and TLS 1.3 in the step that has the key exchange.
pub(crate) fn has_signed(state: &CommonState) -> bool {
    has_exchanged_keys(state) || state.protocol_version() == Some(ProtocolVersion::TLSv1_2)
}

/// Only rustls has the keys, and it has no call to send an alert. A forged record that is too long
/// makes it send decode_error.
pub(crate) fn queue_decode_error(
    connection: &mut UnbufferedServerConnection,
    pending: &mut Vec<u8>,
) {
    pending.extend([HANDSHAKE, 3, 3, 0xff, 0xff]);
    drop(connection.process_tls_records(pending));
}

/// rustls skips early data by failing to decrypt it (RFC 8446, section 4.2.10), but does not
/// discard it. Left at `start`, `record` would be tried and counted again with every later record.
pub(crate) fn drop_if_skipped(pending: &mut Vec<u8>, start: usize, record: &[u8]) {
    let is_kept = pending.len() == start + record.len();
    if is_kept && record[0] == APPLICATION_DATA && !is_opened_fragment(&pending[start..]) {
        pending.truncate(start);
    }
}

/// Whether rustls has opened `record` in place and found part of a handshake message. It moves
/// such a part up to the one before, which leaves the inner type and the padding where they were.
/// A record that fails to open is wiped.
fn is_opened_fragment(record: &[u8]) -> bool {
    let inner = record.iter().skip(HEADER_LEN).rev().skip(TAG_LEN);
    inner.copied().find(|&byte| byte != 0) == Some(HANDSHAKE)
}

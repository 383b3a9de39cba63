//! Pads the tickets of ECH connections.
//!
//! A ticket holds the server name, and its length shows: in the record that carries it, and in the
//! outer hello of a client that resumes (RFC 9849, section 6.1.2).

use super::edits::MessageEdits;
use manyshake_os::fiber::with_lent;
use zeroize::Zeroizing;

/// One block holds a session with a name of 128 bytes, and no client certificate.
const BLOCK_LEN: usize = 256;
/// Ends a padded session, behind the zeros and their count.
const MARK: &[u8] = b"ECH pad 1";

/// What to seal in place of `session`, if the running handshake has accepted ECH.
pub(crate) fn pad_session(session: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    with_lent(|edits: &mut MessageEdits| edits.is_accepted())?.then(|| {
        let least = session.len() + 1 + MARK.len();
        let zeros = least.next_multiple_of(BLOCK_LEN) - least;
        let parts = [session, &[0; BLOCK_LEN][..zeros], &[zeros as u8], MARK];
        parts.concat().into()
    })
}

/// Undoes [`pad_session`], if that was done.
pub(crate) fn unpad_session(session: &mut Vec<u8>) {
    if let Some([rest @ .., zeros]) = session.strip_suffix(MARK) {
        session.truncate(rest.len().saturating_sub(usize::from(*zeros)));
    }
}

//! rustls has one number for the early data that a ticket allows, and for what it skips when it
//! rejects that. But it counts the tags of skipped records too, so a client that had used its
//! allowance could not connect after a restart. So rustls gets the larger number, and the tickets
//! get the smaller on their way out. They are in no transcript, and they start a record.

use crate::hello::WireReader;

/// For rustls's configuration. It covers other servers' tickets too.
pub(crate) const MOST_SKIPPED: u32 = 64 << 10;
/// As in OpenSSL.
const MOST_ALLOWED: u32 = 16 << 10;

/// `messages` with that limit in them, if they are tickets (RFC 8446, section 4.6.1).
pub(crate) fn limit_tickets(messages: &[u8]) -> Option<Vec<u8>> {
    const NEW_SESSION_TICKET: usize = 4;
    const EARLY_DATA: usize = 42;
    let (mut rest, mut edited) = (WireReader(messages), None);
    while rest.number::<1>() == Some(NEW_SESSION_TICKET) {
        let mut ticket = rest.vector::<3>()?;
        let _lifetime_and_age_offset = ticket.take(8)?;
        let (_nonce, _ticket) = (ticket.vector::<1>()?, ticket.vector::<2>()?);
        let mut extensions = ticket.vector::<2>()?;
        if extensions.number::<2>() == Some(EARLY_DATA) {
            extensions.vector::<2>()?;
            let end = messages.len() - rest.0.len() - extensions.0.len();
            let edited = edited.get_or_insert_with(|| messages.to_vec());
            edited[end - 4..end].copy_from_slice(&MOST_ALLOWED.to_be_bytes());
        }
    }
    edited
}

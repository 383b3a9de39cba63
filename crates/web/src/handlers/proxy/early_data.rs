//! Requests that go to a backend before their client's handshake is complete (RFC 8470).

use manyshake_http::Request;

const FIELD: &str = "Early-Data";
/// The backend wants the request only once it cannot be a retry.
const TOO_EARLY: u16 = 425;

/// Tells the backend, if `request` is early (section 5.1). It then stays so only if a 425 is ours
/// to act on: where an earlier hop has set the field, that hop must get the 425 (section 5.2).
pub fn mark(request: &mut Request) {
    if request.early.is_none() {
        return;
    }
    if request.fields.get(FIELD).is_some() {
        request.fields.remove(FIELD);
        request.early = None;
    }
    request.fields.push(FIELD, "1");
}

/// The status on which to repeat a request that has been marked.
pub fn retry_status(request: &Request) -> Option<u16> {
    request.early.as_ref().map(|_| TOO_EARLY)
}

/// Waits for the handshake, and takes the mark off. Returns false if the handshake has failed.
pub async fn await_handshake(request: &mut Request) -> bool {
    request.fields.remove(FIELD);
    match request.early.take() {
        Some(handshake) => handshake.completes().await,
        None => true,
    }
}

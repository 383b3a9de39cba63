//! What the operator is told of a failed handshake.

use super::HandshakeFailure;
use manyshake_keyfiles::ClientIdentity;
use manyshake_metrics::Incident;
use manyshake_metrics::log_limits::{HANDSHAKE_FAILURES, tells_of_bad_clients};
use manyshake_tls::{ClientHello, HandshakeCause, Transport};
use std::fmt::Write;
use std::net::SocketAddr;

/// The most that is shown of any text that a client has had a hand in.
const MOST_CHARS: usize = 255;

/// `certificate` is the client's, in DER, and may be anything at all.
pub(super) fn incident(
    client: SocketAddr,
    hello: Option<&ClientHello>,
    certificate: Option<&[u8]>,
) -> Incident {
    let identity = certificate.and_then(ClientIdentity::of);
    Incident {
        client: Some(client.ip().to_canonical()),
        server_name: hello.and_then(ClientHello::server_name).map(printable),
        subject: identity.map(|it| printable(&it.subject)),
        ..Incident::now()
    }
}

/// A line for `failure`, unless its cause has had too many.
pub(super) fn log(
    cause: HandshakeCause,
    failure: &HandshakeFailure,
    (transport, client): (Transport, SocketAddr),
    hello: Option<&ClientHello>,
    describe: impl Fn() -> Incident,
) {
    // Every check of a port abandons one, and an overload has a line of its own.
    let is_wanted = cause != HandshakeCause::Abandoned && !failure.is_overload();
    let is_due = is_wanted && HANDSHAKE_FAILURES[cause as usize].allows();
    if !is_due && !tells_of_bad_clients() {
        return;
    }
    let kind = if transport == Transport::Quic {
        "QUIC "
    } else {
        ""
    };
    let (meaning, detail) = (cause.meaning(), printable(&failure.to_string()));
    let mut line = format!("{kind}handshake with {client} failed: {meaning}");
    let _ = match hello.filter(|_| cause == HandshakeCause::ProtocolVersion) {
        Some(hello) => write!(line, " (it offers {} at most)", hello.newest_version()),
        // There rustls may speak of groups.
        None if cause == HandshakeCause::NoSharedCipher => Ok(()),
        None if detail != meaning => write!(line, " ({detail})"),
        None => Ok(()),
    };
    let _ = write!(line, " cause={}", cause.name());
    let incident = describe();
    for (key, text) in [
        ("name", incident.server_name),
        ("subject", incident.subject),
    ] {
        text.inspect(|text| _ = write!(line, r#" {key}="{text}""#));
    }
    match (is_due, cause.is_refusal()) {
        (true, true) => tracing::warn!("{line}"),
        (true, false) => tracing::info!("{line}"),
        (false, _) => tracing::debug!("{line}"),
    }
}

/// The start of `text`, in ASCII that can stand between quotes.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars().take(MOST_CHARS) {
        match character {
            '\'' => shown.push(character),
            _ => shown.extend(character.escape_default()),
        }
    }
    shown
}

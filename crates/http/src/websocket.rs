//! WebSocket on a stream of HTTP/2 or 3 (RFC 8441 and 9220), as HTTP/1.1's upgrade (RFC 6455).
//!
//! Handlers see the extended CONNECT as a GET with an `upgrade`, and accept it with a 101. So its
//! route, its rules and its backend are those of the same request on HTTP/1.1.

use crate::fields::is_same;
use crate::{Request, Response, Version};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64ct::{Base64, Encoding};

/// The value of `:protocol`, and of `Upgrade`.
pub(crate) const PROTOCOL: &str = "websocket";
/// The setting that allows an extended CONNECT. It has this number in both versions.
pub(crate) const ENABLE_CONNECT_PROTOCOL: u8 = 0x8;

/// How far a stream is with its tunnel.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Tunnel {
    #[default]
    None,
    /// The request has no body, and what the client sends waits for the answer.
    Requested,
    Open,
}

impl Tunnel {
    pub(crate) fn of(request: &Request) -> Self {
        match (&request.upgrade, request.version) {
            (Some(_), Version::Http2 | Version::Http3) => Self::Requested,
            _ => Self::None,
        }
    }

    /// Makes the answer to a CONNECT of the final response to a GET.
    pub(crate) fn answer(&mut self, response: &mut Response) {
        match (*self, response.status) {
            (Self::Requested, 101) => {
                (*self, response.status, response.length) = (Self::Open, 200, None);
                response.fields.remove("sec-websocket-accept");
            }
            // To the client any 2xx would open the tunnel (RFC 9110, section 9.3.6).
            (Self::Requested, 200..300) => response.status = 501,
            _ => {}
        }
    }
}

/// The `Sec-WebSocket-Key` that we send for a client whose version has none.
pub(crate) struct WebSocketKey(pub(crate) String);

impl WebSocketKey {
    pub(crate) fn new() -> Self {
        let mut nonce = [0; 16];
        aws_lc_rs::rand::fill(&mut nonce).expect("the system has random bytes");
        Self(Base64::encode_string(&nonce))
    }

    /// The client cannot check this for itself (RFC 6455, section 4.1).
    pub(crate) fn is_accepted_by(&self, response: &Response) -> bool {
        let text = format!("{}258EAFA5-E914-47DA-95CA-C5AB0DC85B11", self.0);
        let proof =
            Base64::encode_string(digest(&SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes()).as_ref());
        response.fields.get("sec-websocket-accept") == Some(proof.as_bytes())
            && (response.upgrade.as_ref()).is_some_and(|name| is_same(name, PROTOCOL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_rfc_6455_is_accepted_for_its_key_only() {
        let mut response = Response::new(101);
        (response.fields).push("Sec-WebSocket-Accept", "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
        let key = WebSocketKey("dGhlIHNhbXBsZSBub25jZQ==".into());
        assert!(!key.is_accepted_by(&response));
        response.upgrade = Some(b"WebSocket".into());
        assert!(key.is_accepted_by(&response) && !WebSocketKey::new().is_accepted_by(&response));
    }
}

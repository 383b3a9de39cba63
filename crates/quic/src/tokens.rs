//! The tokens of Retry packets, by which a client proves its address (RFC 9000, section 8.1.2).
//!
//! A token is a mark, the second at which it was made (8 bytes), the ID that the client first asked
//! for, and 16 bytes of an HMAC over those, its address and the ID that the Retry gave it.

mod new_token;

pub(crate) use new_token::NewTokenKey;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use manyshake_quic_proto::ConnectionId;
use std::net::SocketAddr;

/// In seconds. A client may have to repeat its packet a few times.
const LIFETIME: u64 = 15;
/// Tells ours from those that a client has kept from another server.
const MARK: &[u8] = b"msrt";
const MAC_LEN: usize = 16;

pub(crate) struct RetryTokenKey(pub(crate) hmac::Key);

#[derive(Debug, PartialEq)]
pub(crate) enum TokenStatus {
    /// With the ID that the client first asked for.
    Valid(ConnectionId),
    /// The client takes no second Retry, so it is best told at once (section 8.1.2).
    Invalid,
    /// It may be another server's, and counts as none (section 8.1.3).
    Unknown,
}

impl RetryTokenKey {
    pub(crate) fn issue(
        &self,
        peer: SocketAddr,
        old_id: ConnectionId,
        new_id: ConnectionId,
        now: u64,
    ) -> Vec<u8> {
        let mut token = [MARK, &now.to_be_bytes(), &old_id].concat();
        token.extend_from_slice(&self.sign(&token, peer, new_id).as_ref()[..MAC_LEN]);
        token
    }

    /// `id` is the destination of the packet that has brought `token`.
    pub(crate) fn check(
        &self,
        token: &[u8],
        peer: SocketAddr,
        id: ConnectionId,
        now: u64,
    ) -> TokenStatus {
        let read = || {
            let (contents, mac) = token.split_last_chunk::<MAC_LEN>()?;
            let (issued, old_id) = contents.strip_prefix(MARK)?.split_first_chunk()?;
            let old_id = ConnectionId::new(old_id)?;
            verify_slices_are_equal(&self.sign(contents, peer, id).as_ref()[..MAC_LEN], mac)
                .ok()?;
            Some((u64::from_be_bytes(*issued), old_id))
        };
        match read() {
            Some((issued, old_id)) if now.abs_diff(issued) <= LIFETIME => {
                TokenStatus::Valid(old_id)
            }
            _ if token.starts_with(MARK) => TokenStatus::Invalid,
            _ => TokenStatus::Unknown,
        }
    }

    fn sign(&self, contents: &[u8], peer: SocketAddr, id: ConnectionId) -> hmac::Tag {
        let mut mac = hmac::Context::with_key(&self.0);
        for part in [contents, peer.to_string().as_bytes(), &id] {
            mac.update(&[part.len() as u8]);
            mac.update(part);
        }
        mac.sign()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_for_one_address_and_one_id_for_a_while() {
        let key = RetryTokenKey(hmac::Key::new(hmac::HMAC_SHA256, b"key"));
        let [peer, other] = ["192.0.2.1:1", "192.0.2.1:2"].map(|it| it.parse().unwrap());
        let (old, new) = (
            ConnectionId::new(b"the old one").unwrap(),
            ConnectionId::from([7; 16]),
        );
        let token = key.issue(peer, old, new, 100);
        assert_eq!(key.check(&token, peer, new, 115), TokenStatus::Valid(old));
        assert_eq!(key.check(&token, peer, new, 116), TokenStatus::Invalid);
        assert_eq!(key.check(&token, other, new, 100), TokenStatus::Invalid);
        assert_eq!(key.check(&token, peer, old, 100), TokenStatus::Invalid);
        assert_eq!(key.check(&token[1..], peer, new, 100), TokenStatus::Unknown);
        for at in MARK.len()..token.len() {
            let mut damaged = token.clone();
            damaged[at] ^= 1;
            assert_eq!(key.check(&damaged, peer, new, 100), TokenStatus::Invalid);
            assert_eq!(
                key.check(&token[..at], peer, new, 100),
                TokenStatus::Invalid
            );
        }
    }
}

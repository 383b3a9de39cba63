//! Connection IDs (RFC 9000, section 5.1).

use bytes::BufMut;
use std::net::IpAddr;
use std::ops::Deref;

/// The length of those that we issue.
pub const CID_LEN: usize = 16;
const MAX_LEN: usize = 20;
/// Of the tokens that we send in NEW_TOKEN frames.
pub const TOKEN_LEN: usize = 33;
/// A connection is given no more IDs than this in its life.
pub const MAX_CIDS: u32 = 1 << 14;

/// What ends a stateless reset (section 10.3).
pub type ResetToken = [u8; 16];

/// A connection ID of either end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ConnectionId {
    len: u8,
    bytes: [u8; MAX_LEN],
}

impl ConnectionId {
    /// None if it is longer than version 1 allows.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut id = Self::default();
        id.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        id.len = bytes.len() as u8;
        Some(id)
    }

    /// Appends it behind its length.
    pub(crate) fn put(&self, out: &mut impl BufMut) {
        out.put_u8(self.len);
        out.put_slice(self);
    }
}

impl From<[u8; CID_LEN]> for ConnectionId {
    fn from(own: [u8; CID_LEN]) -> Self {
        let mut bytes = [0; MAX_LEN];
        bytes[..CID_LEN].copy_from_slice(&own);
        let len = CID_LEN as u8;
        Self { len, bytes }
    }
}

impl Deref for ConnectionId {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Makes what a connection gives its client, and that nobody may guess.
pub trait CidGenerator {
    /// The ID with this sequence number, and its token. They are the same at each call.
    fn id(&self, sequence: u32) -> ([u8; CID_LEN], ResetToken);

    /// A new token, by which a later connection can show that it is at `ip` (section 8.1.3).
    fn address_token(&self, ip: IpAddr) -> [u8; TOKEN_LEN];

    /// Fresh random bytes.
    fn random(&self) -> [u8; 8];
}

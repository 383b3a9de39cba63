//! Connection IDs (RFC 9000, section 5.1).

use bytes::BufMut;
use std::ops::Deref;

/// The length of those that we issue.
pub const ID_LEN: usize = 16;
const LONGEST: usize = 20;

/// What ends a stateless reset (section 10.3).
pub type ResetToken = [u8; 16];

/// A connection ID of either end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Id {
    len: u8,
    bytes: [u8; LONGEST],
}

impl Id {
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

impl From<[u8; ID_LEN]> for Id {
    fn from(own: [u8; ID_LEN]) -> Self {
        let mut bytes = [0; LONGEST];
        bytes[..ID_LEN].copy_from_slice(&own);
        let len = ID_LEN as u8;
        Self { len, bytes }
    }
}

impl Deref for Id {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Makes what a connection gives its client, and that nobody may guess.
pub trait Issuer {
    /// The ID with this sequence number, and its token. They are the same at each call.
    fn id(&self, sequence: u32) -> ([u8; ID_LEN], ResetToken);

    /// Fresh random bytes.
    fn random(&self) -> [u8; 8];
}

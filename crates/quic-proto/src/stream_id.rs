//! Stream IDs (RFC 9000, section 2.1).

/// A stream's number, whose low bits say who opened it and which way it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64);

impl StreamId {
    /// Its place among the streams of its kind.
    pub fn index(self) -> u64 {
        self.0 >> 2
    }

    /// Which way it goes.
    pub fn direction(self) -> Dir {
        match self.0 & 2 {
            0 => Dir::Bi,
            _ => Dir::Uni,
        }
    }

    pub(crate) fn is_ours(self) -> bool {
        self.0 & 1 != 0
    }

    pub(crate) fn of_client(direction: Dir, index: u64) -> Self {
        Self(index << 2 | (direction as u64) << 1)
    }
}

/// Whether both ends send on a stream, or only the one that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dir {
    Bi,
    Uni,
}

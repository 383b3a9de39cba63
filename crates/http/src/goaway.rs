//! How a connection winds down (RFC 9113, section 6.8, and RFC 9114, section 5.2): by two GOAWAYs,
//! a round trip apart, so that no request on its way is lost.

use std::time::Duration;
use tokio::time::Instant;

/// This long after the first, new streams are refused however long a round trip is.
pub(crate) const MAX_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum GoAway {
    NotSent,
    /// The client was told to stop at this time, and its last requests may be on their way.
    Announced(Instant),
    /// The client has been told which streams were taken.
    Final,
}

impl GoAway {
    pub(crate) fn takes_streams(self) -> bool {
        match self {
            Self::NotSent => true,
            Self::Announced(since) => since.elapsed() <= MAX_GRACE,
            Self::Final => false,
        }
    }
}

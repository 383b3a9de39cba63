//! What handlers note of a request, for the access log and the metrics.

use crate::Cause;
use std::rc::Rc;
use std::time::Duration;

/// What neither the request nor its response shows.
#[derive(Default)]
pub struct RequestRecord {
    /// The position of its route among those of its site.
    pub route: Option<usize>,
    /// The first that was noted, since what fails after it only follows from it.
    pub cause: Option<Cause>,
    /// Empty if no backend was tried.
    pub backend: BackendRecord,
}

/// The last try at a backend. Its times count from the start of the first, and so include any wait
/// in a queue.
#[derive(Clone, Default)]
pub struct BackendRecord {
    /// Such as `127.0.0.1:8080`.
    pub address: Option<Rc<str>>,
    /// Failed connects count.
    pub tries: u16,
    /// That of its final response.
    pub status: Option<u16>,
    /// Until a connection was at hand.
    pub connect: Option<Duration>,
    /// Until the head of the final response.
    pub first_byte: Option<Duration>,
    /// Until the end of the response, or the failure.
    pub total: Option<Duration>,
}

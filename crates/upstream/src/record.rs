//! What the access log and the metrics learn of a request's tries.

use crate::connector::is_local_failure;
use crate::pool::{InFlight, Pool};
use manyshake_http::{BackendRecord, Cause, CurrentRequest, Error};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

/// Times the tries of one request. The readings of the clock within one poll are the same, so the
/// usual request adds one to those of the log.
pub struct Tries {
    /// Of the last one.
    pub record: BackendRecord,
    first_began: Instant,
    last_began: Instant,
}

impl Tries {
    /// The first begins now.
    pub fn begin() -> Self {
        let now = CurrentRequest::now();
        Self {
            record: BackendRecord::default(),
            first_began: now,
            last_began: now,
        }
    }

    pub(crate) fn note_chosen(&mut self, pool: &Pool) {
        self.last_began = CurrentRequest::now();
        self.record = BackendRecord {
            address: Some(pool.address.clone()),
            tries: self.record.tries.saturating_add(1),
            ..BackendRecord::default()
        };
    }

    pub(crate) fn note_connected(&mut self) {
        self.record.connect = Some(since(self.first_began));
    }

    /// To be told after each poll of a try.
    pub(crate) fn note_progress(&mut self, in_flight: &InFlight, is_over: bool) {
        let (record, status) = (&mut self.record, in_flight.status);
        let ends_wait = record.status.is_none() && (status.is_some() || is_over);
        if !ends_wait && !is_over {
            return;
        }
        let time = since(self.first_began);
        if ends_wait {
            (record.status, record.first_byte) = (status, status.and(Some(time)));
            let is_first = self.last_began == self.first_began;
            let own = if is_first {
                time
            } else {
                since(self.last_began)
            };
            in_flight.pool.traffic().add_time(own);
        }
        record.total = is_over.then_some(time);
    }

    /// No connection was made.
    pub(crate) fn note_unreachable(&mut self) {
        self.record.total = Some(since(self.first_began));
    }
}

fn since(start: Instant) -> Duration {
    CurrentRequest::now().saturating_duration_since(start)
}

/// Why no connection was made.
pub(crate) fn connect_cause(error: &io::Error) -> Cause {
    match error.kind() {
        _ if is_local_failure(error) => Cause::OutOfResources,
        ErrorKind::TimedOut => Cause::BackendConnectTimeout,
        // A Unix socket whose program has ended is mostly gone.
        ErrorKind::ConnectionRefused | ErrorKind::NotFound => Cause::BackendRefused,
        ErrorKind::InvalidData => Cause::BackendTls,
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            Cause::BackendClosed
        }
        _ => Cause::BackendUnreachable,
    }
}

/// Why a backend that was reached gave no whole answer.
pub fn failure_cause(error: &Error) -> Cause {
    match error {
        Error::Io(error) if error.kind() == ErrorKind::TimedOut => Cause::BackendTimeout,
        // As when it refuses our certificate, which TLS 1.3 tells only after the handshake.
        Error::Io(error) if error.kind() == ErrorKind::InvalidData => Cause::BackendTls,
        Error::H2(error) if error.is_library() => Cause::BackendBadResponse,
        Error::Io(_) | Error::Closed | Error::H2(_) => Cause::BackendClosed,
        _ => Cause::BackendBadResponse,
    }
}

//! Failures by cause: how many there have been, and the latest of each.

use crate::Metrics;
use crate::counter::Counter;
use manyshake_http::Cause;
use manyshake_tls::HandshakeCause;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

/// One failed request, connection or handshake. What does not apply to it is `None`.
#[derive(Clone)]
#[allow(missing_docs, reason = "named as in the access log")]
pub struct Incident {
    pub time: SystemTime,
    pub status: Option<u16>,
    /// `None` with a status that a backend gave.
    pub cause: Option<Cause>,
    pub client: Option<IpAddr>,
    pub site: Option<String>,
    pub route: Option<String>,
    pub backend: Option<String>,
    pub request_id: Option<String>,
    /// The name in the ClientHello, cut short and in printable ASCII.
    pub server_name: Option<String>,
    /// That of the client's certificate, likewise.
    pub subject: Option<String>,
}

impl Incident {
    /// One of which only the time is known.
    pub fn now() -> Self {
        Self {
            time: SystemTime::now(),
            status: None,
            cause: None,
            client: None,
            site: None,
            route: None,
            backend: None,
            request_id: None,
            server_name: None,
            subject: None,
        }
    }
}

/// The failures of one cause, on all workers.
pub struct Tally {
    /// As its label has it.
    pub cause: &'static str,
    /// For a person.
    pub meaning: &'static str,
    /// Since the start.
    pub count: u64,
    /// A rule, a limit or a setting of TLS turned a client away.
    pub is_refusal: bool,
    /// The latest, to the second.
    pub last: Option<Incident>,
}

/// The causes for which requests and TCP connections have failed.
pub fn request_errors(workers: &[Arc<Metrics>]) -> Vec<Tally> {
    let tally = |&cause: &Cause| {
        let each = workers.iter().map(|it| &it.errors.0[cause as usize]);
        Failures::tally(each, cause.name(), cause.meaning(), cause.is_refusal())
    };
    Cause::ALL.iter().filter_map(tally).collect()
}

/// The causes for which handshakes have failed, or not begun.
pub fn handshake_failures(workers: &[Arc<Metrics>]) -> Vec<Tally> {
    let tally = |&cause: &HandshakeCause| {
        let each = (workers.iter()).map(|it| &it.handshake_failures.0[cause as usize]);
        Failures::tally(each, cause.name(), cause.meaning(), cause.is_refusal())
    };
    HandshakeCause::ALL.iter().filter_map(tally).collect()
}

/// A `T` for each of `N` causes.
pub(crate) struct ByCause<T, const N: usize>(pub(crate) [T; N]);

impl<T: Default, const N: usize> Default for ByCause<T, N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| T::default()))
    }
}

/// One worker's, of one cause.
#[derive(Default)]
pub(crate) struct Failures {
    pub(crate) count: Counter,
    latest: Latest,
}

impl Failures {
    pub(crate) fn add(&self, describe: impl FnOnce() -> Incident) {
        self.latest.note(0, describe);
        self.count.add(1);
    }

    fn tally<'a>(
        each: impl Iterator<Item = &'a Self> + Clone,
        cause: &'static str,
        meaning: &'static str,
        is_refusal: bool,
    ) -> Option<Tally> {
        let count = each.clone().map(|it| it.count.get()).sum();
        (count > 0).then(|| Tally {
            cause,
            meaning,
            count,
            is_refusal,
            last: Latest::read(each.map(|it| &it.latest)),
        })
    }
}

/// One worker's latest incident. A run of like ones is described once a second, so that the rest
/// of a flood take no lock and no memory.
#[derive(Default)]
pub(crate) struct Latest {
    /// Its second, and its kind.
    stamp: AtomicU64,
    incident: Mutex<Option<Box<Incident>>>,
}

impl Latest {
    /// Those of one `kind` are alike. It never waits for a reader.
    pub(crate) fn note(&self, kind: u32, describe: impl FnOnce() -> Incident) {
        let stamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() << 32 | u64::from(kind);
        if self.stamp.load(Relaxed) != stamp
            && let Ok(mut incident) = self.incident.try_lock()
        {
            *incident = Some(describe().into());
            self.stamp.store(stamp, Relaxed);
        }
    }

    pub(crate) fn read<'a>(each: impl Iterator<Item = &'a Self>) -> Option<Incident> {
        let all = each.filter_map(|it| it.incident.lock().ok()?.as_deref().cloned());
        all.max_by_key(|incident| incident.time)
    }
}

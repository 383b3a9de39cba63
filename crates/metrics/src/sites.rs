//! The metrics of each site and of its routes.

use crate::counter::Counter;
use crate::incident::{ByCause, Incident, Latest};
use crate::page::{Page, seconds};
use crate::per_worker::{PerWorker, WorkerId};
use crate::traffic::{Traffic, TrafficFamilies, TrafficReading};
use crate::{Latency, Metrics};
use manyshake_http::Cause;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The sites of one configuration.
#[derive(Default)]
pub struct SiteTable {
    /// One for each site.
    by_position: Vec<Arc<SiteEntry>>,
    /// One for each name, with the routes and backends of all the sites that have it.
    by_name: Vec<Arc<SiteEntry>>,
}

/// What a [`SiteTable`] is told of a site.
#[allow(missing_docs, reason = "as in `SiteEntry`")]
pub struct SiteLabels {
    pub name: String,
    pub routes: Vec<String>,
    pub backends: Vec<String>,
}

/// A site as one configuration has it.
pub struct SiteEntry {
    /// They last for as long as reloads keep its name.
    pub metrics: Arc<SiteMetrics>,
    /// Empty if it has none.
    pub routes: Vec<Arc<RouteMetrics>>,
    /// Their URLs.
    pub backends: Vec<String>,
}

/// The counts of the sites that have one name.
pub struct SiteMetrics {
    /// Its label.
    pub name: Box<str>,
    workers: PerWorker<SiteCounters>,
}

/// The counts of a route. Its bytes and its queue are counted only with its site.
pub struct RouteMetrics {
    /// Its host, path and conditions.
    pub label: Box<str>,
    workers: PerWorker<Traffic>,
}

/// One worker's counts for a site.
#[derive(Default)]
pub struct SiteCounters {
    /// Of its requests, or its TCP connections.
    pub traffic: Traffic,
    /// Those that have entered a queue, and those that have left it.
    queued: [Counter; 2],
    errors: OnceLock<Box<SiteErrors>>,
}

#[derive(Default)]
struct SiteErrors {
    counts: ByCause<Counter, { Cause::ALL.len() }>,
    latest: Latest,
}

/// A site's counts as read at one moment.
pub struct SiteReading {
    /// Of its requests, or its TCP connections.
    pub traffic: TrafficReading,
    /// The causes that it has had, and how often.
    pub errors: Vec<(Cause, u64)>,
    /// The requests that wait for a backend's `max_requests`.
    pub queued: u64,
    /// Its last 5xx, to the second.
    pub last_error: Option<Incident>,
}

impl SiteTable {
    /// Takes over the counts of the sites and routes in `previous` whose labels are still there.
    pub fn new(sites: Vec<SiteLabels>, previous: Option<&Self>) -> Self {
        let earlier = previous.into_iter().flat_map(Self::iter);
        let earlier: HashMap<_, _> = earlier.map(|it| (&*it.metrics.name, it)).collect();
        let (mut table, mut positions) = (Self::default(), HashMap::<String, usize>::new());
        for site in sites {
            let first = *(positions.entry(site.name.clone())).or_insert(table.by_name.len());
            let namesake = table.by_name.get(first).cloned();
            let known = [namesake.as_deref(), earlier.get(&*site.name).copied()];
            let entry = Arc::new(SiteEntry::new(site, known));
            match namesake {
                Some(namesake) => table.by_name[first] = merged(&[&namesake, &entry]),
                None => table.by_name.push(merged(&[&entry])),
            }
            table.by_position.push(entry);
        }
        table
    }

    /// The site at `position`, whose routes are in the order that they were given in.
    #[inline]
    pub fn get(&self, position: usize) -> Option<&Arc<SiteEntry>> {
        self.by_position.get(position)
    }

    /// Each name once, with each of its routes and backends once.
    pub fn iter(&self) -> impl Iterator<Item = &SiteEntry> {
        self.by_name.iter().map(|entry| &**entry)
    }
}

/// Of entries that share their metrics.
fn merged(entries: &[&SiteEntry]) -> Arc<SiteEntry> {
    let (mut labels, mut urls) = (HashSet::new(), HashSet::new());
    let routes = entries.iter().flat_map(|entry| &entry.routes);
    let backends = entries.iter().flat_map(|entry| &entry.backends);
    Arc::new(SiteEntry {
        metrics: entries[0].metrics.clone(),
        routes: (routes.filter(|it| labels.insert(&it.label)).cloned()).collect(),
        backends: backends.filter(|&url| urls.insert(url)).cloned().collect(),
    })
}

impl SiteEntry {
    fn new(site: SiteLabels, known: [Option<&Self>; 2]) -> Self {
        let known = || known.into_iter().flatten();
        let routes = known().flat_map(|entry| &entry.routes);
        let mut routes: HashMap<_, _> = routes.map(|it| (it.label.clone(), it.clone())).collect();
        let route = |label: String| {
            let entry = routes.entry(label.as_str().into());
            let (label, workers) = (label.into(), PerWorker::default());
            entry
                .or_insert_with(|| Arc::new(RouteMetrics { label, workers }))
                .clone()
        };
        let new = || {
            let (name, workers) = (site.name.into(), PerWorker::default());
            Arc::new(SiteMetrics { name, workers })
        };
        Self {
            metrics: known().next().map_or_else(new, |it| it.metrics.clone()),
            routes: site.routes.into_iter().map(route).collect(),
            backends: site.backends,
        }
    }
}

impl SiteMetrics {
    /// The counters of `worker`, which only that may add to.
    #[inline]
    pub fn of(&self, worker: WorkerId) -> &SiteCounters {
        self.workers.of(worker)
    }

    /// `None` if it has had no traffic.
    pub fn read(&self) -> Option<SiteReading> {
        let each = self.workers.used()?;
        let errors = each.clone().filter_map(|it| it.errors.get());
        let count = |&cause: &Cause| {
            let counts = errors.clone().map(|it| it.counts.0[cause as usize].get());
            Some((cause, counts.sum())).filter(|&(_, count)| count > 0)
        };
        let causes = errors.clone().next().map_or(&[][..], |_| Cause::ALL);
        let queued = |own: &SiteCounters| {
            let left = own.queued[1].get();
            own.queued[0].get().saturating_sub(left)
        };
        Some(SiteReading {
            traffic: TrafficReading::read(each.clone().map(|it| &it.traffic)),
            errors: causes.iter().filter_map(count).collect(),
            queued: each.map(queued).sum(),
            last_error: Latest::read(errors.map(|it| &it.latest)),
        })
    }
}

impl RouteMetrics {
    /// Counts a request that has ended on `worker`.
    #[inline]
    pub fn count(&self, worker: WorkerId, status: u16, time: Option<Latency>) {
        self.workers.of(worker).end(Some(status), time);
    }

    /// `None` if it has had no traffic.
    pub fn read(&self) -> Option<TrafficReading> {
        self.workers.used().map(TrafficReading::read)
    }
}

impl SiteCounters {
    /// Counts a request as waiting for a backend, until the result is dropped.
    pub fn enter_queue(&self) -> impl Drop {
        self.queued[0].add(1);
        QueueGuard(self, Instant::now())
    }
}

struct QueueGuard<'a>(&'a SiteCounters, Instant);

impl Drop for QueueGuard<'_> {
    fn drop(&mut self) {
        self.0.traffic.add_queue_time(self.1.elapsed());
        self.0.queued[1].add(1);
    }
}

impl Metrics {
    /// Notes a request or a TCP connection that has ended with a `cause` or a 5xx.
    pub fn count_error(
        &self,
        site: Option<&SiteCounters>,
        (status, cause): (u16, Option<Cause>),
        describe: impl Fn() -> Incident,
    ) {
        let describe = || Incident {
            status: Some(status),
            cause,
            ..describe()
        };
        cause.inspect(|&cause| self.errors.0[cause as usize].add(describe));
        let Some(errors) = site.map(|site| site.errors.get_or_init(Box::default)) else {
            return;
        };
        cause.inspect(|&cause| errors.counts.0[cause as usize].add(1));
        if status >= 500 {
            let kind = u32::from(status) << 16 | cause.map_or(0, |cause| 1 + cause as u32);
            errors.latest.note(kind, describe);
        }
    }
}

const FAMILIES: TrafficFamilies = TrafficFamilies {
    requests: [
        "site_requests_total",
        "A site's requests and TCP connections that have ended.",
    ],
    duration: [
        "site_request_duration_seconds",
        "From the first byte of a site's request to the last of its response.",
    ],
    received: [
        "site_received_bytes_total",
        "Bytes of bodies and of TCP streams from a site's clients.",
    ],
    sent: [
        "site_sent_bytes_total",
        "Bytes of bodies and of TCP streams to a site's clients.",
    ],
    active: [
        "site_active_requests",
        "A site's requests and TCP connections under way.",
    ],
    queue_time: [
        "site_queue_seconds_total",
        "The time that a site's requests have waited for a backend's max_requests.",
    ],
    may_be_unanswered: false,
};

impl Page<'_> {
    /// Of more than `most` sites, those with the most failures.
    pub(crate) fn sites(&mut self, table: &SiteTable, most: usize) {
        let all = table.iter().filter_map(|it| Some((it, it.metrics.read()?)));
        let mut all: Vec<_> = all.collect();
        if all.len() > most {
            all.sort_by_key(|(_, reading)| Reverse(reading.traffic.failures()));
            all.truncate(most);
        }
        let named = || (all.iter()).map(|(site, read)| (("site", &*site.metrics.name), read));
        let parts = named().map(|(site, reading)| ([site], &reading.traffic));
        self.traffic_of(&FAMILIES, &parts.collect::<Vec<_>>());
        self.family(
            "site_queued_requests",
            "A site's requests and TCP connections that wait for a backend's max_requests.",
        );
        named().for_each(|(site, reading)| self.sample(&[site], reading.queued));
        self.family(
            "site_errors_total",
            "A site's requests and TCP connections that we refused, failed or cut short.",
        );
        for (site, reading) in named() {
            for &(cause, count) in &reading.errors {
                self.sample(&[site, ("cause", cause.name())], count);
            }
        }
        self.routes(all.iter().map(|&(site, _)| site));
    }

    fn routes<'a>(&mut self, sites: impl Iterator<Item = &'a SiteEntry>) {
        let routes = sites.flat_map(|site| {
            site.routes.iter().filter_map(|route| {
                let labels = [("site", &*site.metrics.name), ("route", &*route.label)];
                Some((labels, route.read()?))
            })
        });
        let routes: Vec<_> = routes.collect();
        self.summary(
            "route_request_duration_seconds",
            "From the first byte of a route's request to the last of its response.",
        );
        for (labels, TrafficReading { latencies, .. }) in &routes {
            self.push("_sum", labels, None, seconds(latencies.micros));
            self.push("_count", labels, None, latencies.count().into());
        }
        self.family("route_failures_total", "A route's requests that got a 5xx.");
        for (labels, reading) in &routes {
            self.sample(labels, reading.failures());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(sites: &[(&str, &[&str])], previous: Option<&SiteTable>) -> SiteTable {
        let labels = sites.iter().map(|(name, routes)| SiteLabels {
            name: name.to_string(),
            routes: routes.iter().map(ToString::to_string).collect(),
            backends: Vec::new(),
        });
        SiteTable::new(labels.collect(), previous)
    }

    #[test]
    fn sites_of_one_name_share_their_counts_and_are_listed_once() {
        let first = table(
            &[("a", &["/x", "/x"]), ("b", &[]), ("a", &["/y", "/x"])],
            None,
        );
        for (position, route, number) in [(0, 1, 0), (2, 1, 1), (2, 0, 1)] {
            let (site, worker) = (first.get(position).unwrap(), WorkerId { number, count: 3 });
            site.metrics.of(worker).traffic.end(Some(500), None);
            site.routes[route].count(worker, 500, None);
        }
        let failures = |table: &SiteTable| {
            let of_site = |site: &SiteEntry| {
                let own = site.metrics.read().map(|it| it.traffic);
                let all = [own]
                    .into_iter()
                    .chain(site.routes.iter().map(|it| it.read()));
                all.map(|it| it.map(|it| it.failures())).collect::<Vec<_>>()
            };
            table.iter().map(of_site).collect::<Vec<_>>()
        };
        assert_eq!(
            failures(&first),
            [vec![Some(3), Some(2), Some(1)], vec![None]]
        );
        let second = table(&[("a", &["/z", "/y"])], Some(&first));
        assert_eq!(failures(&second), [[Some(3), None, Some(1)]]);
    }
}

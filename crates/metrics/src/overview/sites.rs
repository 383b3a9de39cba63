//! The sites, worst first, and the slowest routes.

use super::backends::outage;
use super::history::Baseline;
use super::problems::{Problem, Problems, Severity, particulars, several};
use super::{SiteQuery, Table, Times};
use crate::page::timestamp;
use crate::{BackendState, Incident, Latency, SiteEntry, SiteTable, TrafficReading};
use serde::Serialize;
use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

/// Shares of recent requests that got a 5xx.
const FAILING_SHARE: f64 = 0.05;
const DEGRADED_SHARE: f64 = 0.01;
/// A site that has answered well for this long is no longer failing.
const RECOVERY_TIME: Duration = Duration::from_secs(60);
const MOST_ROUTES: usize = 8;
/// In seconds.
const SLOW_MEDIAN: f64 = Latency::SLOW.as_secs_f64();

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Down,
    Failing,
    Degraded,
    Slow,
    Ok,
    Idle,
}

const STATE_NAMES: [&str; 6] = ["down", "failing", "degraded", "slow", "ok", "idle"];

#[derive(Serialize)]
pub(super) struct SiteRow<'a> {
    name: &'a str,
    state: &'static str,
    cause: Option<String>,
    time: Option<u64>,
    /// Since the start. The rest is of recent ones.
    requests: u64,
    rate: f64,
    error_share: Option<f64>,
    #[serde(flatten)]
    times: Times,
}

#[derive(Serialize)]
pub(super) struct RouteRow<'a> {
    site: &'a str,
    route: &'a str,
    requests: u64,
    is_slow: bool,
    #[serde(flatten)]
    times: Times,
}

/// What the sites are judged by, and what has been found.
struct Survey<'a, 'b> {
    /// In the order of their URLs.
    backends: &'b [BackendState],
    baseline: &'b Baseline,
    routes: Vec<RouteRow<'a>>,
    failing: Vec<(u64, Problem)>,
    slow: Vec<(u64, Problem)>,
}

pub(super) fn tables<'a>(
    sites: &'a SiteTable,
    backends: &[BackendState],
    baseline: &Baseline,
    query: &SiteQuery,
    problems: &mut Problems,
) -> (Table<SiteRow<'a>>, Vec<RouteRow<'a>>) {
    let mut survey = Survey {
        backends,
        baseline,
        routes: Vec::new(),
        failing: Vec::new(),
        slow: Vec::new(),
    };
    let mut ranked = Vec::new();
    for site in sites.iter() {
        let (state, row) = survey.judge(site);
        let has_filter = |text: &str| text.to_lowercase().contains(&query.filter);
        if query.filter == row.state
            || has_filter(row.name)
            || site.backends.iter().any(|url| has_filter(url))
        {
            ranked.push((state, row));
        }
    }
    // The bits of numbers that are not negative are in their order.
    let failures = |row: &SiteRow<'_>| (row.rate * row.error_share.unwrap_or(0.0)).to_bits();
    ranked.sort_by_key(|(state, row)| (*state, Reverse((failures(row), row.rate.to_bits()))));
    for (mut found, more) in [
        (survey.failing, "sites have errors"),
        (survey.slow, "routes are slow"),
    ] {
        found.sort_by_key(|(weight, _)| Reverse(*weight));
        problems.add(found.into_iter().map(|(_, problem)| problem), more);
    }
    let mut routes = survey.routes;
    routes.sort_by_key(|it| Reverse((it.is_slow, it.times.p99.map(f64::to_bits))));
    routes.truncate(MOST_ROUTES);
    let rows = ranked.into_iter().map(|(_, row)| row).collect();
    (Table::new(rows, query.rows), routes)
}

impl<'a, 'b> Survey<'a, 'b> {
    fn judge(&mut self, site: &'a SiteEntry) -> (State, SiteRow<'a>) {
        let reading = site.metrics.read().map(|it| (it.traffic, it.last_error));
        let (traffic, last_error) = reading.unwrap_or_default();
        let (all, active) = (traffic.requests.iter().sum(), traffic.active);
        let recent = self.baseline.recent(&site.metrics, traffic);
        let count: u64 = recent.requests.iter().sum();
        let findings = [
            self.judge_backends(site),
            last_error.and_then(|last| self.judge_errors(site, &recent, last)),
            self.judge_routes(site, &recent),
        ];
        let worst = findings
            .into_iter()
            .flatten()
            .min_by_key(|(state, ..)| *state);
        let (state, cause, time) = match worst {
            Some((state, cause, time)) => (state, Some(cause), time),
            None if count + active == 0 => (State::Idle, None, None),
            None => (State::Ok, None, None),
        };
        let row = SiteRow {
            name: &site.metrics.name,
            state: STATE_NAMES[state as usize],
            cause,
            time: time.as_ref().map(timestamp),
            requests: all,
            rate: count as f64 / self.baseline.age().max(1.0),
            error_share: (count > 0).then(|| recent.failures() as f64 / count as f64),
            times: Times::of(&recent.latencies),
        };
        (state, row)
    }

    fn backends_of(
        &self,
        site: &'a SiteEntry,
    ) -> impl Iterator<Item = &'b BackendState> + Clone + use<'a, 'b> {
        let all = self.backends;
        let find = move |url| all.binary_search_by_key(&url, |it| &it.url).ok();
        site.backends
            .iter()
            .filter_map(move |url| all.get(find(url)?))
    }

    fn judge_backends(&self, site: &'a SiteEntry) -> Finding {
        let mut backends = self.backends_of(site);
        let (url, (why, since)) = backends
            .clone()
            .find_map(|it| Some((&it.url, outage(it)?)))?;
        let state = match backends.any(|it| it.is_up()) {
            true => State::Degraded,
            false => State::Down,
        };
        Some((state, format!("{url}: {why}"), Some(since)))
    }

    fn judge_errors(
        &mut self,
        site: &'a SiteEntry,
        recent: &TrafficReading,
        last: Incident,
    ) -> Finding {
        let (failures, count) = (recent.failures(), recent.requests.iter().sum::<u64>());
        let is_going_on =
            failures == count || last.time.elapsed().unwrap_or_default() < RECOVERY_TIME;
        let (state, severity, what) = match failures as f64 / count.max(1) as f64 {
            FAILING_SHARE.. if is_going_on => (State::Failing, Severity::Error, "is failing"),
            DEGRADED_SHARE.. => (State::Degraded, Severity::Warning, "has had errors"),
            _ => return None,
        };
        let status = last.status.unwrap_or(500);
        let why = match last.cause {
            Some(cause) => format!(
                "we answered {status}, as {} ({})",
                cause.meaning(),
                cause.name()
            ),
            None => format!("the backend answered {status}"),
        };
        let title = format!(
            "{} {what}: {} of {} got a 5xx",
            site.metrics.name,
            indicatif::HumanCount(failures),
            several(count, "request"),
        );
        let last = Incident { site: None, ..last };
        let cause = format!("{why}. The last: {}", particulars(&last));
        let problem = Problem::new(severity, title, cause, Some(last.time));
        // That backend's banner says all that this one would.
        let is_explained =
            matches!(self.judge_backends(site), Some((State::Down, ..))) && last.cause.is_some();
        self.failing
            .extend((!is_explained).then_some((failures, problem)));
        Some((state, why, Some(last.time)))
    }

    fn judge_routes(&mut self, site: &'a SiteEntry, of_site: &TrafficReading) -> Finding {
        let baseline = self.baseline;
        let own = (site.routes.iter())
            .filter_map(|it| Some((&*it.label, baseline.recent(it, it.read()?))));
        let whole = site.routes.is_empty().then(|| ("/", of_site.clone()));
        let mut finding = None;
        for (route, reading) in own.chain(whole) {
            let (latencies, time) = (reading.latencies, reading.last_slow);
            let (name, times, requests) = (
                &*site.metrics.name,
                Times::of(&latencies),
                latencies.count(),
            );
            let Some(median) = times.median else {
                continue;
            };
            let cause = match median {
                SLOW_MEDIAN.. if of_site.queue_micros >= latencies.micros / 2 => {
                    Some("its requests wait in the queue for `max_requests`".into())
                }
                SLOW_MEDIAN.. => self.slow_backend(site, median),
                _ => None,
            };
            if let Some(cause) = &cause {
                let title =
                    format!("The route {route} of {name} is slow: its median is {median:.1} s");
                let problem = Problem::new(Severity::Warning, title, cause.clone(), time);
                self.slow.push((latencies.micros, problem));
                finding.get_or_insert((State::Slow, format!("{route}: {cause}"), time));
            }
            self.routes.push(RouteRow {
                site: name,
                route,
                requests,
                is_slow: cause.is_some(),
                times,
            });
        }
        finding
    }

    /// Names the backend that has most often taken half of `median` for a head. If none has, the
    /// time goes into bodies, as it does for downloads and events, and nothing is wrong.
    fn slow_backend(&self, site: &'a SiteEntry, median: f64) -> Option<String> {
        let slow_tries = |backend: &BackendState| -> u64 {
            let readings = (backend.addresses.iter())
                .filter_map(|it| Some(self.baseline.recent(&it.metrics, it.metrics.read()?)));
            let count = |reading: TrafficReading| -> u64 {
                let buckets = reading.latencies.buckets();
                buckets
                    .filter(|it| it.0 as f64 / 1e6 >= median / 2.0)
                    .map(|it| it.2)
                    .sum()
            };
            readings.map(count).sum()
        };
        let counted = self.backends_of(site).map(|it| (slow_tries(it), &it.url));
        let (_, url) = counted.filter(|&(count, _)| count > 0).max()?;
        Some(format!("the backend {url} is slow to answer"))
    }
}

/// What is wrong with a site, why, and when.
type Finding = Option<(State, String, Option<SystemTime>)>;

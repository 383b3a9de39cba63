//! What the status page shows and `manyshake status` leads with: the counters, ranked and judged.
//! Times are seconds, and moments count from the Unix epoch.

mod backends;
mod causes;
mod certificates;
mod history;
mod problems;
mod sites;

pub(crate) use history::{History, INTERVAL};
pub use problems::{Problem, Severity};

use crate::page::timestamp;
use crate::{BackendState, Latencies, Metrics, ProcessState};
use history::{Point, Totals};
use manyshake_batch::ProviderId;
use problems::Problems;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::SystemTime;

/// In a table of backends or certificates.
const MOST_ROWS: usize = 10;

/// Which sites are wanted.
pub(crate) struct SiteQuery {
    /// A part of the name, a backend or the state, in lower case.
    pub filter: String,
    pub rows: usize,
}

/// The part of an overview that `manyshake status` reads.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The worst first.
    pub problems: Vec<Problem>,
    /// Of handshakes and of requests, since the start.
    pub times: [Times; 2],
}

/// What a histogram says. Each is `None` if that is empty.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Times {
    pub mean: Option<f64>,
    pub median: Option<f64>,
    pub p99: Option<f64>,
}

#[derive(Serialize)]
struct Overview<'a> {
    #[serde(flatten)]
    summary: Summary,
    version: &'static str,
    now: u64,
    started: u64,
    workers: usize,
    open_connections: u64,
    is_draining: bool,
    /// What the sites, routes and refusals are judged by.
    recent_seconds: f64,
    sites: Table<sites::SiteRow<'a>>,
    routes: Vec<sites::RouteRow<'a>>,
    backends: Table<backends::BackendRow<'a>>,
    causes: Vec<causes::CauseRow>,
    certificates: Table<certificates::CertificateRow<'a>>,
    providers: Vec<ProviderRow>,
    totals: Point,
    history: Vec<&'a Point>,
}

/// The start of a list.
#[derive(Serialize)]
struct Table<T> {
    rows: Vec<T>,
    total: usize,
}

#[derive(Serialize)]
struct ProviderRow {
    name: &'static str,
    signatures: u64,
    batches: u64,
    queue_seconds: f64,
    faults: u64,
}

/// As JSON. `None` until a configuration is in force.
pub(crate) fn render(
    workers: &[Arc<Metrics>],
    process: &ProcessState,
    history: &History,
    query: &SiteQuery,
) -> Option<Vec<u8>> {
    let listed = process.inventory.borrow();
    let (inventory, certificates) = listed.as_ref()?;
    let certificates = certificates.get_or_init(|| inventory.certificates().sorted());
    let (now, totals, baseline) = (SystemTime::now(), Totals::read(workers), history.baseline());
    let states = BackendState::merge(inventory.backends());

    let mut problems = Problems::default();
    let backends = backends::table(&states, inventory.sites(), &mut problems);
    let (sites, routes) = sites::tables(inventory.sites(), &states, baseline, query, &mut problems);
    let causes = causes::table(workers, &totals, baseline, &mut problems);
    problems.add_process(process, &**inventory);
    let certificates = certificates::table(certificates, process.loaded.get(), now, &mut problems);
    let handshakes = crate::handshake_latencies(workers);
    let overview = Overview {
        summary: Summary {
            problems: problems.finish(),
            times: [&handshakes, &totals.latencies].map(Times::of),
        },
        version: env!("CARGO_PKG_VERSION"),
        now: timestamp(&now),
        started: process.started(),
        workers: workers.len(),
        open_connections: workers.iter().map(|it| it.open_connections()).sum(),
        is_draining: !process.is_healthy(),
        recent_seconds: baseline.age(),
        sites,
        routes,
        backends,
        causes,
        certificates,
        providers: providers(workers, &totals),
        totals: totals.since(&Totals::default(), 1.0),
        history: history.points().collect(),
    };
    serde_json::to_vec(&overview).ok()
}

impl Times {
    fn of(latencies: &Latencies) -> Self {
        let quantile = |share| latencies.quantile(share).map(|time| time.as_secs_f64());
        let count = Some(latencies.count()).filter(|&count| count > 0);
        Self {
            mean: count.map(|count| latencies.micros as f64 / 1e6 / count as f64),
            median: quantile(0.5),
            p99: quantile(0.99),
        }
    }
}

impl<T> Table<T> {
    fn new(mut rows: Vec<T>, most: usize) -> Self {
        let total = rows.len();
        rows.truncate(most);
        Self { rows, total }
    }
}

fn providers(workers: &[Arc<Metrics>], totals: &Totals) -> Vec<ProviderRow> {
    let counters = workers.iter().map(|worker| &worker.signing);
    let row = |(id, [signatures, batches]): (ProviderId, [u64; 2])| ProviderRow {
        name: id.name(),
        signatures,
        batches,
        queue_seconds: (counters.clone().map(|it| it.queue_time(id).as_secs_f64())).sum(),
        faults: counters.clone().map(|it| it.faults(id)).sum(),
    };
    let rows = ProviderId::ALL.into_iter().zip(totals.signing).map(row);
    rows.filter(|it| it.signatures + it.faults > 0).collect()
}

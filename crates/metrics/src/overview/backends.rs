//! The backends, those that are down first.

use super::problems::{Problem, Problems, Severity};
use super::{MOST_ROWS, Table};
use crate::page::timestamp;
use crate::{AddressState, BackendState, SiteTable};
use serde::Serialize;
use std::collections::HashMap;
use std::time::SystemTime;

#[derive(Serialize)]
pub(super) struct BackendRow<'a> {
    url: &'a str,
    state: &'static str,
    cause: Option<String>,
    time: Option<u64>,
    queued: usize,
    failures: u64,
}

pub(super) fn table<'a>(
    states: &'a [BackendState],
    sites: &SiteTable,
    problems: &mut Problems,
) -> Table<BackendRow<'a>> {
    let mut ranked = Vec::from_iter(states.iter().map(|state| (state, outage(state))));
    ranked.sort_by_key(|(it, outage)| (it.is_up(), outage.is_none(), u64::MAX - it.failures));
    let ailing = ranked
        .iter()
        .filter_map(|(it, outage)| Some((*it, outage.as_ref()?)));

    let mut users: HashMap<_, _> = ailing
        .clone()
        .map(|(it, _)| (&it.url, Vec::new()))
        .collect();
    for site in sites.iter() {
        for url in &site.backends {
            users
                .get_mut(url)
                .into_iter()
                .for_each(|names| names.push(&*site.metrics.name));
        }
    }
    let problem = |(backend, (cause, since)): (&BackendState, &(String, SystemTime))| {
        let (severity, what) = match backend.is_up() {
            true => (Severity::Warning, "has an address that is down"),
            false => (Severity::Error, "is down"),
        };
        let serves = match &users[&backend.url][..] {
            [] => String::new(),
            [one] => format!(". It serves {one}"),
            [first, rest @ ..] => format!(". It serves {first} and {} more", rest.len()),
        };
        let title = format!("The backend {} {what}", backend.url);
        Problem::new(severity, title, format!("{cause}{serves}"), Some(*since))
    };
    problems.add(ailing.map(problem), "backends are down");

    let row = |(backend, outage): (&'a BackendState, Option<(String, SystemTime)>)| BackendRow {
        url: &backend.url,
        state: match (backend.is_up(), &outage) {
            (false, _) => "down",
            (true, Some(_)) => "degraded",
            (true, None) => "up",
        },
        time: outage.as_ref().map(|(_, since)| timestamp(since)),
        cause: outage.map(|(cause, _)| cause),
        queued: backend.queued,
        failures: backend.failures,
    };
    Table::new(ranked.into_iter().map(row).collect(), MOST_ROWS)
}

/// Why the first of its addresses to go down did, and when.
pub(super) fn outage(backend: &BackendState) -> Option<(String, SystemTime)> {
    let down = (backend.addresses.iter()).filter_map(|it| Some((it, it.outage.as_ref()?)));
    let (AddressState { address, .. }, outage) = down.min_by_key(|(_, outage)| outage.since)?;
    let cause = match backend.url.contains(&**address) {
        true => outage.reason.clone(),
        false => format!("{address}: {}", outage.reason),
    };
    Some((cause, outage.since))
}

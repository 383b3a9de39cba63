//! The banners: what is wrong, why, and when.

use crate::page::timestamp;
use crate::process::Attempt;
use crate::{Incident, Inventory, ProcessState};
use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// More of one kind are summed up, so that they hide no other kind.
const MOST_OF_A_KIND: usize = 3;

/// Something that an operator should know.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    /// How bad it is.
    pub severity: Severity,
    /// What is wrong.
    pub title: String,
    /// Why.
    pub cause: String,
    /// When it began, or last happened.
    pub time: Option<u64>,
}

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Clients are failing.
    Error,
    /// Some are, or will be.
    Warning,
}

impl Problem {
    /// `title` and `cause` are sentences with no full stop.
    pub fn new(severity: Severity, title: String, cause: String, time: Option<SystemTime>) -> Self {
        Self {
            severity,
            title,
            // A fault in each of thousands of files makes one long cause.
            cause: format!("{cause:.1000}"),
            time: time.as_ref().map(timestamp),
        }
    }
}

#[derive(Default)]
pub(super) struct Problems(Vec<Problem>);

impl Problems {
    /// `more` follows the number of those that are left out.
    pub fn add(&mut self, all: impl IntoIterator<Item = Problem>, more: &str) {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|problem| problem.severity);
        if all.len() > MOST_OF_A_KIND + 1 {
            let rest = all.split_off(MOST_OF_A_KIND);
            let titles = rest.iter().take(5).map(|it| it.title.as_str());
            let titles = Vec::from_iter(titles.chain((rest.len() > 5).then_some("…")));
            let title = format!("{} more {more}", rest.len());
            all.push(Problem::new(
                rest[0].severity,
                title,
                titles.join(" · "),
                None,
            ));
        }
        self.0.extend(all);
    }

    pub fn add_process(&mut self, process: &ProcessState, inventory: &dyn Inventory) {
        for (attempt, title) in [
            (
                Attempt::Reload,
                "The reload failed, so the old configuration stays",
            ),
            (
                Attempt::Refresh,
                "A changed file is not used, and its old contents stay",
            ),
            (
                Attempt::Upgrade,
                "The upgrade failed, so the old process carries on",
            ),
        ] {
            let failure = process.failure(attempt);
            let problem = failure
                .map(|it| Problem::new(Severity::Warning, title.into(), it.cause, Some(it.time)));
            self.0.extend(problem);
        }
        self.add(inventory.problems(), "warnings");
    }

    pub fn finish(mut self) -> Vec<Problem> {
        self.0.sort_by_key(|problem| problem.severity);
        self.0
    }
}

/// What is known of `incident`, as in `client 192.0.2.1, route /api/`.
pub(super) fn particulars(incident: &Incident) -> String {
    let client = incident.client.map(|address| address.to_string());
    let known = [
        ("site", &incident.site),
        ("route", &incident.route),
        ("backend", &incident.backend),
        ("client", &client),
        ("name", &incident.server_name),
        ("certificate", &incident.subject),
        ("request", &incident.request_id),
    ];
    let known = known.iter().filter_map(|(name, value)| {
        let value = value.as_ref().filter(|value| !value.is_empty())?;
        Some(format!("{name} {value}"))
    });
    Vec::from_iter(known).join(", ")
}

/// As in `1 request` and `1,024 requests`.
pub(super) fn several(count: u64, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", indicatif::HumanCount(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_of_one_kind_hides_no_other() {
        let problem =
            |severity, title: &str| Problem::new(severity, title.into(), String::new(), None);
        let mut problems = Problems::default();
        problems.add(
            (0..200).map(|_| problem(Severity::Warning, "slow")),
            "are slow",
        );
        problems.add([problem(Severity::Error, "down")], "are down");
        let titles = Vec::from_iter(problems.finish().into_iter().map(|it| it.title));
        assert_eq!(
            titles,
            ["down", "slow", "slow", "slow", "197 more are slow"]
        );
    }
}

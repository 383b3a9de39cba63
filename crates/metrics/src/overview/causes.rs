//! Failed handshakes and requests by cause, and the clients that are being refused.

use super::history::{Baseline, Totals};
use super::problems::{Problem, Problems, Severity, particulars, several};
use crate::page::timestamp;
use crate::{Metrics, Tally, handshake_failures, request_errors};
use serde::Serialize;
use std::cmp::Reverse;
use std::sync::Arc;

/// Any server on the internet refuses a few scanners, so a lesser share gets no banner.
const NOTABLE_SHARE: f64 = 0.01;
const SEVERE_SHARE: f64 = 0.5;
/// A site that asks for certificates may have too few clients to reach any share.
const ALWAYS_NOTABLE: [&str; 2] = ["client_certificate_", "client_crl_"];

#[derive(Serialize)]
pub(super) struct CauseRow {
    stage: &'static str,
    cause: &'static str,
    detail: String,
    count: u64,
    time: Option<u64>,
}

/// The most recent first.
pub(super) fn table(
    workers: &[Arc<Metrics>],
    totals: &Totals,
    baseline: &Baseline,
    problems: &mut Problems,
) -> Vec<CauseRow> {
    let stages = [
        ("handshake", "handshakes", handshake_failures(workers)),
        ("request", "http", request_errors(workers)),
    ];
    let (mut rows, mut refusals) = (Vec::new(), Vec::new());
    for ((stage, counted_as, tallies), earlier) in stages.into_iter().zip(&baseline.causes) {
        let all = totals.sum(counted_as) - baseline.totals.sum(counted_as);
        for tally in tallies {
            let before = earlier.iter().find(|it| it.cause == tally.cause);
            let recent = tally.count - before.map_or(0, |it| it.count);
            refusals.extend(refusal(&tally, stage, recent, all).map(|it| (Reverse(recent), it)));
            rows.push(CauseRow {
                stage,
                cause: tally.cause,
                detail: detail(&tally),
                count: tally.count,
                time: tally.last.map(|last| timestamp(&last.time)),
            });
        }
    }
    refusals.sort_by_key(|(recent, _)| *recent);
    problems.add(refusals.into_iter().map(|(_, it)| it), "causes of refusals");
    rows.sort_by_key(|row| Reverse((row.time.map(|time| time / 60), row.count)));
    rows
}

fn refusal(tally: &Tally, stage: &str, recent: u64, all: u64) -> Option<Problem> {
    let share = recent as f64 / all.max(recent).max(1) as f64;
    let is_notable = ALWAYS_NOTABLE.iter().any(|it| tally.cause.starts_with(it));
    let severity = match share {
        _ if !tally.is_refusal || recent == 0 => return None,
        SEVERE_SHARE.. => Severity::Error,
        _ if is_notable || share >= NOTABLE_SHARE => Severity::Warning,
        _ => return None,
    };
    let title = format!(
        "Clients are refused: {} of {}, for {}",
        indicatif::HumanCount(recent),
        several(all.max(recent), stage),
        tally.cause
    );
    let time = tally.last.as_ref().map(|last| last.time);
    Some(Problem::new(severity, title, detail(tally), time))
}

fn detail(tally: &Tally) -> String {
    match tally
        .last
        .as_ref()
        .map(particulars)
        .filter(|it| !it.is_empty())
    {
        Some(last) => format!("{}. The last: {last}", tally.meaning),
        None => tally.meaning.into(),
    }
}

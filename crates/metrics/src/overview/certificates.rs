//! The certificates that clients will not accept, now or soon.

use super::problems::{Problem, Problems, Severity};
use super::{MOST_ROWS, Table};
use crate::page::timestamp;
use crate::{CertificateInfo, Certificates};
use serde::Serialize;
use std::time::{Duration, SystemTime};

const WARNING_TIME: Duration = Duration::from_secs(14 * 24 * 3600);
/// A certificate that lasts for days is due only in this last part of its life.
const WARNING_PART: u32 = 4;

#[derive(Serialize)]
pub(super) struct CertificateRow<'a> {
    state: &'static str,
    name: &'a str,
    algorithm: &'a str,
    file: &'a str,
    expiry: u64,
}

pub(super) fn table<'a>(
    all: &'a Certificates,
    loaded: Option<SystemTime>,
    now: SystemTime,
    problems: &mut Problems,
) -> Table<CertificateRow<'a>> {
    let (mut rows, mut found) = (Vec::new(), Vec::new());
    for info @ CertificateInfo { labels, .. } in &all.issued {
        let [name, algorithm, file] = labels;
        let (state, problem) = judge(info, now);
        found.extend(problem);
        rows.push(CertificateRow {
            state,
            name,
            algorithm,
            file,
            expiry: timestamp(&info.expiry),
        });
    }
    problems.add(found, "certificates are out of date, or soon will be");
    let expired = all.crls.iter().filter(|(_, expiry)| *expiry < now);
    let problem = |(file, expiry): &(String, SystemTime)| {
        let title = format!("The revocation list {file} has expired");
        let cause = "its issuer's clients are refused until it is replaced".into();
        Problem::new(Severity::Error, title, cause, Some(*expiry))
    };
    problems.add(expired.map(problem), "revocation lists have expired");
    problems.add(made_up(all, loaded), "");
    rows.sort_by_key(|row| row.state == "valid");
    Table::new(rows, MOST_ROWS)
}

fn judge(info: &CertificateInfo, now: SystemTime) -> (&'static str, Option<Problem>) {
    let (start, expiry, [name, _, file]) = (info.start, info.expiry, &info.labels);
    let life = expiry.duration_since(start).unwrap_or_default();
    let is_due = |left| left < WARNING_TIME.min(life / WARNING_PART);
    let (state, severity, what, (dated, time)) = match expiry.duration_since(now) {
        Err(_) => ("expired", Severity::Error, "has expired", ("until", expiry)),
        _ if now < start => (
            "not yet valid",
            Severity::Error,
            "is not yet valid",
            ("from", start),
        ),
        Ok(left) if is_due(left) => (
            "expiring",
            Severity::Warning,
            "expires soon",
            ("until", expiry),
        ),
        Ok(_) => return ("valid", None),
    };
    let title = format!("The certificate for {name} {what}");
    let date = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH));
    let cause = format!("{file} is valid only {dated} {date}");
    (
        state,
        Some(Problem::new(severity, title, cause, Some(time))),
    )
}

fn made_up(all: &Certificates, loaded: Option<SystemTime>) -> Option<Problem> {
    let first = all
        .made_up_names
        .iter()
        .max_by_key(|name| name.contains(char::is_alphabetic))?;
    let title = match all.made_up_names.len() - 1 {
        0 => format!("The certificate for {first} is made up"),
        others => format!("The certificates for {first} and {others} more are made up"),
    };
    let cause = "no `cert` is set, and `[acme]` has not got one, so browsers will warn".into();
    Some(Problem::new(Severity::Warning, title, cause, loaded))
}

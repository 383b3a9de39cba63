//! A server's metrics, laid out for a person.

use crate::{Problem, Reading, Report, Severity, Summary};
use indicatif::{BinaryBytes, HumanCount};
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Those that have a place of their own start with one of these. The rest are listed.
const PLACED: [&str; 11] = [
    "backend_",
    "build_info",
    "certificate_",
    "handshake_duration",
    "last_",
    "provider_",
    "request_duration",
    "route_",
    "signature",
    "site_",
    "start_time",
];
const SHOWN_CERTIFICATES: usize = 10;
const DAY: f64 = 86_400.0;

type Row = Vec<String>;

/// What `manyshake status` prints.
pub fn describe(summary: &Summary, report: &Report) -> String {
    let view = View(report);
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64();
    let parts = [
        view.heading(now),
        problems(&summary.problems),
        table("", "<><", view.counters()),
        table("time|mean|median|99th percentile", "<>>>", times(summary)),
        table(
            "provider|signatures|mean batch|mean wait|faults",
            "<>>>>",
            view.providers(),
        ),
        table("backend|state|failures", "<<>", view.backends()),
        table(
            "certificate|key|expires|file",
            "<<<<",
            view.certificates(now),
        ),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.join("\n")
}

fn problems(all: &[Problem]) -> String {
    let entry = |problem: &Problem| {
        let severity = match problem.severity {
            Severity::Error => "ERROR",
            Severity::Warning => "WARNING",
        };
        // The last that can be written: the end of the year 9999.
        let time =
            (problem.time).map(|time| UNIX_EPOCH + Duration::from_secs(time.min(253_402_300_799)));
        let time = time.map(|time| format!(" ({})", humantime::format_rfc3339_seconds(time)));
        [
            vec![
                severity.into(),
                problem.title.clone() + &time.unwrap_or_default(),
            ],
            vec![String::new(), problem.cause.clone()],
        ]
    };
    match all.is_empty() {
        true => "No problem is known.\n".into(),
        false => table("", "<<", all.iter().flat_map(entry).collect()),
    }
}

fn times(summary: &Summary) -> Vec<Row> {
    let named = ["handshake", "request"].into_iter().zip(&summary.times);
    let rows = named.filter_map(|(name, it)| {
        Some(vec![
            name.into(),
            time(it.mean?),
            time(it.median?),
            time(it.p99?),
        ])
    });
    rows.collect()
}

struct View<'a>(&'a Report);

impl View<'_> {
    fn heading(&self, now: f64) -> String {
        let version = self
            .all("build_info")
            .first()
            .map_or("", |info| label(info, "version"));
        let uptime = Duration::from_secs((now - self.sum("start_time_seconds", None)) as u64);
        format!(
            "manyshake {}, up {}\n",
            version.escape_debug(),
            humantime::format_duration(uptime)
        )
    }

    fn counters(&self) -> Vec<Row> {
        let rows = self.0.iter().filter_map(|(name, readings)| {
            let name = name.strip_prefix("manyshake_")?;
            let sum = readings.iter().map(value).sum::<f64>() as u64;
            let shown = match name.contains("_bytes") {
                true => BinaryBytes(sum).to_string(),
                false => HumanCount(sum).to_string(),
            };
            let is_listed = !PLACED.iter().any(|start| name.starts_with(start));
            let title = name.trim_end_matches("_total").replace('_', " ");
            is_listed.then(|| vec![title, shown, shares(readings)])
        });
        rows.collect()
    }

    fn providers(&self) -> Vec<Row> {
        let rows = self
            .all("provider_faults_total")
            .iter()
            .filter_map(|faults| {
                let name = label(faults, "provider");
                let sum = |metric| self.sum(metric, Some(("provider", name)));
                let signatures = sum("signatures_total");
                (signatures + value(faults) > 0.0).then(|| {
                    vec![
                        name.into(),
                        count(signatures),
                        format!(
                            "{:.2}",
                            signatures / sum("signature_batches_total").max(1.0)
                        ),
                        time(sum("signature_queue_seconds_total") / signatures),
                        count(value(faults)),
                    ]
                })
            });
        rows.collect()
    }

    fn backends(&self) -> Vec<Row> {
        let both = self
            .all("backend_up")
            .iter()
            .zip(self.all("backend_failures_total"));
        let rows = both.map(|(up, failures)| {
            let state = if value(up) > 0.0 { "up" } else { "DOWN" };
            vec![
                label(up, "backend").into(),
                state.into(),
                count(value(failures)),
            ]
        });
        rows.collect()
    }

    fn certificates(&self, now: f64) -> Vec<Row> {
        let first = self
            .all("certificate_expiry_timestamp_seconds")
            .iter()
            .take(SHOWN_CERTIFICATES);
        let rows = first.map(|certificate| {
            let expires = match ((value(certificate) - now) / DAY).floor() {
                ..0.0 => "EXPIRED".into(),
                0.0 => "within a day".into(),
                1.0 => "in 1 day".into(),
                days => format!("in {} days", count(days)),
            };
            let [name, key, file] =
                ["name", "algorithm", "file"].map(|name| label(certificate, name).into());
            vec![name, key, expires, file]
        });
        let mut rows: Vec<_> = rows.collect();
        let more = self.sum("certificates", None) - rows.len() as f64;
        rows.extend((more > 0.0).then(|| vec![format!("{} more, later", count(more))]));
        rows
    }

    fn all(&self, name: &str) -> &[Reading] {
        self.0
            .get(&format!("manyshake_{name}"))
            .map_or(&[], Vec::as_slice)
    }

    fn sum(&self, name: &str, with: Option<(&str, &str)>) -> f64 {
        let is_wanted =
            |reading: &&Reading| with.is_none_or(|(name, wanted)| label(reading, name) == wanted);
        self.all(name).iter().filter(is_wanted).map(value).sum()
    }
}

/// How a sum divides by each label, such as `status: 2xx 90, 4xx 10`.
fn shares(readings: &[Reading]) -> String {
    let mut by_label = BTreeMap::<&str, BTreeMap<&str, f64>>::new();
    for reading in readings.iter().filter(|reading| value(reading) > 0.0) {
        for (name, text) in reading.labels.iter().filter(|(name, _)| *name != "worker") {
            *by_label.entry(name).or_default().entry(text).or_default() += value(reading);
        }
    }
    let parts = by_label.iter().map(|(name, sums)| {
        let sums: Vec<_> = sums
            .iter()
            .map(|(text, sum)| format!("{text} {}", count(*sum)))
            .collect();
        format!("{name}: {}", sums.join(", "))
    });
    parts.collect::<Vec<_>>().join("; ")
}

/// `headings` are parted by `|`. `sides` has a `<` or `>` for each column.
fn table(headings: &str, sides: &str, mut rows: Vec<Row>) -> String {
    if !rows.is_empty() && !headings.is_empty() {
        rows.insert(0, headings.split('|').map(Into::into).collect());
    }
    // A file's name must not reach the terminal as a command.
    for cell in rows.iter_mut().flatten() {
        *cell = cell.replace(char::is_control, "?");
    }
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
    };
    let widths: Vec<_> = (0..sides.len()).filter_map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(sides.chars()).zip(&widths);
        let cells = cells.map(|((cell, side), &width)| match side {
            '<' => format!("{cell:<width$}  "),
            _ => format!("{cell:>width$}  "),
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    });
    lines.collect()
}

fn label<'a>(reading: &'a Reading, name: &str) -> &'a str {
    reading.labels.get(name).map_or("", String::as_str)
}

fn value(reading: &Reading) -> f64 {
    reading.value.as_f64().unwrap_or(0.0)
}

fn count(number: f64) -> String {
    HumanCount(number as u64).to_string()
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ if seconds.is_finite() => format!("{seconds:.2} s"),
        _ => "-".into(),
    }
}

//! Writes metrics as they are read: in Prometheus's text format, or into a [`Report`].

use super::{Metrics, Reading, Report};
use serde_json::Number;
use std::fmt::Write;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// Names and values. No value may come from a client.
pub type Labels<'a> = [(&'static str, &'a str)];

/// Families of samples.
pub struct Page<'a> {
    pub(super) workers: &'a [Arc<Metrics>],
    /// The name of the last family, with its prefix.
    family: String,
    output: Output<'a>,
}

/// Where samples go. A scrape may have half a million, so none is kept on the way.
pub(super) enum Output<'a> {
    Text(&'a mut String),
    Report(&'a mut Report),
}

impl<'a> Page<'a> {
    pub(super) fn new(workers: &'a [Arc<Metrics>], output: Output<'a>) -> Self {
        Self {
            workers,
            family: String::new(),
            output,
        }
    }

    /// Starts a counter if `name` ends in `_total`, and otherwise a gauge.
    pub fn family(&mut self, name: &'static str, help: &'static str) {
        let is_counter = name.ends_with("_total");
        self.start(name, help, if is_counter { "counter" } else { "gauge" });
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &'static str) {
        self.start(name, help, "histogram");
    }

    pub(super) fn summary(&mut self, name: &'static str, help: &'static str) {
        self.start(name, help, "summary");
    }

    /// Adds the sum over all workers.
    pub(super) fn total(&mut self, labels: &Labels<'_>, read: impl Fn(&Metrics) -> u64) {
        let sum: u64 = self.workers.iter().map(|worker| read(worker)).sum();
        self.sample(labels, sum);
    }

    /// Adds a sample to the last family.
    pub fn sample(&mut self, labels: &Labels<'_>, value: impl Into<Number>) {
        self.push("", labels, None, value.into());
    }

    /// Adds one histogram. `counts` has one more than `bounds`, for what lies beyond them.
    pub(super) fn buckets(
        &mut self,
        labels: &Labels<'_>,
        mut bounds: impl Iterator<Item = impl AsRef<str>>,
        counts: impl Iterator<Item = u64>,
        sum: Number,
    ) {
        let mut so_far = 0;
        for count in counts {
            let bound = bounds.next();
            let bound = bound.as_ref().map_or("+Inf", AsRef::as_ref);
            so_far += count;
            self.push("_bucket", labels, Some(("le", bound)), so_far.into());
        }
        self.push("_sum", labels, None, sum);
        self.push("_count", labels, None, so_far.into());
    }

    fn start(&mut self, name: &'static str, help: &'static str, kind: &'static str) {
        self.family = format!("manyshake_{name}");
        if let (Output::Text(text), name) = (&mut self.output, &self.family) {
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
    }

    /// `suffix` follows the family's name, and `last` the other labels.
    pub(super) fn push(
        &mut self,
        suffix: &str,
        labels: &Labels<'_>,
        last: Option<(&'static str, &str)>,
        value: Number,
    ) {
        let labels = labels.iter().copied().chain(last);
        match &mut self.output {
            Output::Text(text) => {
                text.push_str(&self.family);
                text.push_str(suffix);
                push_labels(text, labels);
                let _ = writeln!(text, " {value}");
            }
            Output::Report(report) => {
                let labels = labels.map(|(name, value)| (name.into(), value.into()));
                let readings = report.entry([&self.family, suffix].concat()).or_default();
                readings.push(Reading {
                    labels: labels.collect(),
                    value,
                });
            }
        }
    }
}

fn push_labels<'a>(text: &mut String, labels: impl Iterator<Item = (&'static str, &'a str)>) {
    let mut before = '{';
    for (name, value) in labels {
        text.push(std::mem::replace(&mut before, ','));
        text.push_str(name);
        text.push_str("=\"");
        match value.bytes().any(|it| matches!(it, b'\\' | b'"' | b'\n')) {
            true => {
                let value = value.replace('\\', r"\\").replace('"', r#"\""#);
                text.push_str(&value.replace('\n', r"\n"));
            }
            false => text.push_str(value),
        }
        text.push('"');
    }
    text.extend((before == ',').then_some('}'));
}

/// Microseconds as the seconds that Prometheus counts in.
pub(super) fn seconds(micros: u64) -> Number {
    Number::from_f64(micros as f64 / 1e6).unwrap_or(0.into())
}

/// Whole seconds since the Unix epoch.
pub(super) fn timestamp(time: &SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

//! All metrics as read at one moment, and Prometheus's text format for them.

use super::{Metrics, Reading, Report};
use serde_json::Number;
use std::fmt::{self, Display};
use std::sync::Arc;

/// Names and values. No value may come from a client.
pub type Labels<'a> = [(&'static str, &'a str)];

/// Families of samples.
pub struct Page<'a> {
    pub(super) workers: &'a [Arc<Metrics>],
    families: Vec<Family>,
}

struct Family {
    name: &'static str,
    help: &'static str,
    kind: &'static str,
    samples: Vec<Sample>,
}

struct Sample {
    /// What a histogram adds to its family's name.
    suffix: &'static str,
    labels: Vec<(&'static str, String)>,
    value: Number,
}

impl<'a> Page<'a> {
    pub(super) fn new(workers: &'a [Arc<Metrics>]) -> Self {
        let families = Vec::new();
        Self { workers, families }
    }

    /// Starts a counter if `name` ends in `_total`, and otherwise a gauge.
    pub fn family(&mut self, name: &'static str, help: &'static str) {
        let is_counter = name.ends_with("_total");
        self.start(name, help, if is_counter { "counter" } else { "gauge" });
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &'static str) {
        self.start(name, help, "histogram");
    }

    /// Adds the sum over all workers.
    pub(super) fn total(&mut self, labels: &Labels<'_>, read: impl Fn(&Metrics) -> u64) {
        let sum: u64 = self.workers.iter().map(|worker| read(worker)).sum();
        self.sample(labels, sum);
    }

    /// Adds a sample to the last family.
    pub fn sample(&mut self, labels: &Labels<'_>, value: impl Into<Number>) {
        self.push("", labels, value.into());
    }

    /// Adds one histogram. `counts` has one more than `bounds`, for what lies beyond them.
    pub(super) fn buckets(
        &mut self,
        labels: &Labels<'_>,
        bounds: impl Iterator<Item = f64>,
        counts: impl Iterator<Item = u64>,
        sum: Number,
    ) {
        let bounds = bounds.map(|bound| bound.to_string());
        let mut so_far = 0;
        for (bound, count) in bounds.chain(["+Inf".into()]).zip(counts) {
            so_far += count;
            let labels = [labels, &[("le", &bound)]].concat();
            self.push("_bucket", &labels, so_far.into());
        }
        self.push("_sum", labels, sum);
        self.push("_count", labels, so_far.into());
    }

    pub(super) fn into_report(self) -> Report {
        let mut report = Report::new();
        for family in self.families {
            for Sample {
                suffix,
                labels,
                value,
            } in family.samples
            {
                let labels = labels
                    .into_iter()
                    .map(|(name, value)| (name.into(), value))
                    .collect();
                let readings = report.entry(format!("manyshake_{}{suffix}", family.name));
                readings.or_default().push(Reading { labels, value });
            }
        }
        report
    }

    fn start(&mut self, name: &'static str, help: &'static str, kind: &'static str) {
        self.families.push(Family {
            name,
            help,
            kind,
            samples: Vec::new(),
        });
    }

    fn push(&mut self, suffix: &'static str, labels: &Labels<'_>, value: Number) {
        let labels = labels.iter().map(|&(name, value)| (name, value.into()));
        let family = self.families.last_mut().expect("a family comes first");
        family.samples.push(Sample {
            suffix,
            labels: labels.collect(),
            value,
        });
    }
}

/// Microseconds as the seconds that Prometheus counts in.
pub(super) fn seconds(micros: u64) -> Number {
    Number::from_f64(micros as f64 / 1e6).unwrap_or(0.into())
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for family in &self.families {
            let name = family.name;
            writeln!(f, "# HELP manyshake_{name} {}", family.help)?;
            writeln!(f, "# TYPE manyshake_{name} {}", family.kind)?;
            for sample in &family.samples {
                writeln!(f, "manyshake_{name}{sample}")?;
            }
        }
        Ok(())
    }
}

impl Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.suffix)?;
        for (position, (name, value)) in self.labels.iter().enumerate() {
            let before = if position == 0 { '{' } else { ',' };
            let value = value.replace('\\', r"\\").replace('"', r#"\""#);
            write!(f, r#"{before}{name}="{}""#, value.replace('\n', r"\n"))?;
        }
        let end = if self.labels.is_empty() { "" } else { "}" };
        write!(f, "{end} {}", self.value)
    }
}

//! The figures of a run.

use crate::load::Tally;
use anyhow::{Context, Result};
use serde::Serialize;
use std::fmt;
use std::time::Duration;

/// The unit of the times in `/proc`, which is the same on every Linux that Rust supports.
const TICK: Duration = Duration::from_millis(10);

/// User and system time, of all threads.
pub struct CpuTimes {
    client: Duration,
    server: Option<Duration>,
}

#[derive(Serialize)]
pub struct Report {
    handshakes: usize,
    failures: usize,
    per_second: f64,
    median_ms: f64,
    p90_ms: f64,
    p99_ms: f64,
    longest_ms: f64,
    responses: usize,
    response_median_ms: f64,
    response_p99_ms: f64,
    lateness_p99_ms: f64,
    per_client_cpu_second: f64,
    per_server_cpu_second: Option<f64>,
}

impl CpuTimes {
    pub fn read(server_pid: Option<u32>) -> Result<Self> {
        Ok(Self {
            client: cpu_time(std::process::id())?,
            server: server_pid.map(cpu_time).transpose()?,
        })
    }

    pub fn since(&self, before: &Self) -> Self {
        Self {
            client: self.client - before.client,
            server: self.server.zip(before.server).map(|(now, then)| now - then),
        }
    }
}

impl Report {
    pub fn new(tally: &mut Tally, time: Duration, cpu: &CpuTimes) -> Self {
        for times in [
            &mut tally.latencies,
            &mut tally.responses,
            &mut tally.lateness,
        ] {
            times.sort_unstable();
        }
        let Tally {
            latencies,
            responses,
            lateness,
            ..
        } = &*tally;
        let rate = |time: Duration| latencies.len() as f64 / time.max(TICK).as_secs_f64();
        let milliseconds = |times, percent| 1e3 * percentile(times, percent).as_secs_f64();
        Self {
            handshakes: latencies.len(),
            failures: tally.failures,
            per_second: rate(time),
            median_ms: milliseconds(latencies, 50),
            p90_ms: milliseconds(latencies, 90),
            p99_ms: milliseconds(latencies, 99),
            longest_ms: milliseconds(latencies, 100),
            responses: responses.len(),
            response_median_ms: milliseconds(responses, 50),
            response_p99_ms: milliseconds(responses, 99),
            lateness_p99_ms: milliseconds(lateness, 99),
            per_client_cpu_second: rate(cpu.client),
            per_server_cpu_second: cpu.server.map(rate),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            handshakes,
            failures,
            per_second,
            ..
        } = self;
        writeln!(
            f,
            "handshakes: {handshakes}, {per_second:.0} a second, {failures} failed"
        )?;
        writeln!(
            f,
            "latency in ms: median {:.2}, 90 % {:.2}, 99 % {:.2}, longest {:.2}",
            self.median_ms, self.p90_ms, self.p99_ms, self.longest_ms
        )?;
        if self.responses > 0 {
            writeln!(
                f,
                "responses: {}, in ms: median {:.2}, 99 % {:.2}",
                self.responses, self.response_median_ms, self.response_p99_ms
            )?;
        }
        let client = self.per_client_cpu_second;
        write!(f, "for each CPU-second: client {client:.0}")?;
        if let Some(server) = self.per_server_cpu_second {
            let ratio = client / server;
            write!(
                f,
                ", server {server:.0} (which spends {ratio:.1} times as much)"
            )?;
        }
        writeln!(f)
    }
}

/// The least value that this share of `sorted` does not exceed, or zero if there is none.
pub fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    let rank = (sorted.len() * percent).div_ceil(100);
    sorted[..rank].last().copied().unwrap_or_default()
}

fn cpu_time(pid: u32) -> Result<Duration> {
    /// proc_pid_stat(5): `utime` and `stime` are fields 14 and 15, and the name is field 2.
    const FIELDS_AFTER_NAME: usize = 11;
    let path = format!("/proc/{pid}/stat");
    let stat = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;
    let (_, fields) = stat.rsplit_once(')').context(path)?;
    let times = fields.split_whitespace().skip(FIELDS_AFTER_NAME).take(2);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

//! `manyshake speed`.

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use manyshake_batch::{Algorithm, Benchmark, ProviderId, Workload};
use manyshake_config::one_of;
use manyshake_kernels::rounds::{median, median_ratio};
use manyshake_tls::cipher::{Cipher, Ciphers};
use serde::Serialize;
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

const RECORD_LENGTHS: [usize; 5] = [64, 256, 1200, 1440, 16384];
/// Providers take turns of about this long, so that all see the same noise.
const TURN: Duration = Duration::from_millis(20);

#[derive(Args)]
pub struct SpeedFlags {
    /// What to time, such as rsa2048 or aes128gcm [default: everything]
    #[arg(value_name = "ALGORITHM")]
    pub algorithms: Vec<Timed>,
    /// The time for one row
    #[arg(long, value_name = "S", default_value = "0.5", value_parser = seconds)]
    pub seconds: Duration,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| *seconds > 0.0 && *seconds <= 3600.0);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("give a number above 0 and up to 3600")
}

/// Something that `speed` can time.
#[derive(Clone, Copy)]
pub enum Timed {
    PublicKey(Algorithm),
    Cipher(Cipher),
}

impl Timed {
    fn all() -> impl Iterator<Item = Self> {
        let algorithms = Algorithm::ALL
            .into_iter()
            .filter(|&algorithm| algorithm != Algorithm::RsaOther);
        algorithms
            .map(Self::PublicKey)
            .chain(Cipher::ALL.map(Self::Cipher))
    }

    fn name(self) -> &'static str {
        match self {
            Self::PublicKey(algorithm) => algorithm.name(),
            Self::Cipher(cipher) => cipher.name(),
        }
    }

    fn lengths(self) -> Vec<Option<usize>> {
        match self {
            Self::PublicKey(_) => vec![None],
            Self::Cipher(_) => RECORD_LENGTHS.map(Some).into(),
        }
    }
}

impl FromStr for Timed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        one_of(
            "algorithm",
            text,
            Self::all().map(|timed| (timed.name(), timed)),
        )
    }
}

#[derive(Serialize)]
struct Row {
    algorithm: &'static str,
    provider: &'static str,
    bytes: Option<usize>,
    per_second: f64,
    /// Over `scalar`: the median of the ratios within each round of turns.
    ratio: f64,
}

/// Does a little work, and returns how many operations that was and their CPU time.
type Contestant = (ProviderId, Box<dyn FnMut() -> Result<(usize, Duration)>>);

pub fn speed(flags: &SpeedFlags) -> Result<()> {
    let chosen = if flags.algorithms.is_empty() {
        Timed::all().collect()
    } else {
        flags.algorithms.clone()
    };
    let races: Vec<_> = chosen
        .iter()
        .flat_map(|&timed| timed.lengths().into_iter().map(move |len| (timed, len)))
        .collect();
    let rounds = flags.seconds.div_duration_f64(TURN).ceil() as u32;
    // It draws on standard error, and only if that is a terminal.
    let progress = ProgressBar::new(races.len() as u64 * u64::from(rounds))
        .with_style(ProgressStyle::with_template(
            "{msg:17} {wide_bar} {percent:>3}%",
        )?)
        .with_finish(ProgressFinish::AndClear);

    let mut rows = Vec::new();
    let ciphers = Ciphers::fastest();
    for (timed, bytes) in races {
        progress.set_message(timed.name());
        let mut contestants = match timed {
            Timed::PublicKey(algorithm) => providers(algorithm)?,
            Timed::Cipher(cipher) => sealers(ciphers, cipher, bytes.unwrap_or_default()),
        };
        let mut rates = vec![Vec::new(); contestants.len()];
        for _ in 0..rounds {
            for (contestant, rates) in contestants.iter_mut().zip(&mut rates) {
                rates.push(take_turn(contestant, flags.seconds / rounds)?);
            }
            progress.inc(1);
        }
        rows.extend(contestants.iter().zip(&rates).map(|((id, _), own)| Row {
            algorithm: timed.name(),
            provider: id.name(),
            bytes,
            per_second: median(own),
            ratio: median_ratio(own, &rates[0]),
        }));
    }
    drop(progress);
    print(&rows, flags.json)
}

/// `scalar` comes first.
fn providers(algorithm: Algorithm) -> Result<Vec<Contestant>> {
    let sample = Workload::generate(algorithm)?;
    let mut contestants = Vec::<Contestant>::new();
    for id in ProviderId::ALL {
        if let Some(mut stopwatch) = Benchmark::new(id, &sample) {
            let provider = move || format!("provider {}", id.name());
            // The first batch also does set-up that a server does once, such as building tables.
            stopwatch.time_and_test().with_context(provider)?;
            let work = move || {
                let time = stopwatch.time_batch().with_context(provider)?;
                Ok((stopwatch.batch_len(), time))
            };
            contestants.push((id, Box::new(work)));
        }
    }
    Ok(contestants)
}

/// `scalar` comes first.
fn sealers(fastest: Ciphers, cipher: Cipher, len: usize) -> Vec<Contestant> {
    const BYTES_AT_A_TIME: usize = 1 << 20;
    let count = BYTES_AT_A_TIME / len;
    let sealer = |id, ciphers: Ciphers| -> Contestant {
        (
            id,
            Box::new(move || Ok((count, ciphers.time_sealing(cipher, len, count)))),
        )
    };
    // Where the library won the race, the row shows what it beat.
    let mut paths = [fastest].into_iter().chain(Ciphers::available());
    let ours = paths.find(|path| path.is_ours(cipher));
    let ours = ours.map(|path| sealer(ProviderId::Simd, path));
    [sealer(ProviderId::Scalar, Ciphers::LIBRARY)]
        .into_iter()
        .chain(ours)
        .collect()
}

/// Operations for each second of CPU time.
fn take_turn((_, work): &mut Contestant, turn: Duration) -> Result<f64> {
    let (mut operations, mut time) = work()?;
    while time < turn {
        let (more_operations, more_time) = work()?;
        (operations, time) = (operations + more_operations, time + more_time);
    }
    Ok(operations as f64 / time.as_secs_f64())
}

fn print(rows: &[Row], json: bool) -> Result<()> {
    let out = &mut std::io::stdout().lock();
    if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(rows)?)?);
    }
    writeln!(
        out,
        "algorithm         bytes  provider  per second    GB/s  over scalar"
    )?;
    for &Row {
        algorithm,
        provider,
        bytes,
        per_second,
        ratio,
    } in rows
    {
        let len = bytes.map_or(String::new(), |len| len.to_string());
        let rate = bytes.map_or(String::new(), |len| {
            format!("{:.2}", per_second * len as f64 / 1e9)
        });
        writeln!(
            out,
            "{algorithm:17}{len:>6}  {provider:8}{per_second:12.0}{rate:>8}{ratio:12.2}x"
        )?;
    }
    Ok(())
}

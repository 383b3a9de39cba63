//! A load generator that makes full TLS 1.3 handshakes more cheaply than the server does.

#![forbid(unsafe_code)]

mod client;
mod clock;
mod hello;
mod keys;
mod load;
mod report;
mod request;
mod share;

use anyhow::{Context, Result, bail};
use clap::Parser;
use load::Pace;
use report::{CpuTimes, Report};
use request::Request;
use share::Group;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Makes full TLS 1.3 handshakes (AES-128-GCM), and reports their rate and latency.
///
/// The server does all of its usual work. The client does no public-key arithmetic: it checks
/// neither the certificate nor the signature, and its connections are not secret. It fails if any
/// handshake does.
#[derive(Parser)]
struct Flags {
    /// The server, which must be on a loopback address
    #[arg(value_parser = loopback)]
    address: SocketAddr,
    /// The server name to ask for
    #[arg(long, default_value = "localhost", value_parser = server_name)]
    name: String,
    /// The only key exchange to offer
    #[arg(long, ignore_case = true, default_value = "x25519")]
    group: Group,
    /// Asks for tickets, and fails unless one comes with each response or before it
    #[arg(long, requires = "get")]
    tickets: bool,
    /// Threads that make handshakes
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Handshakes that each thread has under way at once
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// Starts this many a second in each thread instead, however many are under way
    #[arg(long, conflicts_with = "connections", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rate: Option<u32>,
    /// Keeps to --rate only on average: clients arrive at random times, which this seed decides
    #[arg(long, value_name = "SEED", requires = "rate")]
    poisson: Option<u64>,
    /// Opens this many connections once. Their requests then arrive at --rate, in all.
    #[arg(long, value_name = "N", requires_all = ["poisson", "get"], conflicts_with_all = ["delay", "tickets"], value_parser = clap::value_parser!(u16).range(1..))]
    keep_alive: Option<u16>,
    /// Holds each of the client's flights after its hello for this round trip
    #[arg(long, value_name = "MS", default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=1000))]
    delay: u64,
    /// How long to start new handshakes for
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    /// Asks for this by HTTP/1.1 after each handshake, instead of waiting for a clean close
    #[arg(long, value_name = "PATH", requires = "expect")]
    get: Option<String>,
    /// The body of each response
    #[arg(long, value_name = "FILE", requires = "get")]
    expect: Option<PathBuf>,
    /// The server's process, to report its CPU time too
    #[arg(long, value_name = "PID")]
    server_pid: Option<u32>,
    /// Prints one line of JSON
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let body = flags.expect.map(std::fs::read).transpose();
    let request = flags.get.zip(body.context("cannot read --expect")?);
    let offer = hello::Offer {
        name: &flags.name,
        group: flags.group,
        http: request.is_some(),
        tickets: flags.tickets,
    };
    let hellos = offer.hellos();
    let gap = flags.rate.map(|rate| Duration::from_secs(1) / rate);
    let (before, start) = (CpuTimes::read(flags.server_pid)?, Instant::now());
    let load = load::Load {
        address: flags.address,
        hellos,
        started: 0.into(),
        request: request.map(|(path, body)| Request::get(&flags.name, &path, body)),
        needs_ticket: flags.tickets,
        pace: match (gap, flags.poisson, flags.keep_alive) {
            (None, ..) => Pace::Connections(flags.connections.into()),
            (Some(gap), None, _) => Pace::Every(gap),
            (Some(gap), Some(_), None) => Pace::Poisson(gap),
            (Some(gap), Some(_), Some(count)) => Pace::KeepAlive(count.into(), gap * count.into()),
        },
        round_trip: Duration::from_millis(flags.delay),
        seed: flags.poisson.unwrap_or(0),
        end: start + flags.seconds,
    };
    let mut tally = load.run(flags.threads.into())?;
    let time = start.elapsed();
    let report = Report::new(
        &mut tally,
        time,
        &CpuTimes::read(flags.server_pid)?.since(&before),
    );
    if flags.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        print!("{report}");
    }
    if let Some(error) = tally.first_error {
        bail!(
            "{} handshakes failed, the first with: {error:#}",
            tally.failures
        );
    }
    Ok(())
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    if !address.ip().is_loopback() {
        bail!("it is not a loopback address");
    }
    Ok(address)
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    if !(0.01..=600.0).contains(&seconds) {
        bail!("it must be from 0.01 to 600");
    }
    Ok(Duration::from_secs_f64(seconds))
}

fn server_name(text: &str) -> Result<String> {
    if !(1..=253).contains(&text.len()) {
        bail!("a name has 1 to 253 bytes");
    }
    Ok(text.into())
}

#[cfg(test)]
mod tests;

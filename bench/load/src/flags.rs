//! The command line.

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum, value_parser};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

/// Makes TLS 1.3 connections (AES-128-GCM). It fails unless each handshake is of the kind asked for,
/// and each response is a 200 with the expected bytes.
///
/// To pause, it prints "paused" and waits for a line on standard input.
#[derive(Parser)]
pub struct Flags {
    pub mode: Mode,
    /// The server: an IPv4 address on loopback, or in 198.18.0.0/15, the range for benchmarks
    #[arg(value_parser = own_address)]
    pub address: SocketAddr,
    /// What to ask for
    pub url: http::Uri,
    /// The server's certificate, or its issuer's
    #[arg(long, value_name = "FILE")]
    pub ca: PathBuf,
    /// The body of each response
    #[arg(long, value_name = "FILE")]
    pub expect: PathBuf,
    /// The only protocol to offer
    #[arg(long, default_value = "http/1.1", value_parser = ["http/1.1", "h2", "h3"])]
    pub alpn: String,
    /// The only key exchange to offer
    #[arg(long, ignore_case = true, default_value = "x25519")]
    pub group: Group,
    /// Clients, each with tickets of its own
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub connections: u16,
    /// Requests in all
    #[arg(long, default_value_t = 1)]
    pub requests: u64,
    /// Requests that each connection has under way at once
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    pub streams: u16,
    /// The largest datagram to take. The default is what browsers take.
    #[arg(long, default_value_t = 1472)]
    pub datagram: u16,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Makes --requests over all the connections
    Requests,
    /// Pauses, and then makes full handshakes, all at once. Each must earn a ticket.
    Full,
    /// Earns tickets, pauses, and then resumes each session, all at once
    Resumed,
    /// Makes one request on each connection, pauses, and then uses each again
    Idle,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Group {
    X25519,
    X25519mlkem768,
}

fn own_address(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    match address.ip() {
        IpAddr::V4(ip) if matches!(ip.octets(), [127, ..] | [198, 18 | 19, ..]) => Ok(address),
        _ => bail!("it is neither on loopback nor in 198.18.0.0/15"),
    }
}

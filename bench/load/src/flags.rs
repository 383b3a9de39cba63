//! The command line.

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum, value_parser};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

/// Makes TLS connections. It fails unless each handshake is of the kind asked for,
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
    /// The only suite to offer
    #[arg(long, default_value = "aes")]
    pub cipher: Cipher,
    /// Each full handshake must earn a ticket
    #[arg(long)]
    pub tickets: bool,
    /// A client certificate, and its key
    #[arg(long, value_name = "FILE")]
    pub cert: Option<PathBuf>,
    /// An ECHConfigList as PEM, which the server must accept
    #[arg(long, value_name = "FILE")]
    pub ech: Option<PathBuf>,
    /// The body of each request
    #[arg(long, value_name = "FILE")]
    pub body: Option<PathBuf>,
    /// In place of each request, sends --expect as a message that must come back
    #[arg(long, conflicts_with = "body")]
    pub echo: Option<Echo>,
    /// For `timed`: what --streams other requests on the connection ask for, a second earlier
    #[arg(long, value_name = "URL")]
    pub beside: Option<http::Uri>,
    /// For `crowd`
    #[arg(long, default_value = "download")]
    pub behaviour: Behaviour,
    /// A stream's window. The default is Chromium's.
    #[arg(long, value_name = "MIB", default_value_t = 6, value_parser = value_parser!(u32).range(1..=512))]
    window: u32,
    /// The round trip that QUIC assumes until it has measured one
    #[arg(long, value_name = "MS", default_value_t = 333)]
    pub initial_rtt: u64,
    /// QUIC sends with BBR, in place of CUBIC
    #[arg(long)]
    pub bbr: bool,
}

impl Flags {
    /// Of a stream, and of the connection.
    pub fn windows(&self) -> (u32, u32) {
        (self.window << 20, 5 * (self.window << 19))
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Cipher {
    /// AES-128-GCM
    Aes,
    /// ChaCha20-Poly1305
    Chacha,
    /// AES-128-GCM and ECDSA, in TLS 1.2
    Tls12,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Echo {
    Tcp,
    Websocket,
    Grpc,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Makes --requests over all the connections
    Requests,
    /// Pauses, and then makes full handshakes, all at once
    Full,
    /// Earns tickets, pauses, and then resumes each session, all at once
    Resumed,
    /// Makes one request on each connection, pauses, and then uses each again
    Idle,
    /// Makes one request, and prints how long it took
    Timed,
    /// Opens all the connections and streams, which do as --behaviour says, and pauses
    Crowd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Behaviour {
    /// Reads nothing, and with --echo writes all that it can
    Download,
    /// Sends all but the last byte of --body
    Upload,
    /// Sends 48 KiB of a head, and never its end
    Head,
    /// Asks again and again, and connects again if it must
    Repeat,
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

//! The command line.

use crate::commands::{EchKeyFlags, ProvidersFlags, ReaderFlags, StatusFlags, Timed};
use clap::{Args, Parser, Subcommand};
use manyshake_config::ServeFlags;
use std::time::Duration;

#[derive(Parser)]
#[command(version, about)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the proxy in the foreground
    Serve(ServeFlags),
    /// Load every file and key, bind nothing, and print what would be served
    Check(ServeFlags),
    /// List what can sign on this machine
    Providers(ProvidersFlags),
    /// Time the providers side by side
    Speed(SpeedFlags),
    /// Print a running server's counters
    Status(StatusFlags),
    /// Make a key for Encrypted Client Hello, and print its DNS record
    EchKey(EchKeyFlags),
    /// Open root's files for a server on standard input; `serve` or systemd starts it
    Reader(ReaderFlags),
    /// Print the manual page
    Man,
    /// Print a shell's completion script
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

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

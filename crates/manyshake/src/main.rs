//! manyshake, a TLS accelerator and edge proxy.

#![forbid(unsafe_code)]

mod admin;
mod backend;
mod cli;
mod commands;
mod config;
mod connection;
mod handshake;
mod keys;
mod log;
mod metrics;
mod page;
mod proxy_protocol;
mod relay;
mod server;
mod worker;

use clap::Parser;
use cli::{Cli, Command};
use std::io::ErrorKind;
use std::process::ExitCode;

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(flags) => commands::serve(flags),
        Command::Check(flags) => commands::check(flags),
        Command::Providers { json } => commands::providers(json),
        Command::Speed(flags) => commands::speed(&flags),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    // Whoever reads our output, `head` for one, may stop early.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

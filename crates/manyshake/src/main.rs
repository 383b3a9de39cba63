//! manyshake, a TLS accelerator and edge proxy.

#![forbid(unsafe_code)]

mod access;
mod acme;
mod admin;
mod cli;
mod commands;
mod connection;
mod handshake;
mod listeners;
mod load;
mod log;
mod metrics;
mod proxy_protocol;
mod quic;
mod redact;
mod relay;
mod roots;
mod secure;
mod side;
mod snapshot;
mod supervisor;
mod tls_side;
mod upstream;
mod web;
mod worker;

use manyshake_config as config; // ALIAS
use manyshake_credentials as keys; // ALIAS
#[rustfmt::skip] // ALIAS
mod server { pub use crate::load::{LoadReason as Occasion, *}; pub use crate::snapshot::{Snapshot as Server, *}; pub use manyshake_credentials::{FileCache as Kept, SiteIdentities as Summary}; } // ALIAS
#[rustfmt::skip] // ALIAS
mod watched { pub use manyshake_credentials::WatchedFiles as Watched; } // ALIAS

use clap::Parser;
use cli::{Cli, Command};
use manyshake_batch::{gpu, pkcs11};
use manyshake_os::recycle::Recycling;
use mimalloc::MiMalloc;
use std::io::ErrorKind;
use std::process::ExitCode;

/// A handshake makes some 160 small allocations, and glibc's allocator is slow with those.
#[global_allocator]
static ALLOCATOR: Recycling<MiMalloc> = Recycling::new(MiMalloc);

fn main() -> ExitCode {
    let code = run();
    // Their exit handlers may wait for a hung device, or free what our threads still use.
    if pkcs11::has_loaded_a_module() || gpu::has_asked_for_the_driver() {
        manyshake_os::process::exit_at_once((code != ExitCode::SUCCESS).into());
    }
    code
}

fn run() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| redact::usage(error).exit());
    let is_service = matches!(cli.command, Command::Serve(_));
    let result = match cli.command {
        Command::Serve(flags) => commands::serve(flags),
        Command::Check(flags) => commands::check(flags),
        Command::Providers(flags) => commands::providers(&flags),
        Command::EchKey(flags) => commands::ech_key(&flags),
        Command::Status(flags) => commands::status(&flags),
        Command::Speed(flags) => commands::speed(&flags),
        Command::Reader(flags) => commands::reader(flags),
        Command::Man => commands::man(),
        Command::Completions { shell } => commands::completions(shell),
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
    eprintln!("error: {}", redact::message(format!("{error:#}")));
    if is_service && pkcs11::has_unrecorded_refusal() {
        eprintln!("waiting to be stopped, since each restart would cost the token a try");
        loop {
            std::thread::park();
        }
    }
    ExitCode::FAILURE
}

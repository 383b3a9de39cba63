//! manyshake's commands: loading, listeners, workers and their supervisor.

#![forbid(unsafe_code)]

mod acme;
mod allocator;
mod cli;
mod commands;
mod connection;
mod control;
mod event_loop;
mod inventory;
mod listeners;
mod load;
mod log;
mod redact;
mod snapshot;
mod supervisor;
mod trim;
mod worker;

use clap::{CommandFactory, Parser};
use cli::{Cli, Command};
use manyshake_batch::{gpu, pkcs11};
use std::io::ErrorKind;
use std::process::ExitCode;

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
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
        Command::Explain(flags) => commands::explain(flags),
        Command::Import(source) => commands::import(&source),
        Command::Providers(flags) => commands::providers(&flags),
        Command::EchKey(flags) => commands::ech_key(&flags),
        Command::Reload(flags) => commands::reload(flags),
        Command::Status(flags) => commands::status(&flags),
        Command::Speed(flags) => commands::speed(&flags),
        Command::Reader(flags) => commands::reader(flags),
        Command::Man => commands::man(Cli::command()),
        Command::Completions { shell } => commands::completions(Cli::command(), shell),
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

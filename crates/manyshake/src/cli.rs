//! The command line.

use crate::commands::{
    EchKeyFlags, ExplainFlags, ImportSource, ProvidersFlags, ReaderFlags, ReloadFlags, SpeedFlags,
    StatusFlags,
};
use clap::{Parser, Subcommand};
use manyshake_config::ServeFlags;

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
    /// Show the site, route, rules, rewrite and backend that a request would get, and send nothing
    Explain(ExplainFlags),
    /// Translate another server's configuration, and print the result
    #[command(subcommand)]
    Import(ImportSource),
    /// Have the running server load its configuration again, and print the result
    Reload(ReloadFlags),
    /// List what can sign on this machine
    Providers(ProvidersFlags),
    /// Time the providers side by side
    Speed(SpeedFlags),
    /// Print a running server's problems and counters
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

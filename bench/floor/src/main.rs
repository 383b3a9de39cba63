//! The least that a server on epoll can cost: its system calls, with no TLS and no parsing.

#![forbid(unsafe_code)]

mod file;
mod relay;
mod sockets;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Passes bytes between each client and a pooled connection to the backend
    Relay(relay::Flags),
    /// Answers with a file
    File(file::Flags),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Relay(flags) => relay::run(flags),
        Command::File(flags) => file::run(flags),
    }
}

//! A load generator on rustls, for what h2load cannot do or cannot prove.

#![forbid(unsafe_code)]

mod site;
mod visitor;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use rustls::HandshakeKind::{self, Full, Resumed};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use site::Site;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::task::JoinSet;
use visitor::{Group, Visitor};

/// Makes TLS 1.3 connections (AES-128-GCM) with one request on each. It fails unless each handshake
/// is of the kind asked for, and each response is a 200 with the expected bytes.
///
/// To pause, it prints "paused" and waits for a line on standard input.
#[derive(Parser)]
struct Flags {
    mode: Mode,
    /// The server, which must be on a loopback address
    #[arg(value_parser = loopback)]
    address: SocketAddr,
    /// What to ask for
    url: http::Uri,
    /// The server's certificate, or its issuer's
    #[arg(long, value_name = "FILE")]
    ca: PathBuf,
    /// The body of each response
    #[arg(long, value_name = "FILE")]
    expect: PathBuf,
    /// Clients, each with tickets of its own
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// The only key exchange to offer
    #[arg(long, ignore_case = true, default_value = "x25519")]
    group: Group,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// Pauses, and then makes full handshakes, all at once. Each must earn a ticket.
    Full,
    /// Earns tickets, pauses, and then resumes each session, all at once
    Resumed,
    /// Opens HTTP/2 connections one at a time, pauses, and then uses each again
    Idle,
    /// The same by HTTP/1.1
    IdleH1,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    let site = Arc::new(Site {
        address: flags.address,
        url: flags.url,
        ca: CertificateDer::from_pem_file(&flags.ca).context("cannot read --ca")?,
        body: std::fs::read(&flags.expect).context("cannot read --expect")?,
    });
    let visitors = Visitor::many(site, flags.group, flags.connections)?;
    match flags.mode {
        Mode::Full => {
            pause().await?;
            visit_at_once(&visitors, Full).await?;
        }
        Mode::Resumed => {
            visit_at_once(&visitors, Full).await?;
            pause().await?;
            visit_at_once(&visitors, Resumed).await?;
        }
        Mode::Idle => stay_idle(&visitors, Visitor::connect_h2, Site::get_h2).await?,
        Mode::IdleH1 => stay_idle(&visitors, Visitor::connect_h1, Site::get_h1).await?,
    }
    println!("{} succeeded", visitors.len());
    Ok(())
}

async fn visit_at_once(visitors: &[Visitor], kind: HandshakeKind) -> Result<()> {
    let visits: JoinSet<_> = visitors.iter().map(|v| v.clone().visit(kind)).collect();
    visits.join_all().await.into_iter().collect()
}

/// One at a time, so that the server's memory shows no peak of handshakes.
async fn stay_idle<C>(
    visitors: &[Visitor],
    connect: impl AsyncFn(&Visitor) -> Result<C>,
    get: impl AsyncFn(&Site, &mut C) -> Result<()>,
) -> Result<()> {
    let mut open = Vec::new();
    for visitor in visitors {
        let mut connection = connect(visitor).await?;
        get(&visitor.site, &mut connection).await?;
        open.push((&visitor.site, connection));
    }
    pause().await?;
    for (site, connection) in &mut open {
        let again = get(site, connection).await;
        again.context("a connection did not outlast the pause")?;
    }
    Ok(())
}

async fn pause() -> Result<()> {
    println!("paused");
    tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    Ok(())
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(address.ip().is_loopback(), "it is not a loopback address");
    Ok(address)
}

#[cfg(test)]
mod tests;

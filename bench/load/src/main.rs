//! A load generator on rustls and quinn, for what h2load cannot do or cannot prove.

#![forbid(unsafe_code)]

mod client;
mod flags;
mod h1;
mod h2;
mod h3;

use anyhow::{Context, Result};
use clap::Parser;
use client::{Client, Connection, Site};
use flags::{Flags, Mode};
use rustls::HandshakeKind::{self, Full, Resumed};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::task::JoinSet;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let site = Site::new(Flags::parse())?;
    let clients = site.clients()?;
    let succeeded = match site.flags.mode {
        Mode::Requests => make_requests(&clients).await?,
        Mode::Full => {
            pause().await?;
            visit_at_once(&clients, Full).await?
        }
        Mode::Resumed => {
            visit_at_once(&clients, Full).await?;
            pause().await?;
            visit_at_once(&clients, Resumed).await?
        }
        Mode::Idle => stay_idle(&clients).await?,
    };
    println!("{succeeded} succeeded");
    Ok(())
}

async fn make_requests(clients: &[Client]) -> Result<u64> {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    async fn repeat(site: &Site, connection: &mut Connection) -> Result<u64> {
        let mut count = 0;
        while STARTED.fetch_add(1, Relaxed) < site.flags.requests {
            connection.request(site).await?;
            count += 1;
        }
        Ok(count)
    }
    let run = |client: Client| async move {
        let mut connection = client.connect(Full).await?;
        let others = (1..client.site.flags.streams).map(|_| connection.share());
        let others = others.collect::<Result<Vec<_>>>()?.into_iter();
        let others = others.map(|mut other| async move { repeat(client.site, &mut other).await });
        let (own, others) = tokio::try_join!(repeat(client.site, &mut connection), sum(others))?;
        connection.close().await?;
        Ok(own + others)
    };
    sum(clients.iter().cloned().map(run)).await
}

/// Each makes a handshake of this kind and one request, and closes.
async fn visit_at_once(clients: &[Client], kind: HandshakeKind) -> Result<u64> {
    let visit = |client: Client| async move {
        let mut connection = client.connect(kind).await?;
        connection.request(client.site).await?;
        // Some servers renew no ticket, and let the first be used again.
        if kind == Full {
            connection.expect_ticket().await?;
        }
        connection.close().await.map(|()| 1)
    };
    sum(clients.iter().cloned().map(visit)).await
}

/// One at a time, so that the server's memory shows no peak of handshakes.
async fn stay_idle(clients: &[Client]) -> Result<u64> {
    let mut open = Vec::new();
    for client in clients {
        let mut connection = client.connect(Full).await?;
        connection.request(client.site).await?;
        open.push((client.site, connection));
    }
    pause().await?;
    for (site, connection) in &mut open {
        let again = connection.request(site).await;
        again.context("a connection did not outlast the pause")?;
    }
    Ok(open.len() as u64)
}

/// Runs them all at once.
async fn sum(
    tasks: impl Iterator<Item: Future<Output = Result<u64>> + Send + 'static>,
) -> Result<u64> {
    let counts = tasks.collect::<JoinSet<_>>().join_all().await;
    counts.into_iter().sum()
}

async fn pause() -> Result<()> {
    println!("paused");
    tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    Ok(())
}

#[cfg(test)]
mod tests;

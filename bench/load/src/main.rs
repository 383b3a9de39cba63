//! A load generator on rustls and quinn, for what h2load cannot do or cannot prove.

#![forbid(unsafe_code)]

mod client;
mod crowd;
mod flags;
mod h1;
mod h3;
mod site;
mod stream;
mod timed;

use anyhow::{Context, Result};
use clap::Parser;
use client::{Client, Connection};
use flags::{Echo, Flags, Mode};
use rustls::HandshakeKind::{self, Full, Resumed};
use site::Site;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use stream::Stream;
use tokio::task::JoinSet;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let site = Site::new(Flags::parse())?;
    let clients = Client::all(site)?;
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
        Mode::Crowd => crowd::run(&clients).await?,
        Mode::Timed => match &site.flags.beside {
            Some(url) => timed::beside_others(&clients[0], url).await.map(|()| 1)?,
            None => timed::alone(&clients[0]).await.map(|()| 1)?,
        },
    };
    println!("{succeeded} succeeded");
    Ok(())
}

async fn make_requests(clients: &[Client]) -> Result<u64> {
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

/// Makes requests or sends messages, for as long as any are left.
async fn repeat(site: &Site, connection: &mut Connection) -> Result<u64> {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    let is_due = || STARTED.fetch_add(1, Relaxed) < site.flags.requests;
    let mut count = 0;
    let Some(echo) = site.flags.echo else {
        while is_due() {
            connection.request(site).await?;
            count += 1;
        }
        return Ok(count);
    };
    let mut stream = match (echo, connection) {
        (Echo::Tcp, Connection::H1(stream)) => Stream::Raw(stream),
        (_, connection) => connection.open(site, &site.flags.url).await?,
    };
    if echo == Echo::Websocket {
        let status = if site.flags.alpn == "h2" { 200 } else { 101 };
        stream.expect_head(status).await?;
    }
    while is_due() {
        stream.send(site.expected.clone()).await?;
        // A proxy may hold the head back until the first message.
        if echo == Echo::Grpc && count == 0 {
            stream.expect_head(200).await?;
        }
        stream.expect(&site.expected).await?;
        count += 1;
    }
    Ok(count)
}

/// Each makes a handshake of this kind and one request, and closes.
async fn visit_at_once(clients: &[Client], kind: HandshakeKind) -> Result<u64> {
    let visit = |client: Client| async move {
        let mut connection = client.connect(kind).await?;
        connection.request(client.site).await?;
        // Some servers renew no ticket, and let the first be used again.
        if kind == Full && client.site.flags.tickets {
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

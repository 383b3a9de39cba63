//! Single requests, against the clock.

use crate::client::{Client, Connection};
use crate::site::Site;
use anyhow::{Context, Result};
use rustls::HandshakeKind::Full;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

/// In which the other streams fill whatever they can.
const HEAD_START: Duration = Duration::from_secs(1);

/// What the streams in the background have received.
static RECEIVED: AtomicUsize = AtomicUsize::new(0);

pub async fn alone(client: &Client) -> Result<()> {
    let (site, start) = (client.site, Instant::now());
    let mut connection = client.connect(Full).await?;
    let mut stream = connection.open(site, &site.flags.url).await?;
    stream.end(site.body.clone()).await?;
    stream.expect_head(200).await?;
    // The rate of the second half leaves the slow start out.
    let (mut rest, half) = (&site.expected[..], site.expected.len() / 2);
    let mut middle = (Instant::now(), rest.len());
    while !rest.is_empty() {
        let check = |data: &[u8]| {
            rest.strip_prefix(data)
                .context("a response has the wrong bytes")
        };
        rest = stream
            .receive(check)
            .await?
            .context("a response is short")?;
        if rest.len() > half {
            middle = (Instant::now(), rest.len());
        }
    }
    println!("seconds {}", start.elapsed().as_secs_f64());
    println!(
        "Mbit/s {}",
        middle.1 as f64 * 8e-6 / middle.0.elapsed().as_secs_f64()
    );
    Ok(())
}

pub async fn beside_others(client: &Client, url: &'static http::Uri) -> Result<()> {
    let (site, mut connection) = (client.site, client.connect(Full).await?);
    let mut others = JoinSet::new();
    for _ in 0..site.flags.streams {
        others.spawn(background(site, connection.share()?, url));
    }
    tokio::time::sleep(HEAD_START).await;
    let (before, start) = (RECEIVED.load(Relaxed), Instant::now());
    connection.request(site).await?;
    println!("seconds {}", start.elapsed().as_secs_f64());
    println!("KiB {}", (RECEIVED.load(Relaxed) - before) >> 10);
    others.try_join_next().transpose()?.transpose().map(drop)
}

async fn background(site: &Site, mut connection: Connection, url: &http::Uri) -> Result<()> {
    let mut stream = connection.open(site, url).await?;
    stream.end(site.body.clone()).await?;
    stream.expect_head(200).await?;
    while let Some(len) = stream.receive(|data| Ok(data.len())).await? {
        RECEIVED.fetch_add(len, Relaxed);
    }
    Ok(())
}

//! Clients that take all that they can. Being refused or cut off is no failure of theirs.

use crate::client::{Client, Connection};
use crate::flags::{Behaviour, Echo};
use crate::site::Site;
use crate::stream::Stream;
use anyhow::{Context, Result};
use bytes::Bytes;
use rustls::HandshakeKind::Full;
use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Too short for a connection to count as idle.
const GAP: Duration = Duration::from_millis(800);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const AT_ONCE: u32 = 32;
const HEAD_LEN: usize = 48 << 10;

static HANDSHAKES: Semaphore = Semaphore::const_new(AT_ONCE as usize);
static STARTED: AtomicU64 = AtomicU64::new(0);

/// Pauses once each client has tried to connect. Returns how many streams were started.
pub async fn run(clients: &[Client]) -> Result<u64> {
    for client in clients {
        let (client, permit) = (client.clone(), HANDSHAKES.acquire().await?);
        tokio::spawn(async move {
            let mut connection = connect(&client).await;
            drop(permit);
            loop {
                if let Ok(connection) = connection {
                    occupy(client.site, connection).await;
                }
                if client.site.flags.behaviour != Behaviour::Repeat {
                    return;
                }
                sleep(GAP).await;
                connection = connect(&client).await;
            }
        });
    }
    drop(HANDSHAKES.acquire_many(AT_ONCE).await?);
    crate::pause().await?;
    Ok(STARTED.load(Relaxed))
}

async fn connect(client: &Client) -> Result<Connection> {
    let flags = &client.site.flags;
    timeout(CONNECT_TIMEOUT, async {
        match (flags.behaviour, &*flags.alpn) {
            // The h2 crate would end each head.
            (Behaviour::Head, "h2") => Ok(Connection::H1(client.handshake(Full).await?.into())),
            _ => client.connect(Full).await,
        }
    })
    .await?
}

async fn occupy(site: &'static Site, connection: Connection) {
    let others = (1..site.flags.streams).filter_map(|_| connection.share().ok());
    let mut streams: JoinSet<_> = others.map(|other| behave(site, other)).collect();
    streams.spawn(behave(site, connection));
    streams.join_all().await;
}

async fn behave(site: &Site, mut connection: Connection) -> Result<()> {
    STARTED.fetch_add(1, Relaxed);
    let mut stream = match (site.flags.behaviour, site.flags.echo, &mut connection) {
        (Behaviour::Repeat, _, connection) => loop {
            let mut stream = connection.open(site, &site.flags.url).await?;
            stream.end(None).await?;
            if stream.status().await? == 200 {
                stream.expect(&site.expected).await?;
            } else if matches!(stream, Stream::Raw(_)) {
                return Ok(());
            }
            sleep(GAP).await;
        },
        (Behaviour::Head, _, Connection::H3(h3)) => {
            let (mut request, _response) = h3.quic.open_bi().await?;
            request.write_all(&unfinished_head("h3")).await?;
            return pending().await;
        }
        (Behaviour::Head, _, Connection::H1(stream))
        | (_, Some(Echo::Tcp), Connection::H1(stream)) => Stream::Raw(stream),
        (.., connection) => connection.open(site, &site.flags.url).await?,
    };
    match site.flags.behaviour {
        Behaviour::Head => stream.send(unfinished_head(&site.flags.alpn)).await?,
        Behaviour::Upload => {
            let body = site.body.as_ref().context("there is no --body")?;
            stream.send(body.slice(..body.len() - 1)).await?;
        }
        _ if site.flags.echo.is_some() => {
            if site.flags.echo == Some(Echo::Websocket) {
                stream.expect_head(101).await?;
            }
            loop {
                stream.send(site.expected.clone()).await?;
            }
        }
        _ => stream.end(None).await?,
    }
    pending().await
}

/// One field whose value lacks its end.
fn unfinished_head(alpn: &str) -> Bytes {
    // RFC 7541, section 6.2.2, and RFC 9204, section 4.5.6: the name `x`, and a length of 49,279.
    const LENGTH: [u8; 4] = [0x7f, 0x80, 0x80, 0x03];
    let block = |start: &[u8]| {
        let mut block = [start, &LENGTH].concat();
        block.resize(HEAD_LEN, b'x');
        block
    };
    match alpn {
        "h2" => {
            let mut bytes = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
            for (piece, kind) in block(b"\0\x01x").chunks(1 << 14).zip([1, 9, 9]) {
                bytes.extend([0, 0x40, 0, kind, 0, 0, 0, 0, 1].iter().chain(piece));
            }
            bytes
        }
        "h3" => [&[1, 0x80, 0, 0xc1, 0][..], &block(b"\0\0\x21x")].concat(),
        _ => [&b"GET / HTTP/1.1\r\nx: "[..], &[b'x'; HEAD_LEN]].concat(),
    }
    .into()
}

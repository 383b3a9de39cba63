//! One connection: a full handshake, then a request or `close_notify` each way.

use crate::hello::{MESSAGE_HEADER_LEN, server_share, vector};
use crate::keys::{APPLICATION_DATA, RECORD_HEADER_LEN, Secret, Traffic, record};
use crate::request::Request;
use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{self, SHA256};
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const FINISHED: u8 = 20;
const CLOSE_NOTIFY: [u8; 2] = [1, 0];
/// Room for a usual flight of the server's.
const READ_LEN: usize = 8 << 10;

/// A socket, read one record at a time.
struct Records {
    socket: TcpStream,
    buffer: Vec<u8>,
    consumed: usize,
}

/// Returns the time from connecting until the server's Finished. The handshake counts only once
/// the server has answered or closed cleanly, which shows that it accepted the client's Finished.
pub async fn handshake(
    address: SocketAddr,
    hello: &[u8],
    request: Option<&Request>,
) -> Result<Duration> {
    let start = Instant::now();
    let mut records = Records {
        socket: TcpStream::connect(address).await?,
        buffer: Vec::with_capacity(READ_LEN),
        consumed: 0,
    };
    // A reset leaves no port waiting, of which there would soon be none left.
    records.socket.set_zero_linger()?;
    records.socket.write_all(&record(HANDSHAKE, hello)).await?;

    let server_hello = &records.next().await?[RECORD_HEADER_LEN..];
    let share = server_share(server_hello).context("the ServerHello has no X25519 share")?;
    let mut transcript = digest::Context::new(&SHA256);
    transcript.update(hello);
    transcript.update(server_hello);
    let (secret, hash) = (Secret::handshake(share), transcript.clone().finish());
    let [client, server] =
        ["c hs traffic", "s hs traffic"].map(|l| secret.derive(l, hash.as_ref()));
    records
        .read_until_finished(&server, &mut transcript)
        .await?;
    let latency = start.elapsed();

    let (master, hash) = (secret.master(), transcript.finish());
    let traffic = |label| master.derive(label, hash.as_ref()).traffic();
    let finished = [
        vec![FINISHED],
        vector(3, &[client.finished(hash.as_ref()).as_ref()]),
    ];
    let mut flight = client.traffic()?.seal(HANDSHAKE, &finished.concat())?;
    let (mut own, theirs) = (traffic("c ap traffic")?, traffic("s ap traffic")?);
    if let Some(request) = request {
        flight.extend(own.seal(APPLICATION_DATA, &request.head)?);
        records.socket.write_all(&flight).await?;
        records.read_until_answered(theirs, request).await?;
        let goodbye = own.seal(ALERT, &CLOSE_NOTIFY)?;
        records.socket.write_all(&goodbye).await?;
    } else {
        flight.extend(own.seal(ALERT, &CLOSE_NOTIFY)?);
        records.socket.write_all(&flight).await?;
        records.read_until_closed(theirs).await?;
    }
    Ok(latency)
}

impl Records {
    /// Adds the server's messages to the transcript, and checks its Finished.
    async fn read_until_finished(
        &mut self,
        secret: &Secret,
        transcript: &mut digest::Context,
    ) -> Result<()> {
        let (mut traffic, mut pending) = (secret.traffic()?, Vec::new());
        loop {
            match traffic.open(self.next().await?)? {
                (HANDSHAKE, content) => pending.extend(content),
                (kind, content) => bail!("the server sent {content:?} in a record of type {kind}"),
            }
            while let Some(len) = message_len(&pending) {
                let (header, body) = pending[..len].split_at(MESSAGE_HEADER_LEN);
                let before = (header[0] == FINISHED).then(|| transcript.clone().finish());
                transcript.update(&pending[..len]);
                if let Some(hash) = before {
                    let is_right = secret.finished(hash.as_ref()).as_ref() == body;
                    ensure!(is_right, "the server's Finished is wrong");
                    return Ok(());
                }
                pending.drain(..len);
            }
        }
    }

    async fn read_until_answered(&mut self, mut traffic: Traffic, request: &Request) -> Result<()> {
        let mut received = Vec::new();
        while !request.is_answered(&received)? {
            match traffic.open(self.next().await?)? {
                (APPLICATION_DATA, content) => received.extend(content),
                (ALERT, alert) => bail!("the server sent the alert {alert:?}"),
                _ticket => {}
            }
        }
        Ok(())
    }

    async fn read_until_closed(&mut self, mut traffic: Traffic) -> Result<()> {
        loop {
            if let (ALERT, alert) = traffic.open(self.next().await?)? {
                ensure!(alert == CLOSE_NOTIFY, "the server sent the alert {alert:?}");
                return Ok(());
            }
        }
    }

    /// The next record that matters, with its header.
    async fn next(&mut self) -> Result<&mut [u8]> {
        loop {
            let start = self.consumed;
            let Some(len) = record_len(&self.buffer[start..]) else {
                let count = self.socket.read_buf(&mut self.buffer).await?;
                ensure!(count > 0, "the server closed the connection");
                continue;
            };
            self.consumed += len;
            match self.buffer[start] {
                CHANGE_CIPHER_SPEC => {}
                ALERT => bail!("the server refused the hello"),
                _ => return Ok(&mut self.buffer[start..][..len]),
            }
        }
    }
}

/// The length of the first record, if it is all there.
fn record_len(bytes: &[u8]) -> Option<usize> {
    let &[.., high, low] = bytes.first_chunk::<RECORD_HEADER_LEN>()?;
    let len = RECORD_HEADER_LEN + usize::from(u16::from_be_bytes([high, low]));
    (len <= bytes.len()).then_some(len)
}

/// The length of the first handshake message, if it is all there.
fn message_len(bytes: &[u8]) -> Option<usize> {
    let &[_, high, middle, low] = bytes.first_chunk()?;
    let len = MESSAGE_HEADER_LEN + u32::from_be_bytes([0, high, middle, low]) as usize;
    (len <= bytes.len()).then_some(len)
}

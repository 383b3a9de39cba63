//! One connection: a full handshake, then requests or `close_notify` each way.

use crate::hello::{Hello, MESSAGE_HEADER_LEN, vector};
use crate::keys::{APPLICATION_DATA, RECORD_HEADER_LEN, Secret, Traffic, record};
use crate::request::Request;
use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const NEW_SESSION_TICKET: u8 = 4;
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

pub struct Connection {
    records: Records,
    own: Traffic,
    theirs: Traffic,
    /// The client's Finished, until it leaves with whatever is sent next.
    unsent: Vec<u8>,
    pub has_ticket: bool,
}

impl Connection {
    /// Returns once the server's Finished has been checked. Only a response or a clean close shows
    /// that the server has accepted the client's.
    pub async fn open(address: SocketAddr, hello: &Hello) -> Result<Self> {
        let mut records = Records {
            socket: TcpStream::connect(address).await?,
            buffer: Vec::with_capacity(READ_LEN),
            consumed: 0,
        };
        // A reset leaves no port waiting, of which there would soon be none left.
        records.socket.set_zero_linger()?;
        records
            .socket
            .write_all(&record(HANDSHAKE, &hello.message))
            .await?;

        let server_hello = &records.next().await?[RECORD_HEADER_LEN..];
        let shared = hello
            .secret(server_hello)
            .context("the ServerHello has no share of the group")?;
        let mut transcript = hello.transcript.clone();
        transcript.update(server_hello);
        let (secret, hash) = (Secret::handshake(&shared), transcript.clone().finish());
        let [client, server] =
            ["c hs traffic", "s hs traffic"].map(|l| secret.derive(l, hash.as_ref()));
        records
            .read_until_finished(&server, &mut transcript)
            .await?;

        let (master, hash) = (secret.master(), transcript.finish());
        let traffic = |label| master.derive(label, hash.as_ref()).traffic();
        let finished = [
            vec![FINISHED],
            vector(3, &[client.finished(hash.as_ref()).as_ref()]),
        ];
        let mut unsent = record(CHANGE_CIPHER_SPEC, &[1]);
        unsent.extend(client.traffic()?.seal(HANDSHAKE, &finished.concat())?);
        Ok(Self {
            records,
            own: traffic("c ap traffic")?,
            theirs: traffic("s ap traffic")?,
            unsent,
            has_ticket: false,
        })
    }

    pub async fn get(&mut self, request: &Request) -> Result<()> {
        self.send(APPLICATION_DATA, &request.head).await?;
        let mut received = Vec::new();
        while !request.is_answered(&received)? {
            match self.theirs.open(self.records.next().await?)? {
                (APPLICATION_DATA, content) => received.extend(content),
                (HANDSHAKE, [NEW_SESSION_TICKET, ..]) => self.has_ticket = true,
                (ALERT, alert) => bail!("the server sent the alert {alert:?}"),
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn close(&mut self) -> Result<()> {
        self.send(ALERT, &CLOSE_NOTIFY).await
    }

    pub async fn read_until_closed(&mut self) -> Result<()> {
        loop {
            if let (ALERT, alert) = self.theirs.open(self.records.next().await?)? {
                ensure!(alert == CLOSE_NOTIFY, "the server sent the alert {alert:?}");
                return Ok(());
            }
        }
    }

    async fn send(&mut self, kind: u8, content: &[u8]) -> Result<()> {
        let mut flight = std::mem::take(&mut self.unsent);
        flight.extend(self.own.seal(kind, content)?);
        Ok(self.records.socket.write_all(&flight).await?)
    }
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

    /// The next record that matters, with its header.
    async fn next(&mut self) -> Result<&mut [u8]> {
        loop {
            if self.consumed == self.buffer.len() {
                self.buffer.clear();
                self.consumed = 0;
            }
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

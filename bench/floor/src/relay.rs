//! The system calls of a proxy.

use crate::sockets::{BUFFER_LEN, LISTENER, listen, watch, write};
use anyhow::{Context, Result, ensure};
use clap::Args;
use mio::net::TcpStream;
use mio::{Events, Poll, Token};
use slab::Slab;
use std::io::{ErrorKind::WouldBlock, Read};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

#[derive(Args)]
pub struct Flags {
    listen: SocketAddr,
    backend: SocketAddr,
    /// Stands for HTTP/2: each of a client's pipelined requests takes a connection of its own, and
    /// the responses of one round leave in one write. All requests must be alike, and each response
    /// must come in one piece.
    #[arg(long)]
    streams: bool,
    /// Naps for so many microseconds when it finds little or no work, as manyshake does under a burst
    #[arg(long)]
    nap: Option<u64>,
}

struct Relay {
    flags: Flags,
    poll: Poll,
    ends: Slab<End>,
    pool: Vec<usize>,
    /// The clients that have responses to be sent at the end of the round.
    answered: Vec<usize>,
    request_len: Option<usize>,
    round_began: Instant,
}

struct End {
    stream: TcpStream,
    is_client: bool,
    /// Who gets what is read here.
    peer: Option<usize>,
    /// The peer is not read while there is any.
    unsent: Vec<u8>,
}

pub fn run(flags: Flags) -> Result<()> {
    let (poll, listener) = listen(flags.listen)?;
    let mut relay = Relay {
        flags,
        poll,
        ends: Slab::new(),
        pool: Vec::new(),
        answered: Vec::new(),
        request_len: None,
        round_began: Instant::now(),
    };
    let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; BUFFER_LEN]);
    loop {
        relay.wait(&mut events)?;
        for event in &events {
            if event.token() == LISTENER {
                while let Ok((stream, _)) = listener.accept() {
                    relay.add(stream, true)?;
                }
                continue;
            }
            let Token(id) = event.token();
            if event.is_writable()
                && let Some(peer) = relay.resume(id)?
            {
                relay.read(peer, &mut buffer)?;
            }
            if event.is_readable() {
                relay.read(id, &mut buffer)?;
            }
        }
        while let Some(client) = relay.answered.pop() {
            relay.resume(client)?;
        }
    }
}

impl Relay {
    fn wait(&mut self, events: &mut Events) -> Result<()> {
        events.clear();
        if let Some(nap) = self.flags.nap.map(Duration::from_micros) {
            if self.round_began.elapsed() >= nap / 2 {
                self.poll.poll(events, Some(Duration::ZERO))?;
            }
            if events.is_empty() {
                std::thread::sleep(nap);
            }
        }
        if events.is_empty() {
            self.poll.poll(events, None)?;
        }
        self.round_began = Instant::now();
        Ok(())
    }

    fn add(&mut self, mut stream: TcpStream, is_client: bool) -> Result<usize> {
        watch(&self.poll, &mut stream, self.ends.vacant_key())?;
        Ok(self.ends.insert(End {
            stream,
            is_client,
            peer: None,
            unsent: Vec::new(),
        }))
    }

    fn lease(&mut self, client: usize) -> Result<usize> {
        let backend = match self.pool.pop() {
            Some(backend) => backend,
            None => self.add(TcpStream::connect(self.flags.backend)?, false)?,
        };
        self.ends[backend].peer = Some(client);
        Ok(backend)
    }

    /// A short read shows that there is no more, which spares a call.
    fn read(&mut self, id: usize, buffer: &mut [u8]) -> Result<()> {
        while let Some(end) = self.ends.get(id) {
            if !self.flags.streams
                && end
                    .peer
                    .is_some_and(|peer| !self.ends[peer].unsent.is_empty())
            {
                break;
            }
            match (&end.stream).read(buffer) {
                Err(error) if error.kind() == WouldBlock => break,
                Ok(0) | Err(_) => self.close(id)?,
                Ok(len) => {
                    self.pass_on(id, &buffer[..len])?;
                    if len < buffer.len() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, id: usize, data: &[u8]) -> Result<()> {
        match (self.ends[id].peer, self.flags.streams) {
            (Some(peer), false) => self.ends[peer].send(data)?,
            (None, false) => {
                self.ends[id].peer = Some(self.lease(id)?);
                self.pass_on(id, data)?;
            }
            (Some(client), true) => {
                if self.ends[client].unsent.is_empty() {
                    self.answered.push(client);
                }
                self.ends[client].unsent.extend_from_slice(data);
                self.ends[id].peer = None;
                self.pool.push(id);
            }
            (None, true) => {
                let first_len = || Some(data.windows(4).position(|end| end == b"\r\n\r\n")? + 4);
                self.request_len = self.request_len.or_else(first_len);
                let len = self.request_len.context("a request came in pieces")?;
                ensure!(
                    self.ends[id].is_client && data.len().is_multiple_of(len),
                    "a message came in pieces"
                );
                for request in data.chunks(len) {
                    let backend = self.lease(id)?;
                    self.ends[backend].send(request)?;
                }
            }
        }
        Ok(())
    }

    /// Sends what waits. Returns the peer, if that may be read again.
    fn resume(&mut self, id: usize) -> Result<Option<usize>> {
        let Some(end) = self.ends.get_mut(id).filter(|end| !end.unsent.is_empty()) else {
            return Ok(None);
        };
        let len = write(&end.stream, &end.unsent)?;
        end.unsent.drain(..len);
        Ok(end
            .peer
            .filter(|_| end.unsent.is_empty() && !self.flags.streams))
    }

    fn close(&mut self, id: usize) -> Result<()> {
        let end = self.ends.remove(id);
        ensure!(end.is_client, "the backend has closed a connection");
        if let Some(backend) = end.peer {
            self.ends[backend].peer = None;
            self.pool.push(backend);
        }
        Ok(())
    }
}

impl End {
    fn send(&mut self, data: &[u8]) -> Result<()> {
        let len = write(&self.stream, data)?;
        self.unsent.extend_from_slice(&data[len..]);
        Ok(())
    }
}

//! What the workers of a process share: keys, and the ways for a datagram that came to the wrong
//! worker or the wrong process.
//!
//! After an upgrade only the new process reads the sockets. It passes what it does not know to the
//! old one, which still sends through them. Two releases speak that protocol to each other, so it
//! never changes. Each datagram goes as the length of its sender's address (1 byte), that address
//! as text, its ECN bits (1), its length (2, big-endian) and its bytes. The old process
//! closes the stream once it has no use for more.

use crate::cids::{CidOwner, ConnectionHandle, random};
use crate::host_key::HostKey;
use crate::recv_queue::Datagram;
use crate::reset_routes::ResetRoutes;
use crate::tokens::{NewTokenKey, RetryTokenKey};
use aws_lc_rs::hmac;
use manyshake_quic_proto::{CID_LEN, stateless};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{self, Receiver, Sender};

/// The datagrams that may be on their way to one worker, or to the old process. More are dropped.
const IN_TRANSIT: usize = 1024;

/// The QUIC side of a process.
pub struct Endpoint {
    pub(crate) keys: EndpointKeys,
    pub(crate) resets: ResetRoutes,
    workers: Vec<Sender<(ConnectionHandle, Datagram)>>,
    predecessor: OnceLock<Sender<Datagram>>,
    /// Of all workers.
    pub(crate) connections: AtomicUsize,
    is_handed_over: AtomicBool,
}

/// One worker's share of the endpoint.
pub struct WorkerEndpoint {
    pub(crate) worker: u16,
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) handed_over: Receiver<(ConnectionHandle, Datagram)>,
}

pub(crate) struct EndpointKeys {
    pub(crate) host: HostKey,
    pub(crate) retries: RetryTokenKey,
    pub(crate) tokens: NewTokenKey,
}

impl Endpoint {
    /// With a share for each worker.
    pub fn new(workers: u16, host: HostKey) -> (Arc<Self>, Vec<WorkerEndpoint>) {
        let (senders, receivers): (_, Vec<_>) =
            (0..workers).map(|_| mpsc::channel(IN_TRANSIT)).unzip();
        let endpoint = Arc::new(Self {
            keys: EndpointKeys {
                host,
                retries: RetryTokenKey(hmac::Key::new(hmac::HMAC_SHA256, &*random::<32>())),
                tokens: NewTokenKey::random(),
            },
            resets: ResetRoutes::default(),
            workers: senders,
            predecessor: OnceLock::new(),
            connections: 0.into(),
            is_handed_over: false.into(),
        });
        let shard = |(worker, handed_over)| WorkerEndpoint {
            worker,
            endpoint: endpoint.clone(),
            handed_over,
        };
        let shards = (0..workers).zip(receivers).map(shard).collect();
        (endpoint, shards)
    }

    /// Sends the process that this one replaces what may be its datagrams, while it wants them.
    pub async fn feed_predecessor(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (sender, mut unmatched) = mpsc::channel(IN_TRANSIT);
        let _ = self.predecessor.set(sender);
        let (mut reader, mut writer) = tokio::io::split(stream);
        let feed = async {
            let mut batch = Vec::new();
            while unmatched.recv_many(&mut batch, 64).await > 0 {
                let mut bytes = Vec::new();
                batch
                    .drain(..)
                    .for_each(|datagram| encode(&datagram, &mut bytes));
                writer.write_all(&bytes).await?;
            }
            io::Result::Ok(())
        };
        tokio::select! {
            _ = feed => {}
            _ = reader.read_u8() => {}
        }
    }

    /// Takes datagrams from the process that has replaced this one, until that has ended, or neither
    /// this one nor an earlier one has a connection left.
    pub async fn heed_successor(self: Arc<Self>, stream: impl AsyncRead + Unpin) {
        const CHECKS: Duration = Duration::from_millis(100);
        let finished = async {
            while !self.is_handed_over.load(Relaxed) || self.connections.load(Relaxed) > 0 {
                tokio::time::sleep(CHECKS).await;
            }
            self.predecessor_finished().await;
        };
        tokio::select! {
            () = self.take_from(stream) => {}
            () = finished => {}
        }
    }

    /// Notes that a new process reads the sockets, so that no connection begins here any more.
    pub fn note_handed_over(&self) {
        self.is_handed_over.store(true, Relaxed);
    }

    /// Ends when no earlier process needs this one to pass datagrams on from a later one.
    pub async fn predecessor_finished(&self) {
        let is_between = self.is_handed_over.load(Relaxed);
        if let Some(predecessor) = self.predecessor.get().filter(|_| is_between) {
            predecessor.closed().await;
        }
    }

    async fn take_from(&self, stream: impl AsyncRead + Unpin) {
        let mut stream = BufReader::new(stream);
        while let Ok(datagram) = decode(&mut stream).await {
            let id = stateless::destination(&datagram.bytes)
                .unwrap_or_default()
                .to_vec();
            let handle = match self.keys.host.cids.open(&id) {
                CidOwner::ThisProcess(handle) => Some(handle),
                _ => self.resets.find(datagram.peer, &datagram.bytes),
            };
            match handle {
                Some(handle) => self.hand_over(handle, || datagram),
                None => self.forward_back(&id, || datagram),
            }
        }
    }

    pub(crate) fn hand_over(&self, handle: ConnectionHandle, datagram: impl FnOnce() -> Datagram) {
        let worker = self.workers.get(usize::from(handle.worker()));
        if let Some(room) = worker.and_then(|worker| worker.try_reserve().ok()) {
            room.send((handle, datagram()));
        }
    }

    /// Whether an earlier process still wants the datagrams that this one does not know.
    pub(crate) fn has_predecessor(&self) -> bool {
        self.predecessor.get().is_some_and(|it| !it.is_closed())
    }

    /// For a datagram whose `id` this process does not know.
    pub(crate) fn forward_back(&self, id: &[u8], datagram: impl FnOnce() -> Datagram) {
        let predecessor = self.predecessor.get().filter(|_| id.len() == CID_LEN);
        if let Some(room) = predecessor.and_then(|process| process.try_reserve().ok()) {
            room.send(datagram());
        }
    }
}

fn encode(datagram: &Datagram, output: &mut Vec<u8>) {
    let peer = datagram.peer.to_string();
    output.push(peer.len() as u8);
    output.extend_from_slice(peer.as_bytes());
    output.push(datagram.ecn);
    output.extend((datagram.bytes.len() as u16).to_be_bytes());
    output.extend_from_slice(&datagram.bytes);
}

async fn decode(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Datagram> {
    let mut peer = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut peer).await?;
    let ecn = stream.read_u8().await?;
    let mut bytes = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(Datagram {
        peer: String::from_utf8_lossy(&peer)
            .parse()
            .map_err(io::Error::other)?,
        ecn,
        bytes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn datagrams_pass_between_releases_in_this_form() {
        let bytes = b"\x0f[fe80::1%2]:443\x03\x00\x02hi";
        let datagram = decode(&mut &bytes[..]).await.unwrap();
        assert_eq!(datagram.peer, "[fe80::1%2]:443".parse().unwrap());
        assert_eq!((datagram.ecn, &datagram.bytes[..]), (0b11, &b"hi"[..]));
        let mut again = Vec::new();
        encode(&datagram, &mut again);
        assert_eq!(again, bytes);
    }

    #[test]
    fn a_worker_that_is_behind_is_handed_only_so_much() {
        let (endpoint, shards) = Endpoint::new(2, HostKey::ephemeral());
        for worker in [1, 2].repeat(2 * IN_TRANSIT) {
            endpoint.hand_over(ConnectionHandle::new(worker, 1), || {
                Datagram::new(&Default::default(), b"x")
            });
        }
        assert_eq!(
            [0, 1].map(|worker| shards[worker].handed_over.len()),
            [0, IN_TRANSIT]
        );
    }
}

//! What the workers of a process share: keys, and the ways for a datagram that came to the wrong
//! worker or the wrong process.
//!
//! After an upgrade only the new process reads the sockets. It passes what it does not know to the
//! old one, which still sends through them. Two releases speak that protocol to each other, so it
//! never changes. Each datagram goes as the length of its sender's address (1 byte), that address
//! as text, its ECN bits (1), its length (2, big-endian) and its bytes. The old process
//! closes the stream once it has no use for more.

use crate::ids::{Home, IdKey, random};
use crate::inbox::Datagram;
use crate::tokens::TokenKey;
use aws_lc_rs::hmac;
use manyshake_quic_proto::{ID_LEN, stranger};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{self, Receiver, Sender};

/// The datagrams that may be on their way to one worker, or to the old process. More are dropped.
const IN_TRANSIT: usize = 1024;

/// The QUIC side of a process.
pub struct Hub {
    pub(crate) keys: Keys,
    workers: Vec<Sender<(Home, Datagram)>>,
    predecessor: OnceLock<Sender<Datagram>>,
    /// Of all workers.
    pub(crate) connections: AtomicUsize,
    is_handed_over: AtomicBool,
}

/// One worker's place at the hub.
pub struct Place {
    pub(crate) worker: u16,
    pub(crate) hub: Arc<Hub>,
    pub(crate) handed_over: Receiver<(Home, Datagram)>,
}

pub(crate) struct Keys {
    pub(crate) ids: Arc<IdKey>,
    pub(crate) tokens: TokenKey,
}

impl Hub {
    /// With fresh keys, and a place for each worker.
    pub fn new(workers: u16) -> (Arc<Self>, Vec<Place>) {
        let (senders, receivers): (_, Vec<_>) =
            (0..workers).map(|_| mpsc::channel(IN_TRANSIT)).unzip();
        let hub = Arc::new(Self {
            keys: Keys {
                ids: Arc::new(IdKey::random()),
                tokens: TokenKey(hmac::Key::new(hmac::HMAC_SHA256, &*random::<32>())),
            },
            workers: senders,
            predecessor: OnceLock::new(),
            connections: 0.into(),
            is_handed_over: false.into(),
        });
        let place = |(worker, handed_over)| Place {
            worker,
            hub: hub.clone(),
            handed_over,
        };
        let places = (0..workers).zip(receivers).map(place).collect();
        (hub, places)
    }

    /// Sends the process that this one replaces what may be its datagrams, while it wants them.
    pub async fn feed_predecessor(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite) {
        let (sender, mut strays) = mpsc::channel(IN_TRANSIT);
        let _ = self.predecessor.set(sender);
        let (mut reader, mut writer) = tokio::io::split(stream);
        let feed = async {
            let mut batch = Vec::new();
            while strays.recv_many(&mut batch, 64).await > 0 {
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
            let id = stranger::destination(&datagram.bytes)
                .unwrap_or_default()
                .to_vec();
            match self.keys.ids.open(&id) {
                Some(home) => self.hand_over(home, || datagram),
                None => self.pass_back(&id, || datagram),
            }
        }
    }

    pub(crate) fn hand_over(&self, home: Home, datagram: impl FnOnce() -> Datagram) {
        let worker = self.workers.get(usize::from(home.worker()));
        if let Some(room) = worker.and_then(|worker| worker.try_reserve().ok()) {
            room.send((home, datagram()));
        }
    }

    /// For a datagram whose `id` this process does not know.
    pub(crate) fn pass_back(&self, id: &[u8], datagram: impl FnOnce() -> Datagram) {
        let predecessor = self.predecessor.get().filter(|_| id.len() == ID_LEN);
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
        let (hub, places) = Hub::new(2);
        for worker in [1, 2].repeat(2 * IN_TRANSIT) {
            hub.hand_over(Home::new(worker, 1), || {
                Datagram::new(&Default::default(), b"x")
            });
        }
        assert_eq!(
            [0, 1].map(|worker| places[worker].handed_over.len()),
            [0, IN_TRANSIT]
        );
    }
}

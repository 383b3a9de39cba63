//! A bad network between one QUIC client and the server.

use super::RUNTIME;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use tokio::net::UdpSocket;
use tokio::task::AbortHandle;

/// What happens to datagrams, in both directions. The marks of ECN are always lost.
#[derive(Clone, Copy, Default)]
pub struct Impairments {
    pub loss: f32,
    /// The share that is held back until up to eight others have passed.
    pub reordering: f32,
    pub duplication: f32,
    /// The share in which one bit is changed.
    pub damage: f32,
    /// Longer datagrams are lost.
    pub longest: Option<usize>,
}

pub struct Relay {
    /// Where the client is to send.
    pub address: SocketAddr,
    state: Arc<State>,
    task: AbortHandle,
}

pub struct State {
    pub impairments: Mutex<Impairments>,
    /// The datagrams that the impairments have touched.
    pub harmed: AtomicUsize,
    /// Those of the client, harmed or not.
    pub from_client: AtomicUsize,
    /// The client's datagrams after so many are lost.
    pub allowance: AtomicUsize,
    /// While this is set, the client's datagrams are put here and go no further.
    pub tap: Mutex<Option<Sender<Vec<u8>>>>,
}

impl std::ops::Deref for Relay {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl Relay {
    pub fn new(server: SocketAddr, impairments: Impairments) -> Self {
        let socket = super::loopback_socket(server);
        socket.set_nonblocking(true).unwrap();
        let state = Arc::new(State {
            impairments: impairments.into(),
            harmed: 0.into(),
            from_client: 0.into(),
            allowance: usize::MAX.into(),
            tap: Mutex::default(),
        });
        Self {
            address: socket.local_addr().unwrap(),
            task: RUNTIME
                .spawn(run(socket, server, state.clone()))
                .abort_handle(),
            state,
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn run(socket: std::net::UdpSocket, server: SocketAddr, state: Arc<State>) {
    let socket = UdpSocket::from_std(socket).unwrap();
    let (mut random, mut buffer, mut client) =
        (fastrand::Rng::with_seed(6), vec![0; 1 << 16], server);
    // Each with the number of datagrams that are to pass it.
    let mut held: Vec<(usize, Vec<u8>, SocketAddr)> = Vec::new();
    while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
        if from != server {
            client = from;
            if let Some(tap) = &*state.tap.lock().unwrap() {
                let _ = tap.send(buffer[..len].to_vec());
                continue;
            }
            if state.from_client.fetch_add(1, Relaxed) >= state.allowance.load(Relaxed) {
                continue;
            }
        }
        let (to, mut bytes) = (
            if from == server { client } else { server },
            buffer[..len].to_vec(),
        );
        let impairments = *state.impairments.lock().unwrap();
        let shares = [
            impairments.loss,
            impairments.reordering,
            impairments.duplication,
            impairments.damage,
        ];
        let [is_lost, is_late, is_doubled, is_damaged] = shares.map(|share| random.f32() < share);
        let is_lost = is_lost || impairments.longest.is_some_and(|longest| len > longest);
        state.harmed.fetch_add(
            (is_lost || is_late || is_doubled || is_damaged).into(),
            Relaxed,
        );
        if is_damaged {
            bytes[random.usize(..len)] ^= 1 << random.u8(..8);
        }
        let copies = if is_lost {
            0
        } else {
            1 + usize::from(is_doubled)
        };
        let delay = if is_late { random.usize(2..=9) } else { 1 };
        held.extend(std::iter::repeat_n((delay, bytes, to), copies));
        held.iter_mut().for_each(|(delay, ..)| *delay -= 1);
        let due: Vec<_> = held.extract_if(.., |(delay, ..)| *delay == 0).collect();
        for (_, bytes, to) in due.into_iter().rev() {
            let _ = socket.send_to(&bytes, to).await;
        }
    }
}

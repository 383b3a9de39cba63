//! A bad network between one QUIC client and the server.

use super::RUNTIME;
use quinn::udp::{RecvMeta, UdpSocketState};
use std::io::IoSliceMut;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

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
    /// In each direction.
    pub delay: Mutex<Duration>,
    /// For each datagram of the server's, whether it was marked for ECN.
    pub marks: Mutex<Vec<bool>>,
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
        let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(4 << 20);
        let state = Arc::new(State {
            impairments: impairments.into(),
            delay: Mutex::default(),
            marks: Mutex::default(),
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
    let reader = UdpSocketState::new((&socket).into()).unwrap();
    let socket = UdpSocket::from_std(socket).unwrap();
    let (line, mut delayed) = unbounded_channel::<(Instant, Vec<u8>, SocketAddr)>();
    let deliver = async {
        while let Some((due, bytes, to)) = delayed.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let _ = socket.send_to(&bytes, to).await;
        }
    };
    let (random, held) = (fastrand::Rng::with_seed(6), Vec::new());
    let mut path = ImpairedPath {
        server,
        client: server,
        state,
        random,
        held,
    };
    let receive = async {
        let (mut buffer, mut metas) = (vec![0; 1 << 16], [RecvMeta::default()]);
        loop {
            let read = || {
                reader.recv(
                    (&socket).into(),
                    &mut [IoSliceMut::new(&mut buffer)],
                    &mut metas,
                )
            };
            socket.async_io(Interest::READABLE, read).await.unwrap();
            for bytes in buffer[..metas[0].len].chunks(metas[0].stride.max(1)) {
                let due = Instant::now() + *path.state.delay.lock().unwrap();
                for (bytes, to) in path.pass(&metas[0], bytes.to_vec()) {
                    line.send((due, bytes, to)).unwrap();
                }
            }
        }
    };
    tokio::join!(deliver, receive);
}

struct ImpairedPath {
    server: SocketAddr,
    client: SocketAddr,
    state: Arc<State>,
    random: fastrand::Rng,
    /// Each with the number of datagrams that are to pass it.
    held: Vec<(usize, Vec<u8>, SocketAddr)>,
}

impl ImpairedPath {
    /// Takes a datagram, and returns those that go on now.
    fn pass(&mut self, meta: &RecvMeta, mut bytes: Vec<u8>) -> Vec<(Vec<u8>, SocketAddr)> {
        let (state, random, len) = (&self.state, &mut self.random, bytes.len());
        let mut to = self.client;
        if meta.addr == self.server {
            state.marks.lock().unwrap().push(meta.ecn.is_some());
        } else {
            (self.client, to) = (meta.addr, self.server);
            if let Some(tap) = &*state.tap.lock().unwrap() {
                let _ = tap.send(bytes);
                return Vec::new();
            }
            if state.from_client.fetch_add(1, Relaxed) >= state.allowance.load(Relaxed) {
                return Vec::new();
            }
        }
        let impairments = *state.impairments.lock().unwrap();
        let shares = [
            impairments.loss,
            impairments.reordering,
            impairments.duplication,
            impairments.damage,
        ];
        let [is_lost, is_late, is_doubled, is_damaged] = shares.map(|share| random.f32() < share);
        let is_lost = is_lost || impairments.longest.is_some_and(|longest| len > longest);
        let is_harmed = is_lost || is_late || is_doubled || is_damaged;
        state.harmed.fetch_add(is_harmed.into(), Relaxed);
        if is_damaged {
            bytes[random.usize(..len)] ^= 1 << random.u8(..8);
        }
        let copies = usize::from(!is_lost) * (1 + usize::from(is_doubled));
        let wait = if is_late { random.usize(2..=9) } else { 1 };
        (self.held).extend(std::iter::repeat_n((wait, bytes, to), copies));
        self.held.iter_mut().for_each(|(wait, ..)| *wait -= 1);
        let due = self.held.extract_if(.., |(wait, ..)| *wait == 0);
        let mut due: Vec<_> = due.map(|(_, bytes, to)| (bytes, to)).collect();
        due.reverse();
        due
    }
}

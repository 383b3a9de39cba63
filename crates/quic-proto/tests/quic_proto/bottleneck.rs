//! Endless downloads through one queue, to clients that do nothing but acknowledge. That is cheap
//! enough for gigabits. Time moves in milliseconds, as the server's timers do.

use crate::protocol_rules::{ONE_RTT, stream};
use crate::raw_client::{PARAMETERS, RawClient, config, varints};
use bytes::Bytes;
use manyshake_quic_proto::{Chunk, CongestionControl, ConnectionConfig, StreamId};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(1);
const PIECE_LEN: usize = 1 << 20;

pub struct Bottleneck {
    /// In bytes a second.
    pub rate: f64,
    pub rtt: Duration,
    /// A datagram that would wait longer is dropped.
    pub queue: Duration,
    pub loss: f64,
    pub flows: Vec<Flow>,
    now: Instant,
    free: Instant,
    random: fastrand::Rng,
    piece: Bytes,
    buffer: Vec<u8>,
}

pub struct Flow {
    pub client: RawClient,
    /// The number of each packet that gets through, and when its acknowledgement is back.
    under_way: VecDeque<(Instant, u64)>,
    last_number: u64,
    dropped: usize,
}

/// Over a stretch of time.
#[derive(Debug)]
pub struct Outcome {
    /// Of the rate, for each flow's data.
    pub shares: Vec<f64>,
    /// The share of datagrams that met a full queue.
    pub overflow: f64,
    pub mean_wait: Duration,
}

impl Bottleneck {
    pub fn new(megabits: u32, rtt_millis: u64, queue_millis: u64) -> Self {
        let now = Instant::now();
        Self {
            rate: f64::from(megabits) * 1e6 / 8.0,
            rtt: Duration::from_millis(rtt_millis),
            queue: Duration::from_millis(queue_millis),
            loss: 0.0,
            flows: Vec::new(),
            now,
            free: now,
            random: fastrand::Rng::with_seed(1),
            piece: vec![0; PIECE_LEN].into(),
            buffer: vec![0; 1 << 18],
        }
    }

    pub fn with(mut self, congestion_control: CongestionControl) -> Self {
        let config = ConnectionConfig {
            congestion_control,
            ..config()
        };
        let mut client = RawClient::established_with(config, u64::MAX, PARAMETERS);
        client.send_as(ONE_RTT, &stream(0, 0, b"?", true));
        self.now = self.now.max(client.now);
        let under_way = [(self.now + self.rtt, 0)].into();
        self.flows.push(Flow {
            client,
            under_way,
            last_number: 0,
            dropped: 0,
        });
        self
    }

    pub fn run(&mut self, seconds: f64) -> Outcome {
        let progress = |flow: &mut Flow| flow.client.server.streams().progress() as f64;
        let before: Vec<_> = self.flows.iter_mut().map(progress).collect();
        let (ticks, mut waited, mut sent) = ((seconds * 1000.0) as u32, Duration::ZERO, 0);
        for _ in 0..ticks {
            self.now += TICK;
            waited += self.free.duration_since(self.now);
            let mut flows = std::mem::take(&mut self.flows);
            let first = self.random.usize(..flows.len());
            let (later, earlier) = flows.split_at_mut(first);
            for flow in earlier.iter_mut().chain(later) {
                flow.acknowledge(self.now);
                sent += self.send(flow);
            }
            self.flows = flows;
        }
        let dropped = self
            .flows
            .iter_mut()
            .map(|it| std::mem::take(&mut it.dropped));
        let overflow = dropped.sum::<usize>() as f64 / sent as f64;
        let gains = self.flows.iter_mut().zip(before);
        let shares = gains.map(|(flow, before)| (progress(flow) - before) / seconds / self.rate);
        Outcome {
            shares: shares.collect(),
            overflow,
            mean_wait: waited / ticks,
        }
    }

    /// Returns the number of datagrams.
    fn send(&mut self, flow: &mut Flow) -> usize {
        let (server, mut count) = (&mut flow.client.server, 0);
        loop {
            if server.streams().unsent(StreamId(0)) < PIECE_LEN as u64 {
                (server.streams()).write(StreamId(0), Chunk::Shared(self.piece.clone()));
            }
            let Some(transmit) = server.poll_transmit(self.now, &mut self.buffer, usize::MAX)
            else {
                return count;
            };
            for bytes in self.buffer[..transmit.len].chunks(transmit.datagram_len) {
                // The last two bytes of the number say how far it has moved.
                let at = 2 + usize::from(bytes[0] & 3);
                let low = u16::from_be_bytes([bytes[at], bytes[at + 1]]);
                flow.last_number += u64::from(low.wrapping_sub(flow.last_number as u16));
                count += 1;
                if self.free > self.now + self.queue {
                    flow.dropped += 1;
                } else if self.random.f64() >= self.loss {
                    let time = Duration::from_secs_f64(bytes.len() as f64 / self.rate);
                    self.free = self.free.max(self.now) + time;
                    flow.under_way
                        .push_back((self.free + self.rtt, flow.last_number));
                }
            }
        }
    }
}

impl Flow {
    fn acknowledge(&mut self, now: Instant) {
        self.client.now = now;
        let mut frames = Vec::new();
        while let Some((_, first)) = self.under_way.pop_front_if(|(due, _)| *due <= now) {
            let mut last = first;
            while (self
                .under_way
                .pop_front_if(|it| it.0 <= now && it.1 == last + 1))
            .is_some()
            {
                last += 1;
            }
            frames.extend(varints(&[2, last, 0, 0, last - first]));
        }
        if !frames.is_empty() {
            self.client.send_as(ONE_RTT, &frames);
        }
        if self.client.server.next_timeout().unwrap() <= now {
            self.client.server.handle_timeout(now);
        }
    }
}

//! A network path in user space, for kernels without netem.

#![forbid(unsafe_code)]

use anyhow::Result;
use clap::Parser;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

/// A queue holds a round trip's worth, and no less than this.
const LEAST_QUEUE: Duration = Duration::from_millis(20);

/// Sends each IPv4 packet of the TUN device on standard input back later, with its addresses
/// swapped. That keeps its checksums right, and makes the namespace's own servers appear at the far
/// end. Their ports must be below 1024.
#[derive(Parser)]
struct Flags {
    #[arg(long, value_name = "MS")]
    round_trip: f64,
    /// In each direction. What does not fit in the queue is lost.
    #[arg(long, value_name = "MBIT/S", default_value = "inf")]
    rate: f64,
    /// The share of packets that is lost at random, in each direction
    #[arg(long, default_value_t = 0.0)]
    loss: f64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// All that the server sends for so long after the first packet is lost
    #[arg(long, value_name = "MS", default_value_t = 0)]
    blackout: u64,
}

/// One direction's bottleneck.
struct Queue {
    empty_at: Instant,
    longest_wait: Duration,
    bits_per_second: f64,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let mut device = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let round_trip = Duration::try_from_secs_f64(flags.round_trip / 1e3)?;
    let direction = || -> Result<_> {
        let ((sender, packets), device) = (channel(), device.try_clone()?);
        thread::spawn(move || deliver(&packets, device));
        Ok((Queue::new(flags.rate, round_trip), sender))
    };
    let mut directions = [direction()?, direction()?];
    let (mut dice, mut first, mut buffer) = (fastrand::Rng::with_seed(flags.seed), None, [0; 2048]);
    loop {
        let len = device.read(&mut buffer)?;
        // IPv4 without options, and so with a port at byte 20.
        if buffer[0] != 0x45 {
            continue;
        }
        let now = Instant::now();
        let is_from_server = u16::from_be_bytes([buffer[20], buffer[21]]) < 1024;
        let is_dark = now < *first.get_or_insert(now) + Duration::from_millis(flags.blackout);
        if (is_from_server && is_dark) || dice.f64() < flags.loss {
            continue;
        }
        let (queue, sender) = &mut directions[usize::from(is_from_server)];
        if let Some(sent) = queue.push(now, len) {
            buffer[12..20].rotate_left(4);
            sender.send((sent + round_trip / 2, buffer[..len].to_vec()))?;
        }
    }
}

fn deliver(packets: &Receiver<(Instant, Vec<u8>)>, mut device: File) -> Result<()> {
    for (due, packet) in packets {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        device.write_all(&packet)?;
    }
    Ok(())
}

impl Queue {
    fn new(megabits: f64, round_trip: Duration) -> Self {
        Self {
            empty_at: Instant::now(),
            longest_wait: round_trip.max(LEAST_QUEUE),
            bits_per_second: megabits * 1e6,
        }
    }

    /// When the packet has left, or `None` if there is no room.
    fn push(&mut self, now: Instant, len: usize) -> Option<Instant> {
        let start = self.empty_at.max(now);
        (start - now <= self.longest_wait).then(|| {
            self.empty_at =
                start + Duration::from_secs_f64(8.0 * len as f64 / self.bits_per_second);
            self.empty_at
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_leaves_at_the_rate_and_loses_what_exceeds_a_round_trips_worth() {
        let mut queue = Queue::new(8.0, Duration::from_millis(100));
        let now = Instant::now();
        let sent: Vec<_> = (0..200).filter_map(|_| queue.push(now, 1000)).collect();
        assert_eq!(sent.len(), 101);
        assert_eq!(sent[99] - now, Duration::from_millis(100));
        assert!(queue.push(now + Duration::from_millis(1), 1000).is_some());
    }
}

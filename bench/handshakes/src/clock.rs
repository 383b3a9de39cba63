//! Waits that end on time. Tokio's end on whole milliseconds, and would gather clients into waves.

use anyhow::Result;
use fastrand::Rng;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{mpsc, oneshot};

pub struct Timer {
    timer: TimerFd,
    /// The same timer, which reads as a pipe does.
    expiry: Receiver,
}

/// Holds each of the clients' flights for one round trip.
#[derive(Clone)]
pub struct Delay {
    round_trip: Duration,
    queue: mpsc::UnboundedSender<(Instant, oneshot::Sender<()>)>,
}

impl Timer {
    pub fn new() -> Result<Self> {
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK)?;
        let expiry = Receiver::from_owned_fd_unchecked(timer.as_fd().try_clone_to_owned()?)?;
        Ok(Self { timer, expiry })
    }

    pub async fn sleep_until(&mut self, due: Instant) -> Result<()> {
        // A time of zero would stop the timer.
        while let Some(left) = due.checked_duration_since(Instant::now())
            && !left.is_zero()
        {
            let expiration = Expiration::OneShot(left.into());
            self.timer.set(expiration, TimerSetTimeFlags::empty())?;
            // With room to spare, tokio knows that the next read would find nothing.
            let _ = self.expiry.read(&mut [0; 16]).await?;
        }
        Ok(())
    }
}

impl Delay {
    /// All waits are equally long, so they end in order and one timer serves them.
    pub fn start(round_trip: Duration) -> Result<Self> {
        let (queue, mut waiting) = mpsc::unbounded_channel::<(_, oneshot::Sender<()>)>();
        let mut timer = Timer::new()?;
        tokio::spawn(async move {
            while let Some((due, client)) = waiting.recv().await {
                timer.sleep_until(due).await?;
                let _ = client.send(()); // unless it has timed out
            }
            anyhow::Ok(())
        });
        Ok(Self { round_trip, queue })
    }

    pub async fn wait(&self) -> Result<()> {
        if !self.round_trip.is_zero() {
            let (sender, over) = oneshot::channel();
            self.queue
                .send((Instant::now() + self.round_trip, sender))?;
            over.await?;
        }
        Ok(())
    }
}

/// The times of a Poisson process, from now until `end`.
pub fn poisson(mean_gap: Duration, mut rng: Rng, end: Instant) -> impl Iterator<Item = Instant> {
    let next = move |last: &Instant| Some(*last + mean_gap.mul_f64((1.0 / (1.0 - rng.f64())).ln()));
    let times = std::iter::successors(Some(Instant::now()), next).skip(1);
    times.take_while(move |time| *time < end)
}

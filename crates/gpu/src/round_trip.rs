//! Carries bytes to a GPU and back: the least that any cipher there would have to pay.

use crate::driver::{CudaContext, CudaStream};
use crate::{Device, Error};
use std::time::{Duration, Instant};

/// A stream that only copies. It is for measurements, and spins while it waits.
pub struct RoundTrip {
    stream: CudaStream,
    len: usize,
}

impl RoundTrip {
    /// Allocates the buffers for trips of `len` bytes.
    pub fn open(device: &Device, len: usize) -> Result<Self, Error> {
        let stream = CudaStream::new(&CudaContext::open(device)?, 2 * len)?;
        Ok(Self { stream, len })
    }

    /// The pinned memory from which a trip starts.
    pub fn input(&mut self) -> Result<&mut [u8], Error> {
        Ok(&mut self.stream.buffer()?[..self.len])
    }

    /// Makes one trip, and returns what came back.
    pub fn run(&mut self, timeout: Duration) -> Result<&[u8], Error> {
        let start = Instant::now();
        self.stream.queue_echo(self.len)?;
        while !self.stream.is_finished()? {
            if start.elapsed() > timeout {
                return Err(Error::Hang);
            }
        }
        Ok(&self.stream.buffer()?[self.len..])
    }
}

impl Drop for RoundTrip {
    fn drop(&mut self) {
        self.stream.wait();
    }
}

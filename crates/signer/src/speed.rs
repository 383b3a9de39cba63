//! Times a provider doing what it does for the server, padding and checks included.

use crate::provider::Provider;
use crate::{Fault, PrivateKey, ProviderId, Request};
use manyshake_os::process::thread_cpu_time;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A provider on the CPU, with a full batch to sign again and again.
pub struct Stopwatch {
    id: ProviderId,
    provider: Box<dyn Provider>,
    batch: Vec<Request>,
}

impl Stopwatch {
    /// `None` if the provider cannot run here or does not serve the key.
    pub fn new(id: ProviderId, key: &Arc<PrivateKey>) -> Option<Self> {
        /// What TLS 1.3 signs when its hash is SHA-256.
        const MESSAGE_LEN: usize = 130;
        let request = |number| Request {
            key: key.clone(),
            scheme: key.algorithm().schemes()[0],
            message: vec![number as u8; MESSAGE_LEN],
        };
        let provider = id.open().ok().filter(|_| id.serves(key))?;
        let batch = (0..id.full_batch()).map(request).collect();
        Some(Self {
            id,
            provider,
            batch,
        })
    }

    /// Signs and checks one full batch, and returns the CPU time that it took.
    pub fn time_batch(&mut self) -> Result<Duration, Fault> {
        let start = thread_cpu_time();
        let mut signing = self.provider.sign(&self.batch);
        let Poll::Ready(result) = signing
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        else {
            return Err(Fault::Failed);
        };
        result?.release(self.id, &self.batch)?;
        Ok(thread_cpu_time() - start)
    }
}

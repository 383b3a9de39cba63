//! The `simd` provider: our RSA kernel, which signs two messages in the time of one.

use crate::provider::{Provider, Unchecked};
use crate::{Fault, Request, padding};
use manyshake_kernels::rsa::{self, Cpu, Engine, Operation};

pub(crate) struct Simd {
    engine: Engine,
    /// How many more signatures come out right.
    #[cfg(feature = "fault-injection")]
    fault_after: Option<usize>,
}

impl Simd {
    /// `None` if the CPU lacks the instructions.
    pub(crate) fn new() -> Option<Self> {
        let random =
            |bytes: &mut [u8]| aws_lc_rs::rand::fill(bytes).map_err(|_| rsa::Error::NoRandomness);
        Some(Self {
            engine: Engine::new(Cpu::detect()?, random),
            #[cfg(feature = "fault-injection")]
            fault_after: std::env::var("MANYSHAKE_FAULT_AFTER")
                .ok()
                .and_then(|n| n.parse().ok()),
        })
    }

    fn signatures(&mut self, batch: &[Request]) -> Result<Vec<Vec<u8>>, Fault> {
        let (mut keys, mut blocks) = (Vec::new(), Vec::new());
        for Request {
            key,
            scheme,
            message,
        } in batch
        {
            let key = key.lanes.as_ref().ok_or(Fault::Failed)?;
            blocks.push(padding::encode(*scheme, message, key.size().bytes())?);
            keys.push(key);
        }
        let pairs = keys.into_iter().zip(&mut blocks);
        let mut operations: Vec<_> = pairs.map(|(key, block)| Operation { key, block }).collect();
        self.engine
            .private_operation(&mut operations)
            .map_err(|_| Fault::Failed)?;

        #[cfg(feature = "fault-injection")]
        if let Some(left) = &mut self.fault_after {
            blocks
                .iter_mut()
                .skip(*left)
                .for_each(|block| block[100] ^= 1);
            *left = left.saturating_sub(blocks.len());
        }
        Ok(blocks)
    }
}

impl Provider for Simd {
    fn sign(&mut self, batch: &[Request]) -> Result<Unchecked, Fault> {
        self.signatures(batch).map(Unchecked::new)
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::{PrivateKey, ProviderId, Scheme, scalar};
    use std::sync::Arc;

    #[test]
    fn signatures_match_the_library_at_every_batch_size() {
        let Some(mut simd) = Simd::new() else {
            return assert!(ProviderId::Simd.why_unusable().is_some());
        };
        let mut rng = fastrand::Rng::with_seed(1);
        for &algorithm in ProviderId::Simd.algorithms() {
            let keys = [(); 2].map(|()| Arc::new(PrivateKey::generate(algorithm).unwrap()));
            let mut schemes = Scheme::RSA.into_iter().cycle();
            for size in 0..=9 {
                let request = |scheme| Request {
                    key: keys[rng.usize(..2)].clone(),
                    scheme,
                    message: (0..rng.usize(..200)).map(|_| rng.u8(..)).collect(),
                };
                let batch: Vec<_> = schemes.by_ref().take(size).map(request).collect();
                let signatures = simd.signatures(&batch).unwrap();
                assert_eq!(signatures.len(), size);
                for (request, signature) in batch.iter().zip(&signatures) {
                    assert!(
                        request
                            .key
                            .verifies(request.scheme, &request.message, signature)
                    );
                    assert!(
                        !request
                            .key
                            .verifies(request.scheme, b"another message", signature)
                    );
                    let is_deterministic = matches!(request.scheme, Scheme::RsaPkcs1(_));
                    assert_eq!(
                        *signature == scalar::sign(request).unwrap(),
                        is_deterministic
                    );
                }
            }
        }
    }
}

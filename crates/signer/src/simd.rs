//! The `simd` provider: our RSA kernel, which signs several messages in the time of one.

use crate::provider::{Provider, Unchecked};
use crate::{Fault, Request, padding};
use manyshake_kernels::rsa::{self, Engine, Operation, Path};
use zeroize::Zeroizing;

pub(crate) struct Simd<F> {
    /// The path for a batch.
    choose: F,
    /// One for each path that has been used.
    engines: Vec<Engine>,
    /// How many more signatures come out right.
    #[cfg(feature = "fault-injection")]
    fault_after: Option<usize>,
}

impl<F: Fn(&[Request]) -> Option<Path>> Simd<F> {
    pub(crate) fn new(choose: F) -> Self {
        Self {
            choose,
            engines: Vec::new(),
            #[cfg(feature = "fault-injection")]
            fault_after: std::env::var("MANYSHAKE_FAULT_AFTER")
                .ok()
                .and_then(|n| n.parse().ok()),
        }
    }

    fn signatures(&mut self, batch: &[Request]) -> Result<Vec<Vec<u8>>, Fault> {
        // After an error, some blocks may hold signatures that nobody has checked.
        let (mut keys, mut blocks) = (Vec::new(), Zeroizing::new(Vec::new()));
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
        let pairs = keys.into_iter().zip(blocks.iter_mut());
        let mut operations: Vec<_> = pairs.map(|(key, block)| Operation { key, block }).collect();
        let path = (self.choose)(batch).ok_or(Fault::Failed)?;
        self.engine(path)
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
        Ok(std::mem::take(&mut *blocks))
    }

    fn engine(&mut self, path: Path) -> &mut Engine {
        let random =
            |bytes: &mut [u8]| aws_lc_rs::rand::fill(bytes).map_err(|_| rsa::Error::NoRandomness);
        match self.engines.iter().position(|engine| engine.path() == path) {
            Some(index) => &mut self.engines[index],
            None => self.engines.push_mut(Engine::new(path, random)),
        }
    }
}

impl<F: Fn(&[Request]) -> Option<Path>> Provider for Simd<F> {
    fn sign(&mut self, batch: &[Request]) -> Result<Unchecked, Fault> {
        self.signatures(batch).map(Unchecked::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{PrivateKey, ProviderId, Scheme, scalar};
    use std::sync::Arc;

    #[test]
    fn signatures_match_the_library_at_every_batch_size() {
        // The paths take turns, as they do where each is the quickest for some sizes.
        let mut paths = Path::detect();
        paths.push(Path::model());
        let mut simd = Simd::new(|batch: &[Request]| Some(paths[batch.len() % paths.len()]));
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
        assert_eq!(simd.engines.len(), paths.len());
    }
}

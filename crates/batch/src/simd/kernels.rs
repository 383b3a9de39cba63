//! Turns operations into calls of the kernels, and their results into outputs.

use super::KernelPath;
use crate::operation::{Operation, OperationOutput, UnverifiedSignatures};
use crate::{Fault, SigningScheme, padding};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::{AsBigEndian, Curve25519SeedBin};
use aws_lc_rs::{constant_time, rand};
use manyshake_kernels::{curves, mlkem, rsa};
use std::sync::{Mutex, PoisonError};
use zeroize::Zeroizing;

/// One thread's engines, for each path that it has used.
#[derive(Default)]
pub(crate) struct KernelEngines {
    /// They keep copies of the keys that they last signed with.
    rsa: Vec<rsa::Engine>,
    curves: Vec<&'static curves::Engine>,
    #[cfg(feature = "fault-injection")]
    faults: crate::fault_injection::FaultInjector,
}

impl KernelEngines {
    /// An output for each operation, if all of them pass their checks.
    pub(crate) fn compute(
        &mut self,
        path: KernelPath,
        batch: &[Operation],
    ) -> Result<Vec<OperationOutput>, Fault> {
        match path {
            KernelPath::Rsa(path) => self.sign_rsa(path, batch)?.release(batch),
            KernelPath::Ecdsa(path) => self.sign_ecdsa(path, batch),
            KernelPath::X25519(path) => self.agree(path, batch),
            KernelPath::MlKem(path) => self.encapsulate(path, batch),
        }
    }

    pub(crate) fn forget_keys(&mut self) {
        self.rsa.clear();
    }

    fn sign_rsa(
        &mut self,
        path: rsa::Path,
        batch: &[Operation],
    ) -> Result<UnverifiedSignatures, Fault> {
        let (mut keys, mut blocks) = (Vec::new(), UnverifiedSignatures(Zeroizing::default()));
        for operation in batch {
            let request = operation.request()?;
            let key = request.key.lanes.as_ref().ok_or(Fault::Failed)?;
            let len = key.size().bytes();
            (blocks.0).push(padding::encode(request.scheme, &request.message, len)?);
            keys.push(key);
        }
        let pairs = keys.into_iter().zip(blocks.0.iter_mut());
        let mut operations =
            Vec::from_iter(pairs.map(|(key, block)| rsa::Operation { key, block }));
        let engine = self.rsa_engine(path);
        (engine.private_operation(&mut operations)).map_err(|_| Fault::Failed)?;
        #[cfg(feature = "fault-injection")]
        if self.faults.strikes(batch) {
            blocks.0[batch.len() - 1][100] ^= 1;
        }
        Ok(blocks)
    }

    /// The kernel checks each signature itself.
    fn sign_ecdsa(
        &mut self,
        path: curves::Path,
        batch: &[Operation],
    ) -> Result<Vec<OperationOutput>, Fault> {
        let mut requests = Vec::with_capacity(batch.len());
        for operation in batch {
            let request = operation.request()?;
            let key = request.key.curve.as_deref();
            let key = key.filter(|_| request.scheme == SigningScheme::EcdsaP256);
            let hash = digest(&SHA256, &request.message).as_ref().try_into().ok();
            requests.push(key.zip(hash).ok_or(Fault::Failed)?);
        }
        let mut signatures = vec![[0; 64]; batch.len()];
        let engine = self.curves_engine(path);
        #[cfg(feature = "fault-injection")]
        self.faults.corrupt_curves(batch);
        (engine.sign(&requests, &random(1)?[0], &mut signatures))
            .map_err(|_| Fault::WrongResult)?;
        let encode = |raw: &[u8; 64]| padding::ecdsa_der(raw).map(OperationOutput::Signature);
        let outputs: Result<_, _> = signatures.iter().map(encode).collect();
        outputs.map_err(|_| Fault::Failed)
    }

    fn agree(
        &mut self,
        path: curves::Path,
        batch: &[Operation],
    ) -> Result<Vec<OperationOutput>, Fault> {
        let (mut secrets, mut peers) = (random(batch.len())?, Vec::with_capacity(batch.len()));
        for (operation, secret) in batch.iter().zip(secrets.iter_mut()) {
            let Operation::X25519 { own, peer } = operation else {
                return Err(Fault::Failed);
            };
            if let Some(own) = own {
                let seed: Curve25519SeedBin<'_> = own.as_be_bytes().map_err(|_| Fault::Failed)?;
                secret.copy_from_slice(seed.as_ref());
            }
            peers.push(*peer);
        }
        let mut publics = vec![[0; 32]; batch.len()];
        let mut shared = Zeroizing::new(vec![[0; 32]; batch.len()]);
        let engine = self.curves_engine(path);
        #[cfg(feature = "fault-injection")]
        self.faults.corrupt_curves(batch);
        (engine.x25519_public_keys(&secrets, &mut publics))
            .and_then(|()| engine.x25519_agree(&secrets, &peers, &mut shared))
            .map_err(|_| Fault::WrongResult)?;
        let output = |(public, shared): (&[u8; 32], &[u8; 32])| {
            // The peer's point is of low order (RFC 8446, section 7.4.2).
            match constant_time::verify_slices_are_equal(shared, &[0; 32]) {
                Ok(()) => OperationOutput::BadShare,
                Err(_) => OperationOutput::exchange(public, shared),
            }
        };
        Ok(publics.iter().zip(shared.iter()).map(output).collect())
    }

    /// Only the client's private key could check a result. So the batch is computed twice, the second
    /// time in reverse order to move the clients to other lanes, and the two must agree.
    fn encapsulate(
        &mut self,
        path: mlkem::Path,
        batch: &[Operation],
    ) -> Result<Vec<OperationOutput>, Fault> {
        let (seeds, mut requests) = (random(batch.len())?, Vec::with_capacity(batch.len()));
        for (operation, randomness) in batch.iter().zip(seeds.iter()) {
            let Operation::Encapsulate(key) = operation else {
                return Err(Fault::Failed);
            };
            requests.push(mlkem::EncapsulationInput { key, randomness });
        }
        let pass = |requests: &[mlkem::EncapsulationInput<'_>]| {
            let mut results = Vec::from_iter(requests.iter().map(|_| Err(mlkem::InvalidKey)));
            path.encapsulate_batch(requests, &mut results);
            results
        };
        let first = pass(&requests);
        requests.reverse();
        let second = pass(&requests);
        #[cfg(feature = "fault-injection")]
        let first = self.faults.corrupt_encapsulations(batch, first);
        let output = |pair: (&Result<mlkem::Encapsulated, _>, &Result<_, _>)| match pair {
            (Ok(one), Ok(other)) if identical(one, other) => {
                Ok(OperationOutput::exchange(&one.ciphertext, &one.secret))
            }
            (Err(mlkem::InvalidKey), Err(mlkem::InvalidKey)) => Ok(OperationOutput::BadShare),
            _ => Err(Fault::WrongResult),
        };
        first.iter().zip(second.iter().rev()).map(output).collect()
    }

    fn rsa_engine(&mut self, path: rsa::Path) -> &mut rsa::Engine {
        let random = |bytes: &mut [u8]| rand::fill(bytes).map_err(|_| rsa::Error::NoRandomness);
        match self.rsa.iter().position(|engine| engine.path() == path) {
            Some(index) => &mut self.rsa[index],
            None => self.rsa.push_mut(rsa::Engine::new(path, random)),
        }
    }

    fn curves_engine(&mut self, path: curves::Path) -> &'static curves::Engine {
        /// The tables of each path are built once, and hold no secret.
        static SHARED: Mutex<Vec<&curves::Engine>> = Mutex::new(Vec::new());
        let find =
            |all: &[&'static curves::Engine]| all.iter().copied().find(|each| each.path() == path);
        find(&self.curves).unwrap_or_else(|| {
            let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
            let build = || &*Box::leak(Box::new(curves::Engine::new(path)));
            let engine = find(&shared).unwrap_or_else(|| *shared.push_mut(build()));
            *self.curves.push_mut(engine)
        })
    }
}

fn identical(one: &mlkem::Encapsulated, other: &mlkem::Encapsulated) -> bool {
    one.ciphertext == other.ciphertext
        && constant_time::verify_slices_are_equal(&one.secret, &other.secret).is_ok()
}

/// That many secrets, straight from the library's generator.
fn random(count: usize) -> Result<Zeroizing<Vec<[u8; 32]>>, Fault> {
    let mut secrets = Zeroizing::new(vec![[0; 32]; count]);
    rand::fill(secrets.as_flattened_mut()).map_err(|_| Fault::Failed)?;
    Ok(secrets)
}

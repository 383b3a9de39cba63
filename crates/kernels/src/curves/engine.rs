//! The entry points: each splits its batch into passes, and wipes what they leave.

use super::field::{Field25519, FieldP256};
use super::lanes::Lanes;
use super::scratch::{PASS, Scratch};
use super::{Error, Path, SigningKey, ecdsa, x25519};
use crate::wipe;
use std::fmt;

/// The kernels of one path, and their tables. It holds no secret, and threads may share it.
///
/// A batch may have any size. A call needs 16 KiB of stack, and only a thread's first allocates.
pub struct Engine {
    path: Path,
    kernels: Box<dyn Kernels>,
}

impl Engine {
    /// Builds the tables, which takes a few milliseconds and about 300 KiB.
    pub fn new(path: Path) -> Self {
        Self {
            path,
            kernels: (path.kernels)(),
        }
    }

    /// The instructions that it runs on.
    pub fn path(&self) -> Path {
        self.path
    }

    /// `shared[i]` = X25519(`secrets[i]`, `peers[i]`). A point of low order gives all zeros and
    /// affects no other result. **The caller must refuse that handshake** (RFC 8446, 7.4.2).
    ///
    /// # Errors
    ///
    /// If any result fails a check, all are zeroed. No input causes that. The engine stays usable.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn x25519_agree(
        &self,
        secrets: &[[u8; 32]],
        peers: &[[u8; 32]],
        shared: &mut [[u8; 32]],
    ) -> Result<(), Error> {
        assert!(secrets.len() == peers.len() && secrets.len() == shared.len());
        let inputs = secrets.chunks(PASS).zip(peers.chunks(PASS));
        let result = (inputs.zip(shared.chunks_mut(PASS)))
            .try_for_each(|((secrets, peers), shared)| self.kernels.agree(secrets, peers, shared));
        result.inspect_err(|_| wipe::bytes(shared.as_flattened_mut()))
    }

    /// `publics[i]` = X25519(`secrets[i]`, 9).
    ///
    /// # Errors
    ///
    /// If any result fails a check, all are zeroed. No input causes that. The engine stays usable.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn x25519_public_keys(
        &self,
        secrets: &[[u8; 32]],
        publics: &mut [[u8; 32]],
    ) -> Result<(), Error> {
        assert_eq!(secrets.len(), publics.len());
        let result = (secrets.chunks(PASS).zip(publics.chunks_mut(PASS)))
            .try_for_each(|(secrets, publics)| self.kernels.public_keys(secrets, publics));
        result.inspect_err(|_| wipe::bytes(publics.as_flattened_mut()))
    }

    /// Signs each digest with its key, as big-endian `r` and then `s`. `random` must be fresh for
    /// each call. Should it repeat or be known, different digests still get different, secret nonces.
    ///
    /// # Errors
    ///
    /// If any signature fails a check, all are zeroed. The engine stays usable.
    ///
    /// # Panics
    ///
    /// If the lengths differ.
    pub fn sign(
        &self,
        requests: &[(&SigningKey, [u8; 32])],
        random: &[u8; 32],
        signatures: &mut [[u8; 64]],
    ) -> Result<(), Error> {
        assert_eq!(requests.len(), signatures.len());
        let passes = requests.chunks(PASS).zip(signatures.chunks_mut(PASS));
        let result = (passes.enumerate()).try_for_each(|(pass, (requests, signatures))| {
            self.kernels.sign(requests, random, pass * PASS, signatures)
        });
        result.inspect_err(|_| wipe::bytes(signatures.as_flattened_mut()))
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.path).finish()
    }
}

/// `Tables`, whatever their path. Each call is one pass.
pub trait Kernels: Send + Sync {
    fn agree(
        &self,
        secrets: &[[u8; 32]],
        peers: &[[u8; 32]],
        shared: &mut [[u8; 32]],
    ) -> Result<(), Error>;

    fn public_keys(&self, secrets: &[[u8; 32]], publics: &mut [[u8; 32]]) -> Result<(), Error>;

    /// `first` is the place of the first request in its batch.
    fn sign(
        &self,
        requests: &[ecdsa::Request<'_>],
        random: &[u8; 32],
        first: usize,
        signatures: &mut [[u8; 64]],
    ) -> Result<(), Error>;
}

/// The numbers are how many bytes of stack each operation wipes: more than it uses.
pub struct Tables<X, P, const AGREE: usize, const KEYS: usize, const SIGN: usize> {
    x25519: x25519::fixed_base::FixedBase<X>,
    p256: ecdsa::fixed_base::FixedBase<P>,
}

impl<X: Field25519, P: FieldP256, const AGREE: usize, const KEYS: usize, const SIGN: usize>
    Tables<X, P, AGREE, KEYS, SIGN>
{
    pub fn boxed() -> Box<dyn Kernels> {
        X::Lanes::in_required_mode(|| {
            Box::new(Self {
                x25519: x25519::fixed_base::FixedBase::new(),
                p256: ecdsa::fixed_base::FixedBase::new(),
            })
        })
    }

    fn pass<const STACK: usize, T>(work: impl FnOnce(&mut Scratch<'_>) -> T) -> T {
        X::Lanes::in_required_mode(|| wipe::after::<STACK, _>(|| Scratch::with(work)))
    }
}

impl<X: Field25519, P: FieldP256, const AGREE: usize, const KEYS: usize, const SIGN: usize> Kernels
    for Tables<X, P, AGREE, KEYS, SIGN>
{
    fn agree(
        &self,
        secrets: &[[u8; 32]],
        peers: &[[u8; 32]],
        shared: &mut [[u8; 32]],
    ) -> Result<(), Error> {
        Self::pass::<AGREE, _>(|scratch| {
            x25519::ladder::agree::<X>(scratch, secrets, peers, shared)
        })
    }

    fn public_keys(&self, secrets: &[[u8; 32]], publics: &mut [[u8; 32]]) -> Result<(), Error> {
        Self::pass::<KEYS, _>(|scratch| self.x25519.public_keys(scratch, secrets, publics))
    }

    fn sign(
        &self,
        requests: &[ecdsa::Request<'_>],
        random: &[u8; 32],
        first: usize,
        signatures: &mut [[u8; 64]],
    ) -> Result<(), Error> {
        Self::pass::<SIGN, _>(|scratch| {
            let nonces = ecdsa::nonces(scratch, requests, random, first);
            ecdsa::sign(scratch, &self.p256, requests, nonces, signatures)
        })
    }
}

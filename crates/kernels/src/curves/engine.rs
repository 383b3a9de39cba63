//! The entry points: each splits its batch into passes, and wipes what they leave.

use super::kernels::Kernels;
use super::scratch::PASS;
use super::{Error, Path, SigningKey};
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

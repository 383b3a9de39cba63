//! The kernels of one path and their tables, behind one trait.

use super::field::{Field25519, FieldP256};
use super::lanes::Lanes;
use super::scratch::Scratch;
use super::{Error, ecdsa, x25519};
use crate::wipe;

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
        requests: &[ecdsa::SigningInput<'_>],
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
        requests: &[ecdsa::SigningInput<'_>],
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

//! The key exchanges of TLS, as operations for the queue. No key is made before its client comes.

use crate::operation::{Operation, OperationOutput};
use crate::queue::submit;
use aws_lc_rs::agreement;
use zeroize::Zeroizing;

/// The result of a key exchange.
pub struct Exchanged {
    /// For the client.
    pub share: Vec<u8>,
    /// The shared secret.
    pub secret: Zeroizing<Vec<u8>>,
}

/// Why there is no shared secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExchangeError {
    /// The client's share has the wrong length, or is no valid key.
    BadShare,
    /// There is no randomness, or nobody waits for the handshake any more.
    Failed,
}

/// X25519 (RFC 7748) with a new key. Like [`crate::sign`], it may suspend the fiber.
pub fn x25519(share: &[u8]) -> Result<Exchanged, ExchangeError> {
    exchange([agree(None, share)?])
}

/// X25519MLKEM768: in the shares and in the secret, ML-KEM's part comes before X25519's.
pub fn x25519_mlkem768(share: &[u8]) -> Result<Exchanged, ExchangeError> {
    let (key, point) = share.split_first_chunk().ok_or(ExchangeError::BadShare)?;
    exchange([Operation::Encapsulate(Box::new(*key)), agree(None, point)?])
}

/// An X25519 key for TLS 1.2, in which the server's share goes first.
pub struct EphemeralKey {
    secret: agreement::PrivateKey,
    public: agreement::PublicKey,
}

impl EphemeralKey {
    /// Makes a new key.
    pub fn generate() -> Result<Self, ExchangeError> {
        let failed = |_| ExchangeError::Failed;
        let secret = agreement::PrivateKey::generate(&agreement::X25519).map_err(failed)?;
        let public = secret.compute_public_key().map_err(failed)?;
        Ok(Self { secret, public })
    }

    /// For the client.
    pub fn share(&self) -> &[u8] {
        self.public.as_ref()
    }

    /// The secret shared with the client. It may suspend the fiber.
    pub fn agree(self, share: &[u8]) -> Result<Zeroizing<Vec<u8>>, ExchangeError> {
        Ok(exchange([agree(Some(self.secret), share)?])?.secret)
    }
}

fn agree(own: Option<agreement::PrivateKey>, share: &[u8]) -> Result<Operation, ExchangeError> {
    let peer = share.try_into().map_err(|_| ExchangeError::BadShare)?;
    Ok(Operation::X25519 { own, peer })
}

/// All parts are queued before the first is waited for, so that the fiber is suspended once.
fn exchange<const PARTS: usize>(parts: [Operation; PARTS]) -> Result<Exchanged, ExchangeError> {
    // The secret never grows, which would leave a copy behind.
    let mut whole = Exchanged {
        share: Vec::new(),
        secret: Vec::with_capacity(32 * PARTS).into(),
    };
    for answer in parts.map(submit) {
        match answer.wait() {
            Some(OperationOutput::Exchange { share, secret }) => {
                match whole.share.is_empty() {
                    true => whole.share = share,
                    false => whole.share.extend(share),
                }
                whole.secret.extend_from_slice(&**secret);
            }
            Some(OperationOutput::BadShare) => return Err(ExchangeError::BadShare),
            _ => return Err(ExchangeError::Failed),
        }
    }
    Ok(whole)
}

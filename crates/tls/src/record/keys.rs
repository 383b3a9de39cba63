//! Protects single records. This is the only place where a nonce is made.
//!
//! A nonce cannot repeat, for three reasons that the types enforce. A [`TrafficKey`] is built by
//! consuming rustls's secrets, which cannot be cloned, so each key has one sequence number. That
//! number is private, and [`Sequence::take`] only ever raises it. And the [`SequenceNumber`] it hands
//! out cannot be copied, and is used up in making the nonce.

use super::key_cache::LazyKey;
use super::{APPLICATION_DATA, Alert, HEADER_LEN, MAX_PLAINTEXT, MAX_RECORD_LEN};
use crate::Version;
use crate::cipher::{Cipher, Ciphers, NONCE_LEN, TAG_LEN};
use rustls::ConnectionTrafficSecrets as Secrets;
use zeroize::Zeroizing;

/// What one AES-GCM key may encrypt, in 16-byte blocks. RFC 8446, section 5.5, allows 2^24.5
/// full records, which is 2^34.5 blocks.
const GCM_BLOCK_LIMIT: u64 = 1 << 34;
/// The part of its nonce that a TLS 1.2 AES-GCM record carries (RFC 5288, section 3).
const EXPLICIT_NONCE_LEN: usize = 8;
const RECORD_VERSION: [u8; 2] = [3, 3];

/// The bytes that a record has around its content.
#[derive(Clone, Copy)]
pub(super) struct Overhead {
    pub(super) before: usize,
    pub(super) after: usize,
}

impl Overhead {
    pub(super) fn total(self) -> usize {
        self.before + self.after
    }
}

pub(super) struct SealingKey {
    direction: TrafficKey,
    pub(super) blocks_left: u64,
}

impl SealingKey {
    pub(super) fn new(version: Version, ciphers: Ciphers, secrets: (u64, Secrets)) -> Option<Self> {
        let direction = TrafficKey::new(version, ciphers, secrets)?;
        let is_gcm = direction.cipher != Cipher::ChaCha20Poly1305;
        Some(Self {
            direction,
            blocks_left: if is_gcm { GCM_BLOCK_LIMIT } else { u64::MAX },
        })
    }

    pub(super) fn overhead(&self) -> Overhead {
        self.direction.overhead()
    }

    /// Turns `record`, which is content with room for its [`Overhead`] around it, into a record.
    /// `start` stands for the first bytes of the content. Fails once the key is worn out.
    pub(super) fn seal(&mut self, kind: u8, start: &[u8], record: &mut [u8]) -> Option<()> {
        // The framing is longer than a block, so this counts the block for the tag too.
        self.blocks_left = self
            .blocks_left
            .checked_sub(record.len().div_ceil(16) as u64)?;
        let direction = &mut self.direction;
        let [high, low] = u16::try_from(record.len() - HEADER_LEN).ok()?.to_be_bytes();
        let (header, rest) = record.split_first_chunk_mut::<HEADER_LEN>()?;
        let (rest, tag) = rest.split_last_chunk_mut::<TAG_LEN>()?;
        let (explicit, text) = rest.split_at_mut_checked(direction.explicit_nonce_len())?;

        let number = direction.sequence.take()?;
        let tls12_aad = tls12_aad(&number, kind, text.len());
        let nonce = number.into_nonce(&direction.iv);
        explicit.copy_from_slice(&nonce[NONCE_LEN - explicit.len()..]);
        *header = [kind, RECORD_VERSION[0], RECORD_VERSION[1], high, low];
        let aad = match direction.version {
            Version::Tls12 => &tls12_aad[..],
            Version::Tls13 => {
                (header[0], *text.last_mut()?) = (APPLICATION_DATA, kind);
                &header[..]
            }
        };
        *tag = direction
            .key
            .with(|key| key.seal_copy(&nonce, aad, start, text))??;
        Some(())
    }
}

pub(super) struct OpeningKey(TrafficKey);

impl OpeningKey {
    pub(super) fn new(version: Version, ciphers: Ciphers, secrets: (u64, Secrets)) -> Option<Self> {
        TrafficKey::new(version, ciphers, secrets).map(Self)
    }

    /// The length of the record that starts with `header`, which is judged at once.
    pub(super) fn record_len(&self, header: &[u8; HEADER_LEN]) -> Result<usize, Alert> {
        let [kind, major, minor, high, low] = *header;
        let len = HEADER_LEN + usize::from(u16::from_be_bytes([high, low]));
        let (kinds, max_len) = match self.0.version {
            Version::Tls12 => (super::ALERT..=APPLICATION_DATA, MAX_RECORD_LEN),
            Version::Tls13 => (
                APPLICATION_DATA..=APPLICATION_DATA,
                HEADER_LEN + MAX_PLAINTEXT + 256,
            ),
        };
        if !kinds.contains(&kind) {
            Err(Alert::UnexpectedMessage)
        } else if self.0.version == Version::Tls12 && [major, minor] != RECORD_VERSION {
            Err(Alert::ProtocolVersion)
        } else if len > max_len {
            Err(Alert::RecordOverflow)
        } else {
            Ok(len)
        }
    }

    /// Opens one whole record, and returns its content type and content.
    pub(super) fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<(u8, &'a [u8]), Alert> {
        let (outer_kind, text) = self.decrypt(record).ok_or(Alert::BadRecordMac)?;
        match self.0.version {
            Version::Tls12 if text.len() <= MAX_PLAINTEXT => Ok((outer_kind, text)),
            // The limit takes in the padding (RFC 8446, section 5.4).
            Version::Tls13 if text.len() <= MAX_PLAINTEXT + 1 => {
                let end = text
                    .iter()
                    .rposition(|&byte| byte != 0)
                    .ok_or(Alert::UnexpectedMessage)?;
                Ok((text[end], &text[..end]))
            }
            _ => Err(Alert::RecordOverflow),
        }
    }

    fn decrypt<'a>(&mut self, record: &'a mut [u8]) -> Option<(u8, &'a [u8])> {
        let direction = &mut self.0;
        let (header, rest) = record.split_first_chunk_mut::<HEADER_LEN>()?;
        let (rest, tag) = rest.split_last_chunk_mut::<TAG_LEN>()?;
        let (explicit, text) = rest.split_at_mut_checked(direction.explicit_nonce_len())?;

        let number = direction.sequence.take()?;
        let tls12_aad = tls12_aad(&number, header[0], text.len());
        let mut nonce = number.into_nonce(&direction.iv);
        nonce[NONCE_LEN - explicit.len()..].copy_from_slice(explicit);
        let aad = match direction.version {
            Version::Tls12 => &tls12_aad[..],
            Version::Tls13 => &header[..],
        };
        let is_right = direction.key.with(|key| key.open(&nonce, aad, text, tag))?;
        is_right.then_some((header[0], text))
    }
}

struct TrafficKey {
    key: LazyKey,
    iv: Zeroizing<[u8; NONCE_LEN]>,
    sequence: Sequence,
    version: Version,
    cipher: Cipher,
}

impl TrafficKey {
    fn new(version: Version, ciphers: Ciphers, (next, secrets): (u64, Secrets)) -> Option<Self> {
        let (cipher, key, iv) = match secrets {
            Secrets::Aes128Gcm { key, iv } => (Cipher::Aes128Gcm, key, iv),
            Secrets::Aes256Gcm { key, iv } => (Cipher::Aes256Gcm, key, iv),
            Secrets::Chacha20Poly1305 { key, iv } => (Cipher::ChaCha20Poly1305, key, iv),
            _ => return None,
        };
        Some(Self {
            key: LazyKey::new(ciphers, cipher, key.as_ref())?,
            iv: Zeroizing::new(iv.as_ref().try_into().ok()?),
            sequence: Sequence { next },
            version,
            cipher,
        })
    }

    fn explicit_nonce_len(&self) -> usize {
        match (self.version, self.cipher) {
            (Version::Tls13, _) | (_, Cipher::ChaCha20Poly1305) => 0,
            _ => EXPLICIT_NONCE_LEN,
        }
    }

    fn overhead(&self) -> Overhead {
        let inner_type_len = usize::from(self.version == Version::Tls13);
        Overhead {
            before: HEADER_LEN + self.explicit_nonce_len(),
            after: inner_type_len + TAG_LEN,
        }
    }
}

struct Sequence {
    next: u64,
}

/// A sequence number that has not been used.
struct SequenceNumber(u64);

impl Sequence {
    /// Fails rather than wrap around.
    fn take(&mut self) -> Option<SequenceNumber> {
        let number = SequenceNumber(self.next);
        self.next = self.next.checked_add(1)?;
        Some(number)
    }
}

impl SequenceNumber {
    /// RFC 8446, section 5.3, and RFC 7905, section 2. RFC 5288 leaves the choice to the sender,
    /// and this is how rustls made the nonce of its Finished under the same key.
    fn into_nonce(self, iv: &[u8; NONCE_LEN]) -> [u8; NONCE_LEN] {
        let mut nonce = *iv;
        for (byte, number) in nonce[NONCE_LEN - 8..].iter_mut().zip(self.0.to_be_bytes()) {
            *byte ^= number;
        }
        nonce
    }
}

/// RFC 5246, section 6.2.3.3.
fn tls12_aad(number: &SequenceNumber, kind: u8, content_len: usize) -> [u8; 13] {
    let mut aad = [kind; 13];
    aad[..8].copy_from_slice(&number.0.to_be_bytes());
    aad[9..11].copy_from_slice(&RECORD_VERSION);
    aad[11..].copy_from_slice(&(content_len as u16).to_be_bytes());
    aad
}

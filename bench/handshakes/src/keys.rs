//! The key schedule and record protection of `TLS_AES_128_GCM_SHA256` (RFC 8446, 7.1 and 5.2).

use crate::hello::vector;
use anyhow::{Context, Result};
use aws_lc_rs::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use std::sync::LazyLock;

pub const RECORD_HEADER_LEN: usize = 5;
pub const APPLICATION_DATA: u8 = 23;
const ZEROS: [u8; SHA256_OUTPUT_LEN] = [0; SHA256_OUTPUT_LEN];

/// A secret of the schedule.
pub struct Secret(hmac::Key);

/// One direction's key.
pub struct Traffic {
    key: LessSafeKey,
    iv: [u8; NONCE_LEN],
    sequence: u32,
}

impl Secret {
    pub fn handshake(shared_secret: &[u8]) -> Self {
        static SALT: LazyLock<Secret> =
            LazyLock::new(|| Secret::new(&ZEROS).extract(&ZEROS).next_salt());
        SALT.extract(shared_secret)
    }

    pub fn master(&self) -> Self {
        self.next_salt().extract(&ZEROS)
    }

    pub fn derive(&self, label: &str, transcript_hash: &[u8]) -> Self {
        Self::new(&self.expand::<SHA256_OUTPUT_LEN>(label, transcript_hash))
    }

    /// The body of the Finished message of the side whose handshake traffic secret this is.
    pub fn finished(&self, transcript_hash: &[u8]) -> hmac::Tag {
        hmac::sign(&self.derive("finished", &[]).0, transcript_hash)
    }

    pub fn traffic(&self) -> Result<Traffic> {
        let key = UnboundKey::new(&AES_128_GCM, &self.expand::<16>("key", &[]))?;
        Ok(Traffic {
            key: LessSafeKey::new(key),
            iv: self.expand("iv", &[]),
            sequence: 0,
        })
    }

    fn new(bytes: &[u8]) -> Self {
        Self(hmac::Key::new(HMAC_SHA256, bytes))
    }

    fn next_salt(&self) -> Self {
        self.derive("derived", digest(&SHA256, &[]).as_ref())
    }

    fn extract(&self, input: &[u8]) -> Self {
        Self::new(hmac::sign(&self.0, input).as_ref())
    }

    /// HKDF-Expand-Label, for at most one block.
    fn expand<const N: usize>(&self, label: &str, context: &[u8]) -> [u8; N] {
        const PREFIX: &[u8] = b"tls13 ";
        let lengths = [0, N as u8, (PREFIX.len() + label.len()) as u8];
        let info = [
            &lengths,
            PREFIX,
            label.as_bytes(),
            &[context.len() as u8],
            context,
            &[1],
        ];
        let block = hmac::sign(&self.0, &info.concat());
        std::array::from_fn(|i| block.as_ref()[i])
    }
}

impl Traffic {
    pub fn seal(&mut self, kind: u8, content: &[u8]) -> Result<Vec<u8>> {
        let mut body = [content, &[kind]].concat();
        let [.., high, low] = (body.len() + AES_128_GCM.tag_len()).to_be_bytes();
        let (header, nonce) = ([APPLICATION_DATA, 3, 3, high, low], self.next_nonce()?);
        self.key
            .seal_in_place_append_tag(nonce, Aad::from(header), &mut body)?;
        Ok(record(APPLICATION_DATA, &body))
    }

    /// Returns the type and the content of a whole record.
    pub fn open<'a>(&mut self, record: &'a mut [u8]) -> Result<(u8, &'a [u8])> {
        let ((header, body), nonce) = (record.split_at_mut(RECORD_HEADER_LEN), self.next_nonce()?);
        let opened = self.key.open_in_place(nonce, Aad::from(header), body);
        let padded = opened.ok().context("a record does not decrypt")?;
        let end = padded
            .iter()
            .rposition(|&byte| byte != 0)
            .context("a record has no type")?;
        Ok((padded[end], &padded[..end]))
    }

    fn next_nonce(&mut self) -> Result<Nonce> {
        let mut nonce = self.iv;
        for (byte, count) in nonce.iter_mut().rev().zip(self.sequence.to_le_bytes()) {
            *byte ^= count;
        }
        self.sequence = self.sequence.checked_add(1).context("too many records")?;
        Ok(Nonce::assume_unique_for_key(nonce))
    }
}

/// A record's header and body.
pub fn record(kind: u8, body: &[u8]) -> Vec<u8> {
    [vec![kind, 3, 3], vector(2, &[body])].concat()
}

//! A client's packet keys, opened up so that a test can count them, and send frames of its own.

use crate::Tls;
use rustls::crypto::CipherSuiteCommon;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::crypto::cipher::{AeadKey, Iv};
use rustls::quic::{Algorithm, HeaderProtectionKey, PacketKey, Tag};
use rustls::{Error, SupportedCipherSuite, Tls13CipherSuite};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MARK: &[u8] = b"<frames>";

/// Stream data whose packet is sent with `frames` in place of all its own.
pub fn as_frames(frames: &[u8]) -> Vec<u8> {
    [MARK, &(frames.len() as u16).to_be_bytes(), frames].concat()
}

pub struct OpenKeys {
    usual: &'static dyn Algorithm,
    made: AtomicUsize,
}

impl OpenKeys {
    /// With a client that prefers `suite`. QUIC needs AES-128 on offer too.
    pub fn of(suite: SupportedCipherSuite) -> (&'static Self, Tls) {
        let usual = suite.tls13().unwrap();
        let keys: &Self = Box::leak(Box::new(Self {
            usual: usual.quic.unwrap(),
            made: 0.into(),
        }));
        let opened: &Tls13CipherSuite = Box::leak(Box::new(Tls13CipherSuite {
            common: CipherSuiteCommon { ..usual.common },
            quic: Some(keys),
            ..*usual
        }));
        let mut provider = default_provider();
        provider.cipher_suites.retain(|other| *other != suite);
        provider.cipher_suites.insert(0, opened.into());
        (keys, Tls::custom(provider, &[suite.version()]))
    }

    /// The keys of this suite so far. Each update makes two.
    pub fn made(&self) -> usize {
        self.made.load(Relaxed)
    }
}

impl Algorithm for OpenKeys {
    fn packet_key(&self, key: AeadKey, iv: Iv) -> Box<dyn PacketKey> {
        self.made.fetch_add(1, Relaxed);
        Box::new(Rewriting(self.usual.packet_key(key, iv)))
    }

    fn header_protection_key(&self, key: AeadKey) -> Box<dyn HeaderProtectionKey> {
        self.usual.header_protection_key(key)
    }

    fn aead_key_len(&self) -> usize {
        self.usual.aead_key_len()
    }
}

struct Rewriting(Box<dyn PacketKey>);

impl PacketKey for Rewriting {
    fn encrypt_in_place(&self, number: u64, header: &[u8], text: &mut [u8]) -> Result<Tag, Error> {
        if let Some(at) = text
            .windows(MARK.len())
            .take(200)
            .position(|bytes| bytes == MARK)
        {
            let (len, rest) = text[at + MARK.len()..].split_first_chunk().unwrap();
            let frames = rest[..u16::from_be_bytes(*len).into()].to_vec();
            text.fill(0);
            text[..frames.len()].copy_from_slice(&frames);
        }
        self.0.encrypt_in_place(number, header, text)
    }

    fn decrypt_in_place<'a>(
        &self,
        number: u64,
        header: &[u8],
        text: &'a mut [u8],
    ) -> Result<&'a [u8], Error> {
        self.0.decrypt_in_place(number, header, text)
    }

    fn tag_len(&self) -> usize {
        self.0.tag_len()
    }

    fn confidentiality_limit(&self) -> u64 {
        self.0.confidentiality_limit()
    }

    fn integrity_limit(&self) -> u64 {
        self.0.integrity_limit()
    }
}

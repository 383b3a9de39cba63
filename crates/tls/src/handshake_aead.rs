//! Our ciphers for the TLS 1.3 records that rustls itself protects (RFC 8446, section 5.2).
//!
//! A key is expanded for one record, on the stack: of the four keys that rustls sets up in a
//! handshake, three usually see one record and one sees none.

use crate::cipher::{Cipher, CipherKey, Ciphers, TAG_LEN};
use rustls::crypto::cipher::{
    AeadKey, InboundOpaqueMessage, InboundPlainMessage, Iv, MessageDecrypter, MessageEncrypter,
    Nonce, OutboundOpaqueMessage, OutboundPlainMessage, PrefixedPayload, Tls13AeadAlgorithm,
    UnsupportedOperationError, make_tls13_aad,
};
use rustls::{ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion, Tls13CipherSuite};

#[derive(Clone, Copy)]
pub(crate) struct HandshakeAead {
    ciphers: Ciphers,
    cipher: Cipher,
    library: &'static dyn Tls13AeadAlgorithm,
}

impl HandshakeAead {
    /// `None` if the cipher of `suite` is left to the library.
    pub(crate) fn new(ciphers: Ciphers, suite: &Tls13CipherSuite) -> Option<Self> {
        let cipher = Cipher::of(suite.common.suite).filter(|&cipher| ciphers.is_ours(cipher))?;
        Some(Self {
            ciphers,
            cipher,
            library: suite.aead_alg,
        })
    }
}

impl Tls13AeadAlgorithm for HandshakeAead {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Box::new(UnexpandedKey(*self, key, iv))
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        Box::new(UnexpandedKey(*self, key, iv))
    }

    fn key_len(&self) -> usize {
        self.library.key_len()
    }

    fn extract_keys(
        &self,
        key: AeadKey,
        iv: Iv,
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        self.library.extract_keys(key, iv)
    }
}

struct UnexpandedKey(HandshakeAead, AeadKey, Iv);

impl UnexpandedKey {
    fn with_key<T>(&self, work: impl FnOnce(&CipherKey) -> T) -> Option<T> {
        let Self(aead, key, _) = self;
        CipherKey::new(aead.ciphers, aead.cipher, key.as_ref())
            .as_ref()
            .map(work)
    }
}

impl MessageEncrypter for UnexpandedKey {
    fn encrypt(
        &mut self,
        message: OutboundPlainMessage<'_>,
        number: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        let len = self.encrypted_payload_len(message.payload.len());
        let mut payload = PrefixedPayload::with_capacity(len);
        payload.extend_from_chunks(&message.payload);
        payload.extend_from_slice(&message.typ.to_array());
        let (nonce, aad) = (Nonce::new(&self.2, number).0, make_tls13_aad(len));
        let tag = self.with_key(|key| key.seal(&nonce, &aad, payload.as_mut()));
        payload.extend_from_slice(&tag.flatten().ok_or(Error::EncryptError)?);
        let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
        Ok(OutboundOpaqueMessage::new(kind, version, payload))
    }

    fn encrypted_payload_len(&self, len: usize) -> usize {
        len + 1 + TAG_LEN
    }
}

impl MessageDecrypter for UnexpandedKey {
    fn decrypt<'a>(
        &mut self,
        mut message: InboundOpaqueMessage<'a>,
        number: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let len = message.payload.len();
        let (nonce, aad) = (Nonce::new(&self.2, number).0, make_tls13_aad(len));
        let parts = message.payload.split_last_chunk_mut::<TAG_LEN>();
        let (text, tag) = parts.ok_or(Error::DecryptError)?;
        if self.with_key(|key| key.open(&nonce, &aad, text, tag)) != Some(true) {
            return Err(Error::DecryptError);
        }
        message.payload.truncate(len - TAG_LEN);
        message.into_tls13_unpadded_message()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_256_GCM_SHA384 as SUITE;

    /// rustls lets others make only keys of 32 bytes. Every handshake in the tests has the other.
    #[test]
    fn records_are_those_of_the_library_and_a_damaged_one_is_refused() {
        let suite = SUITE.tls13().unwrap();
        let (key, iv) = (|| AeadKey::from([7; 32]), || Iv::from([9; 12]));
        let each = Ciphers::available().into_iter();
        for ours in each.filter_map(|ciphers| HandshakeAead::new(ciphers, suite)) {
            for (len, number) in [(1, 0), (36, 1), (700, 2), (16384, u64::MAX)] {
                let plain = vec![len as u8 | 1; len];
                let seal = |by: &dyn Tls13AeadAlgorithm| {
                    let message = OutboundPlainMessage {
                        typ: ContentType::Handshake,
                        version: ProtocolVersion::TLSv1_2,
                        payload: plain[..].into(),
                    };
                    by.encrypter(key(), iv())
                        .encrypt(message, number)
                        .unwrap()
                        .encode()
                };
                let open = |payload: &mut [u8]| {
                    let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
                    let message = InboundOpaqueMessage::new(kind, version, payload);
                    let opened = ours.decrypter(key(), iv()).decrypt(message, number);
                    opened.map(|message| (message.typ, message.payload.to_vec()))
                };
                let record = seal(suite.aead_alg);
                assert_eq!(seal(&ours), record);
                let mut payload = record[5..].to_vec();
                assert_eq!(
                    open(&mut payload.clone()),
                    Ok((ContentType::Handshake, plain))
                );
                assert_eq!(open(&mut payload.clone()[..15]), Err(Error::DecryptError));
                payload[0] ^= 1;
                assert_eq!(open(&mut payload), Err(Error::DecryptError));
            }
        }
    }
}

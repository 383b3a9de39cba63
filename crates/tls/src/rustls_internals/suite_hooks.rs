//! The hooks by which [`MessageEdits`] reach into rustls: a cipher suite's hash, for the transcript, and
//! its AEAD, for the protected flight. That also carries the edit in [`super::early_data`].
//!
//! This leans on two habits of rustls, which the tests against other clients would show broken. It
//! hashes each message in one call, and it starts a record with EncryptedExtensions.
//!
//! rustls's suites are static and are told nothing of the connection, so a handshake lends its
//! edits to its fiber for as long as it is inside rustls.

use super::early_data::limit_tickets;
use crate::ech::{ENCRYPTED_EXTENSIONS, MAX_CONFIGS_LEN, MessageEdits};
use crate::record::{HANDSHAKE, MAX_PLAINTEXT};
use manyshake_os::fiber::with_lent;
use rustls::crypto::CipherSuiteCommon;
use rustls::crypto::cipher::{
    AeadKey, Iv, MessageDecrypter, MessageEncrypter, OutboundChunks, OutboundOpaqueMessage,
    OutboundPlainMessage, Tls13AeadAlgorithm, UnsupportedOperationError,
};
use rustls::crypto::hash::{Context, Hash, HashAlgorithm, Output};
use rustls::crypto::tls13::Hkdf;
use rustls::{
    ConnectionTrafficSecrets, ContentType, Error, SupportedCipherSuite, Tls13CipherSuite,
};
use std::sync::{Mutex, PoisonError};

/// For a configuration with [`wrap`]ped suites. It leaves room in a record for `retry_configs`.
pub(crate) const MAX_FRAGMENT_SIZE: usize = MAX_PLAINTEXT - MAX_CONFIGS_LEN - 8;

/// `suite` with the hooks in it. They do nothing for a handshake without ECH or 0-RTT.
pub(crate) fn wrap(suite: SupportedCipherSuite) -> SupportedCipherSuite {
    // Each of the few static suites is leaked once, however often the configuration is loaded.
    static WRAPPED: Mutex<Vec<[&Tls13CipherSuite; 2]>> = Mutex::new(Vec::new());
    let Some(plain) = suite.tls13() else {
        return suite;
    };
    let mut all = WRAPPED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&[_, wrapped]) = all.iter().find(|[each, _]| std::ptr::eq(*each, plain)) {
        return wrapped.into();
    }
    let hooks: &SuiteHooks = Box::leak(Box::new(SuiteHooks(plain)));
    let wrapped: &Tls13CipherSuite = Box::leak(Box::new(Tls13CipherSuite {
        common: CipherSuiteCommon {
            hash_provider: hooks,
            ..plain.common
        },
        aead_alg: hooks,
        ..*plain
    }));
    all.push([plain, wrapped]);
    wrapped.into()
}

struct SuiteHooks(&'static Tls13CipherSuite);

impl Hash for SuiteHooks {
    fn start(&self) -> Box<dyn Context> {
        Box::new(EditedTranscript {
            inner: self.0.common.hash_provider.start(),
            hkdf: self.0.hkdf_provider,
        })
    }

    fn hash(&self, data: &[u8]) -> Output {
        self.0.common.hash_provider.hash(data)
    }

    fn output_len(&self) -> usize {
        self.0.common.hash_provider.output_len()
    }

    fn algorithm(&self) -> HashAlgorithm {
        self.0.common.hash_provider.algorithm()
    }
}

struct EditedTranscript {
    inner: Box<dyn Context>,
    hkdf: &'static dyn Hkdf,
}

impl Context for EditedTranscript {
    fn update(&mut self, message: &[u8]) {
        let edit = |edits: &mut MessageEdits| {
            let edited = edits.edit(message, &*self.inner, self.hkdf);
            self.inner.update(edited.unwrap_or(message));
        };
        if with_lent(edit).is_none() {
            self.inner.update(message);
        }
    }

    /// rustls forks to hash a binder's part of the hello, and never to add a message of its own.
    fn fork(&self) -> Box<dyn Context> {
        self.inner.fork()
    }

    fn fork_finish(&self) -> Output {
        self.inner.fork_finish()
    }

    fn finish(self: Box<Self>) -> Output {
        self.inner.finish()
    }
}

impl Tls13AeadAlgorithm for SuiteHooks {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Box::new(FlightEncrypter(self.0.aead_alg.encrypter(key, iv)))
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        self.0.aead_alg.decrypter(key, iv)
    }

    fn key_len(&self) -> usize {
        self.0.aead_alg.key_len()
    }

    fn extract_keys(
        &self,
        key: AeadKey,
        iv: Iv,
    ) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        self.0.aead_alg.extract_keys(key, iv)
    }
}

struct FlightEncrypter(Box<dyn MessageEncrypter>);

impl MessageEncrypter for FlightEncrypter {
    fn encrypt(
        &mut self,
        record: OutboundPlainMessage<'_>,
        sequence: u64,
    ) -> Result<OutboundOpaqueMessage, Error> {
        if let (ContentType::Handshake, OutboundChunks::Single(messages)) =
            (record.typ, &record.payload)
            && let Some(tickets) = limit_tickets(messages)
        {
            let payload = tickets[..].into();
            return self
                .0
                .encrypt(OutboundPlainMessage { payload, ..record }, sequence);
        }
        let may_be_flight = sequence == 0 && record.typ == ContentType::Handshake;
        let edited = with_lent(|edits| may_be_flight.then(|| edit_flight(edits, &record))?);
        let Some((&last, rest)) = edited.as_ref().and_then(|all| all.as_ref()?.split_last()) else {
            return self.0.encrypt(record, sequence);
        };
        // The library appends the type. Given the last byte as that, it seals padding too.
        let edited = OutboundPlainMessage {
            typ: last.into(),
            version: record.version,
            payload: rest.into(),
        };
        self.0.encrypt(edited, sequence)
    }

    fn encrypted_payload_len(&self, payload_len: usize) -> usize {
        self.0.encrypted_payload_len(payload_len)
    }
}

/// The TLSInnerPlaintext (RFC 8446, section 5.2) for the record that starts the flight.
fn edit_flight(edits: &mut MessageEdits, record: &OutboundPlainMessage<'_>) -> Option<Vec<u8>> {
    let mut flight = record.payload.to_vec();
    if flight.first() != Some(&ENCRYPTED_EXTENSIONS) {
        return None;
    }
    edits.patch(&mut flight, 0);
    let padding = edits.padding(&flight);
    flight.push(HANDSHAKE);
    flight.resize(flight.len() + padding, 0);
    Some(flight)
}

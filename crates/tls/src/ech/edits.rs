//! What ECH changes in the messages that rustls writes.
//!
//! | Message | When ECH is | Gets |
//! |---|---|---|
//! | HelloRetryRequest | accepted | a confirmation, in an extension (RFC 9849, section 7.2.1) |
//! | ServerHello | accepted | a confirmation, in its random (section 7.2) |
//! | EncryptedExtensions | rejected | `retry_configs` (section 7.1) |
//!
//! Each is edited as it enters the transcript, and the edit is kept until it goes out.

use super::{ENCRYPTED_CLIENT_HELLO, extension, message, vector};
use crate::ClientHello;
use crate::hello::{MESSAGE_HEADER_LEN, VERSION_AND_RANDOM_LEN, WireReader};
use crate::record::MAX_PLAINTEXT;
use rustls::crypto::hash::Context;
use rustls::crypto::tls13::{Hkdf, expand};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const SERVER_HELLO: u8 = 2;
pub(crate) const ENCRYPTED_EXTENSIONS: u8 = 8;
const FINISHED: u8 = 20;

/// Where either hello has its random.
const RANDOM: Range<usize> = MESSAGE_HEADER_LEN + 2..MESSAGE_HEADER_LEN + VERSION_AND_RANDOM_LEN;
/// The random that marks a HelloRetryRequest (RFC 8446, section 4.1.3).
const RETRY_RANDOM: &[u8; 32] = b"\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\
    \xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";
const CONFIRMATION_LEN: usize = 8;

/// Room for EncryptedExtensions with the longest ALPN name, and for Finished.
const RESUMED_FLIGHT_LEN: usize = 384;
/// Room for an RSA-4096 signature, and for the fixed parts of the messages about certificates.
const PROOF_LEN: usize = 640;

pub(crate) struct MessageEdits {
    outcome: EchOutcome,
    /// Messages as rustls wrote them and as they are in the transcript, the oldest first.
    unsent: VecDeque<(Vec<u8>, Vec<u8>)>,
}

enum EchOutcome {
    Accepted {
        /// The inner hello's.
        random: Vec<u8>,
        /// A HelloRetryRequest has had no answer yet.
        is_retrying: bool,
        credentials_len: usize,
    },
    Rejected {
        retry_configs: Arc<[u8]>,
    },
}

impl MessageEdits {
    pub fn accepted(inner: &ClientHello, credentials_len: usize) -> Self {
        Self::new(EchOutcome::Accepted {
            random: random_of(inner),
            is_retrying: false,
            credentials_len,
        })
    }

    pub fn rejected(retry_configs: Arc<[u8]>) -> Self {
        Self::new(EchOutcome::Rejected { retry_configs })
    }

    fn new(outcome: EchOutcome) -> Self {
        let unsent = VecDeque::new();
        Self { outcome, unsent }
    }

    pub fn is_accepted(&self) -> bool {
        matches!(self.outcome, EchOutcome::Accepted { .. })
    }

    pub fn is_retrying(&self) -> bool {
        matches!(self.outcome, EchOutcome::Accepted { is_retrying, .. } if is_retrying)
    }

    /// Goes on with the second inner hello.
    pub fn follow(&mut self, inner: &ClientHello) {
        if let EchOutcome::Accepted {
            credentials_len, ..
        } = self.outcome
        {
            self.outcome = Self::accepted(inner, credentials_len).outcome;
        }
    }

    /// What is to enter `transcript` in place of the whole message `original`, if not that itself.
    pub fn edit(
        &mut self,
        original: &[u8],
        transcript: &dyn Context,
        hkdf: &dyn Hkdf,
    ) -> Option<&[u8]> {
        let edited = match (&mut self.outcome, *original.first()?) {
            (EchOutcome::Rejected { retry_configs }, ENCRYPTED_EXTENSIONS) => {
                with_extension(original, 0, retry_configs)?
            }
            (
                EchOutcome::Accepted {
                    random,
                    is_retrying,
                    ..
                },
                SERVER_HELLO,
            ) => {
                *is_retrying = original.get(RANDOM)? == RETRY_RANDOM;
                let (mut edited, end, label) = if *is_retrying {
                    let edited = retry_with_blank(original)?;
                    let end = edited.len();
                    (edited, end, "tls13 hrr ech accept confirmation")
                } else {
                    (original.into(), RANDOM.end, "tls13 ech accept confirmation")
                };
                let place = end - CONFIRMATION_LEN..end;
                edited[place.clone()].fill(0);
                let confirmation = confirmation(transcript, &edited, hkdf, random, label);
                edited[place].copy_from_slice(&confirmation);
                edited
            }
            _ => return None,
        };
        self.unsent.push_back((original.into(), edited));
        self.unsent.back().map(|(_, edited)| &edited[..])
    }

    /// Makes the same edits in the messages that start at `start`.
    pub fn patch(&mut self, output: &mut Vec<u8>, mut start: usize) {
        while let Some((original, edited)) = self
            .unsent
            .pop_front_if(|(original, _)| output[start..].starts_with(original))
        {
            let (place, len) = (start..start + original.len(), edited.len());
            output.splice(place, edited);
            start += len;
        }
    }

    /// How many zeros make the server's first protected record as long for one site as for any
    /// other (section 6.1.3).
    pub fn padding(&self, flight: &[u8]) -> usize {
        let EchOutcome::Accepted {
            credentials_len, ..
        } = self.outcome
        else {
            return 0;
        };
        let mut messages = WireReader(flight);
        let first = messages.take(1).and_then(|_| messages.vector::<3>());
        let len = match (first, messages.0) {
            (Some(_), [FINISHED, ..]) => RESUMED_FLIGHT_LEN,
            _ => RESUMED_FLIGHT_LEN + PROOF_LEN + credentials_len,
        };
        len.min(MAX_PLAINTEXT).saturating_sub(flight.len())
    }
}

fn random_of(hello: &ClientHello) -> Vec<u8> {
    hello.message().get(RANDOM).unwrap_or_default().into()
}

fn confirmation(
    transcript: &dyn Context,
    blanked: &[u8],
    hkdf: &dyn Hkdf,
    random: &[u8],
    label: &str,
) -> [u8; CONFIRMATION_LEN] {
    let mut transcript = transcript.fork();
    transcript.update(blanked);
    // HKDF-Expand-Label (RFC 8446, section 7.1).
    let info = [
        &(CONFIRMATION_LEN as u16).to_be_bytes()[..],
        &vector::<1>(label.as_bytes()),
        &vector::<1>(transcript.finish().as_ref()),
    ];
    expand(&*hkdf.extract_from_secret(None, random), &info)
}

fn retry_with_blank(retry: &[u8]) -> Option<Vec<u8>> {
    const SUITE_AND_COMPRESSION_LEN: usize = 3;
    let session_id_len = usize::from(*retry.get(RANDOM.end)?);
    let fields_len = VERSION_AND_RANDOM_LEN + 1 + session_id_len + SUITE_AND_COMPRESSION_LEN;
    with_extension(retry, fields_len, &[0; CONFIRMATION_LEN])
}

/// Adds ours to the extensions that follow the first `fields_len` bytes of a message's body.
fn with_extension(original: &[u8], fields_len: usize, data: &[u8]) -> Option<Vec<u8>> {
    let mut reader = WireReader(original);
    let kind = reader.take(MESSAGE_HEADER_LEN)?[0];
    let fields = reader.take(fields_len)?;
    let ours = extension(ENCRYPTED_CLIENT_HELLO, data);
    let extensions = vector::<2>(&[reader.vector::<2>()?.0, &ours].concat());
    Some(message(kind, &[fields, &extensions].concat()))
}

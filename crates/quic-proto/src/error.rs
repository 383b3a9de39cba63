//! Why we close a connection (RFC 9000, section 20.1).

use std::borrow::Cow;

pub(crate) const INTERNAL_ERROR: u64 = 0x1;
pub(crate) const CONNECTION_REFUSED: u64 = 0x2;
pub(crate) const FLOW_CONTROL_ERROR: u64 = 0x3;
pub(crate) const STREAM_LIMIT_ERROR: u64 = 0x4;
pub(crate) const STREAM_STATE_ERROR: u64 = 0x5;
pub(crate) const FINAL_SIZE_ERROR: u64 = 0x6;
pub(crate) const FRAME_ENCODING_ERROR: u64 = 0x7;
pub(crate) const TRANSPORT_PARAMETER_ERROR: u64 = 0x8;
pub(crate) const CONNECTION_ID_LIMIT_ERROR: u64 = 0x9;
const PROTOCOL_VIOLATION: u64 = 0xa;
pub(crate) const INVALID_TOKEN: u64 = 0xb;
pub(crate) const APPLICATION_ERROR: u64 = 0xc;
pub(crate) const CRYPTO_BUFFER_EXCEEDED: u64 = 0xd;
pub(crate) const KEY_UPDATE_ERROR: u64 = 0xe;
pub(crate) const AEAD_LIMIT_REACHED: u64 = 0xf;
const FIRST_CRYPTO_ERROR: u64 = 0x100;

/// An error of the transport or of TLS.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason} (QUIC error {code:#x})")]
pub struct TransportError {
    /// Its number.
    pub code: u64,
    /// The peer is told this.
    pub reason: Cow<'static, str>,
}

/// The TLS alert that a transport error's `code` stands for.
pub(crate) fn alert_of(code: u64) -> Option<u8> {
    code.checked_sub(FIRST_CRYPTO_ERROR)?.try_into().ok()
}

impl TransportError {
    pub(crate) const fn new(code: u64, reason: &'static str) -> Self {
        Self {
            code,
            reason: Cow::Borrowed(reason),
        }
    }

    /// A TLS alert, as RFC 9001 has it sent in section 4.8.
    pub fn alert(alert: u8, reason: String) -> Self {
        Self {
            code: FIRST_CRYPTO_ERROR + u64::from(alert),
            reason: reason.into(),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, TransportError>;

pub(crate) fn fail<T>(code: u64, reason: &'static str) -> Result<T> {
    Err(TransportError::new(code, reason))
}

pub(crate) fn violation<T>(reason: &'static str) -> Result<T> {
    fail(PROTOCOL_VIOLATION, reason)
}

//! Collects a ClientHello from whatever pieces it comes in, and reads what choosing a site needs.
//!
//! rustls parses the same bytes again and has the last word on whether they are valid.

use crate::record::{Alert, HANDSHAKE, HEADER_LEN, MAX_PLAINTEXT};
use rustls::{NamedGroup, ProtocolVersion, SignatureScheme};
use std::ops::Range;

/// The longest handshake message that rustls takes.
pub(crate) const MAX_BODY_LEN: usize = 0xffff;
pub(crate) const MESSAGE_HEADER_LEN: usize = 4;
pub(crate) const VERSION_AND_RANDOM_LEN: usize = 2 + 32;
pub(crate) const CLIENT_HELLO: u8 = 1;
pub(crate) const ACME_PROTOCOL: &[u8] = b"acme-tls/1";

/// Why the first bytes of a connection are no ClientHello.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HelloError {
    /// They look like an HTTP request.
    #[error("plain HTTP was sent to the TLS port")]
    PlainHttp,
    /// They are not TLS.
    #[error("the client does not speak TLS")]
    NotTls,
    /// They offer only versions that RFC 8996 has retired.
    #[error("TLS 1.2 is the oldest that is served")]
    OldVersion,
    /// They start as TLS, and break its rules.
    #[error("malformed ClientHello")]
    Malformed(Alert),
}

impl HelloError {
    /// What to tell a client that speaks TLS.
    pub fn alert(self) -> Option<Alert> {
        match self {
            Self::PlainHttp | Self::NotTls => None,
            Self::OldVersion => Some(Alert::ProtocolVersion),
            Self::Malformed(alert) => Some(alert),
        }
    }
}

/// The part of a ClientHello that has arrived.
#[derive(Default)]
pub struct ClientHelloReader {
    header: [u8; HEADER_LEN],
    header_len: usize,
    /// Bytes still to come in the current record.
    record_left: usize,
    message: Vec<u8>,
    takes_any_version: bool,
}

impl ClientHelloReader {
    /// For a hello that may be for another server, which may speak older versions than we do.
    pub fn for_any_version() -> Self {
        Self {
            takes_any_version: true,
            ..Self::default()
        }
    }

    /// Whether it has been given no byte yet.
    pub fn is_empty(&self) -> bool {
        self.header_len == 0 && self.record_left == 0 && self.message.is_empty()
    }

    /// Takes bytes from the front of `input`, and none beyond the end of the hello.
    pub fn push(&mut self, input: &mut &[u8]) -> Result<Option<ClientHello>, HelloError> {
        while let Some((&first, rest)) = input.split_first() {
            if self.record_left == 0 {
                *input = rest;
                self.push_header_byte(first)?;
                continue;
            }
            let (piece, rest) = input.split_at(self.record_left.min(input.len()));
            *input = rest;
            self.record_left -= piece.len();
            self.message.extend_from_slice(piece);
            if self.is_complete()? {
                let message = std::mem::take(&mut self.message);
                return ClientHello::read(message, self.takes_any_version).map(Some);
            }
        }
        Ok(None)
    }

    fn push_header_byte(&mut self, byte: u8) -> Result<(), HelloError> {
        self.header[self.header_len] = byte;
        self.header_len += 1;
        let is_first = self.message.is_empty();
        match self.header[..self.header_len] {
            [HANDSHAKE] | [HANDSHAKE, 3] | [HANDSHAKE, 3, _] | [HANDSHAKE, 3, _, _] => Ok(()),
            [HANDSHAKE, 3, _, high, low] => {
                self.header_len = 0;
                self.record_left = usize::from(u16::from_be_bytes([high, low]));
                match self.record_left {
                    0 => Err(HelloError::Malformed(Alert::DecodeError)),
                    1..=MAX_PLAINTEXT => Ok(()),
                    _ => Err(HelloError::Malformed(Alert::RecordOverflow)),
                }
            }
            // The first letter of a method, HTTP/2's "PRI" among them.
            [b'C' | b'D' | b'G' | b'H' | b'O' | b'P' | b'T'] if is_first => {
                Err(HelloError::PlainHttp)
            }
            _ if is_first => Err(HelloError::NotTls),
            _ => Err(HelloError::Malformed(Alert::UnexpectedMessage)),
        }
    }

    fn is_complete(&self) -> Result<bool, HelloError> {
        let Some(&[kind, a, b, c]) = self.message.first_chunk() else {
            return Ok(false);
        };
        let body_len = u32::from_be_bytes([0, a, b, c]) as usize;
        if body_len > MAX_BODY_LEN {
            return Err(HelloError::Malformed(Alert::DecodeError));
        }
        // Keys change after the hello, so it must end its record (RFC 8446, section 5.1).
        let len = MESSAGE_HEADER_LEN + body_len;
        if kind != CLIENT_HELLO || self.message.len() + self.record_left > len {
            return Err(HelloError::Malformed(Alert::UnexpectedMessage));
        }
        Ok(self.message.len() == len)
    }
}

/// A whole ClientHello.
#[derive(Debug, Default)]
pub struct ClientHello {
    message: Vec<u8>,
    server_name: Option<String>,
    lists_versions: bool,
    /// Of those that are known, as on the wire.
    newest_version: [u8; 2],
    offers_tls13: bool,
    is_challenge: bool,
    has_ticket: bool,
    /// The groups that it supports, as they are on the wire.
    groups: Vec<[u8; 2]>,
    /// Where the message lists the signature schemes that it takes.
    schemes: Range<usize>,
    /// The first few groups that it carries a key share for.
    shares: Vec<NamedGroup>,
}

impl ClientHello {
    /// The host name that the client asks for, as it wrote it.
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// The message, with its header of four bytes.
    pub fn message(&self) -> &[u8] {
        &self.message
    }

    /// Names the connection in logs. It is a hash of the client's random, and so no secret.
    pub fn session_id(&self) -> [u8; 16] {
        let random = self
            .message
            .get(MESSAGE_HEADER_LEN + 2..MESSAGE_HEADER_LEN + 34);
        let hash = <sha2::Sha256 as sha2::Digest>::digest(random.unwrap_or_default());
        std::array::from_fn(|position| hash[position])
    }

    /// Whether it offers just the protocol with which an ACME authority validates (RFC 8737).
    pub fn is_challenge(&self) -> bool {
        self.is_challenge
    }

    /// Whether it asks to resume a session.
    pub(crate) fn has_ticket(&self) -> bool {
        self.has_ticket
    }

    /// The version of the handshake, if that succeeds.
    pub(crate) fn version(&self) -> ProtocolVersion {
        match self.offers_tls13 {
            true => ProtocolVersion::TLSv1_3,
            false => ProtocolVersion::TLSv1_2,
        }
    }

    pub(crate) fn has_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub(crate) fn supports(&self, group: NamedGroup) -> bool {
        self.groups.contains(&u16::from(group).to_be_bytes())
    }

    pub(crate) fn takes_signature(&self, scheme: SignatureScheme) -> bool {
        let list = self.message.get(self.schemes.clone()).unwrap_or_default();
        list.as_chunks()
            .0
            .contains(&u16::from(scheme).to_be_bytes())
    }

    /// Whether a TLS 1.3 handshake in `group` needs no HelloRetryRequest.
    pub(crate) fn has_share(&self, group: NamedGroup) -> bool {
        self.offers_tls13 && self.shares.contains(&group)
    }

    /// The hello in as few records as it fits.
    pub(crate) fn to_records(&self) -> Vec<u8> {
        let mut records = Vec::with_capacity(self.message.len() + HEADER_LEN);
        for piece in self.message.chunks(MAX_PLAINTEXT) {
            records.extend([HANDSHAKE, 3, 1]);
            records.extend((piece.len() as u16).to_be_bytes());
            records.extend_from_slice(piece);
        }
        records
    }

    /// Reads a handshake message, with its header of four bytes.
    pub fn parse(message: Vec<u8>) -> Result<Self, HelloError> {
        Self::read(message, false)
    }

    fn read(message: Vec<u8>, takes_any_version: bool) -> Result<Self, HelloError> {
        let mut hello = Self::default();
        hello
            .read_body(WireReader(&message))
            .ok_or(HelloError::Malformed(Alert::DecodeError))?;
        if !takes_any_version {
            hello.check_version()?;
        }
        Ok(Self { message, ..hello })
    }

    /// RFC 8996, section 5. rustls would complain of a missing extension instead.
    pub fn check_version(&self) -> Result<(), HelloError> {
        match !self.lists_versions && self.newest_version < [3, 3] {
            true => Err(HelloError::OldVersion),
            false => Ok(()),
        }
    }

    /// The name of the newest version that it offers.
    pub fn newest_version(&self) -> &'static str {
        match self.newest_version {
            [3, 0] => "SSL 3.0",
            [3, 1] => "TLS 1.0",
            [3, 2] => "TLS 1.1",
            [3, 4] if self.offers_tls13 => "TLS 1.3",
            [3, _] => "TLS 1.2",
            _ => "an unknown version",
        }
    }

    /// RFC 8446, section 4.1.2.
    fn read_body(&mut self, mut body: WireReader<'_>) -> Option<()> {
        const SIGNATURE_ALGORITHMS: usize = 13;
        let start = body.0.as_ptr().addr();
        body.take(MESSAGE_HEADER_LEN)?;
        self.newest_version = *body.take(VERSION_AND_RANDOM_LEN)?.first_chunk()?;
        let _session_id = body.vector::<1>()?;
        let _cipher_suites = body.vector::<2>()?;
        let _compression_methods = body.vector::<1>()?;
        // Before TLS 1.3 the extensions may be left out altogether.
        let mut extensions = if body.0.is_empty() {
            body
        } else {
            body.vector::<2>()?
        };
        while !extensions.0.is_empty() {
            let (kind, data) = (extensions.number::<2>()?, extensions.vector::<2>()?);
            if kind == SIGNATURE_ALGORITHMS {
                // The list follows its length.
                let offset = data.0.as_ptr().addr() - start;
                self.schemes = offset + 2..offset + data.0.len();
            }
            self.read_extension(kind, data)?;
        }
        Some(())
    }

    fn read_extension(&mut self, kind: usize, mut data: WireReader<'_>) -> Option<()> {
        const SERVER_NAME: usize = 0;
        const SUPPORTED_GROUPS: usize = 10;
        const ALPN: usize = 16;
        const SESSION_TICKET: usize = 35;
        const PRE_SHARED_KEY: usize = 41;
        const SUPPORTED_VERSIONS: usize = 43;
        const KEY_SHARE: usize = 51;
        const MOST_SHARES: usize = 16;
        match kind {
            // RFC 6066, section 3. Host names are type 0, and no other type was ever defined.
            SERVER_NAME => {
                let mut names = data.vector::<2>()?;
                if names.number::<1>()? == 0 {
                    self.server_name = str::from_utf8(names.vector::<2>()?.0).ok().map(Into::into);
                }
            }
            SUPPORTED_GROUPS => self.groups = data.vector::<2>()?.0.as_chunks().0.to_vec(),
            // Two lengths come before the first protocol's name.
            ALPN => self.is_challenge = data.0.get(3..) == Some(ACME_PROTOCOL),
            SESSION_TICKET | PRE_SHARED_KEY => self.has_ticket |= !data.0.is_empty(),
            SUPPORTED_VERSIONS => {
                self.lists_versions = true;
                let versions = data.vector::<1>()?.0.as_chunks().0.iter().copied();
                let known = versions.filter(|version| matches!(version, [3, ..=4]));
                self.newest_version = known.max().unwrap_or_default();
                self.offers_tls13 = self.newest_version == [3, 4];
            }
            KEY_SHARE => {
                let mut shares = data.vector::<2>()?;
                while !shares.0.is_empty() && self.shares.len() < MOST_SHARES {
                    self.shares
                        .push(NamedGroup::from(shares.number::<2>()? as u16));
                    shares.vector::<2>()?;
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// Reads TLS's presentation language from the front of a slice.
pub(crate) struct WireReader<'a>(pub &'a [u8]);

impl<'a> WireReader<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn number<const BYTES: usize>(&mut self) -> Option<usize> {
        Some(
            self.take(BYTES)?
                .iter()
                .fold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    }

    pub fn vector<const LENGTH_BYTES: usize>(&mut self) -> Option<Self> {
        let len = self.number::<LENGTH_BYTES>()?;
        self.take(len).map(Self)
    }
}

#[cfg(test)]
mod tests;

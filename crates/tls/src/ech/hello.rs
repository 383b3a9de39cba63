//! Reads the outer hello, and rebuilds the inner one (RFC 9849, section 5).

use super::{ENCRYPTED_CLIENT_HELLO, message, vector};
use crate::ClientHello;
use crate::hello::{CLIENT_HELLO, MESSAGE_HEADER_LEN, VERSION_AND_RANDOM_LEN, WireReader};
use crate::record::Alert::{self, DecodeError, IllegalParameter};

const SUPPORTED_VERSIONS: u16 = 43;
const OUTER_EXTENSIONS: u16 = 0xfd00;
const OUTER: u8 = 0;
const INNER: u8 = 1;

/// A hello from the network that offers ECH.
pub(super) struct OuterHello<'a> {
    pub offer: EchOffer<'a>,
    body: &'a [u8],
    fields: HelloFields<'a>,
    /// Where in `body` the payload ends.
    payload_end: usize,
}

/// The outer form of the extension.
pub(super) struct EchOffer<'a> {
    /// HPKE's KDF and AEAD.
    pub suite: [u8; 4],
    pub config_id: u8,
    pub enc: &'a [u8],
    pub payload: &'a [u8],
}

impl<'a> OuterHello<'a> {
    /// `None` if the hello has no such extension. Whether it is valid is then for rustls to say.
    pub fn parse(message: &'a [u8]) -> Result<Option<Self>, Alert> {
        let body = message.get(MESSAGE_HEADER_LEN..).unwrap_or_default();
        let Some((fields, behind)) = HelloFields::parse(body) else {
            return Ok(None);
        };
        let mut extensions = fields.extensions;
        let Some(found) = extensions.find(|each| each.kind == ENCRYPTED_CLIENT_HELLO) else {
            return Ok(None);
        };
        // rustls will not see this hello if its payload opens.
        if !behind.is_empty() {
            return Err(DecodeError);
        }
        fields.extensions.check()?;
        let offer = match found.data.split_first().ok_or(DecodeError)? {
            (&OUTER, data) => EchOffer::parse(WireReader(data)).ok_or(DecodeError)?,
            _ => return Err(IllegalParameter),
        };
        Ok(Some(Self {
            offer,
            body,
            fields,
            payload_end: body.len() - extensions.0.len(),
        }))
    }

    /// Section 5.2.
    pub fn aad(&self) -> Vec<u8> {
        let mut aad = self.body.to_vec();
        aad[self.payload_end - self.offer.payload.len()..self.payload_end].fill(0);
        aad
    }

    /// Decodes the plaintext of the payload (section 5.1), and checks it (section 7.1).
    pub fn inner(&self, encoded: &[u8]) -> Result<ClientHello, Alert> {
        let (fields, padding) = HelloFields::parse(encoded).ok_or(DecodeError)?;
        if !fields.session_id.is_empty() || padding.iter().any(|&byte| byte != 0) {
            return Err(IllegalParameter);
        }
        let extensions = self.expand(fields.extensions)?;
        check_inner(ExtensionList(&extensions), fields.extensions)?;
        let body = [
            fields.version_and_random,
            &vector::<1>(self.fields.session_id),
            fields.suites_and_compression,
            &vector::<2>(&extensions),
        ];
        ClientHello::parse(message(CLIENT_HELLO, &body.concat())).map_err(|_| DecodeError)
    }

    /// One pass over the outer extensions finds all that are named (appendix A). None is copied
    /// twice and the payload's own never, so the inner hello is shorter than the outer one.
    fn expand(&self, mut encoded: ExtensionList<'_>) -> Result<Vec<u8>, Alert> {
        let mut expanded = Vec::with_capacity(self.body.len());
        let mut unused = Some(self.fields.extensions);
        for extension in &mut encoded {
            if extension.kind != OUTER_EXTENSIONS {
                expanded.extend_from_slice(extension.whole);
                continue;
            }
            let mut outer = unused.take().ok_or(IllegalParameter)?;
            for kind in numbers(extension.data)? {
                let named = outer.find(|each| each.kind == kind);
                let named = named.filter(|_| kind != ENCRYPTED_CLIENT_HELLO);
                expanded.extend_from_slice(named.ok_or(IllegalParameter)?.whole);
            }
        }
        encoded.0.is_empty().then_some(expanded).ok_or(DecodeError)
    }
}

impl<'a> EchOffer<'a> {
    fn parse(mut data: WireReader<'a>) -> Option<Self> {
        let offer = Self {
            suite: data.take(4)?.try_into().ok()?,
            config_id: data.number::<1>()? as u8,
            enc: data.vector::<2>()?.0,
            payload: data.vector::<2>()?.0,
        };
        (data.0.is_empty() && !offer.payload.is_empty()).then_some(offer)
    }
}

fn check_inner(expanded: ExtensionList<'_>, encoded: ExtensionList<'_>) -> Result<(), Alert> {
    const TLS13: u16 = 0x0304;
    expanded.check()?;
    let mut versions = numbers(expanded.get(SUPPORTED_VERSIONS).ok_or(IllegalParameter)?)?;
    let is_tls13 = match encoded.get(SUPPORTED_VERSIONS) {
        Some(_) => versions.all(|version| version >= TLS13),
        // The RFC would refuse TLS 1.2 here too, but by default OpenSSL 4.0 refers to an outer list
        // that has it. No site would choose it over TLS 1.3.
        None => versions.any(|version| version == TLS13),
    };
    let is_marked = expanded.get(ENCRYPTED_CLIENT_HELLO) == Some(&[INNER]);
    (is_tls13 && is_marked)
        .then_some(())
        .ok_or(IllegalParameter)
}

/// An extension's data that is a `uint16 list<2..254>`.
fn numbers(data: &[u8]) -> Result<impl Iterator<Item = u16>, Alert> {
    let (&len, list) = data.split_first().ok_or(DecodeError)?;
    match list.as_chunks() {
        (pairs @ [_, ..], []) if usize::from(len) == list.len() => {
            Ok(pairs.iter().copied().map(u16::from_be_bytes))
        }
        _ => Err(DecodeError),
    }
}

/// The body of a ClientHello.
struct HelloFields<'a> {
    version_and_random: &'a [u8],
    session_id: &'a [u8],
    /// With their lengths.
    suites_and_compression: &'a [u8],
    extensions: ExtensionList<'a>,
}

impl<'a> HelloFields<'a> {
    /// Also returns what lies behind the hello.
    fn parse(body: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut body = WireReader(body);
        let version_and_random = body.take(VERSION_AND_RANDOM_LEN)?;
        let session_id = body.vector::<1>()?.0;
        let from_suites = body.0;
        body.vector::<2>()?;
        body.vector::<1>()?;
        let fields = Self {
            version_and_random,
            session_id,
            suites_and_compression: &from_suites[..from_suites.len() - body.0.len()],
            extensions: match body.0 {
                [] => ExtensionList(&[]),
                _ => ExtensionList(body.vector::<2>()?.0),
            },
        };
        Some((fields, body.0))
    }
}

/// Yields extensions as long as they are whole, and keeps the rest.
#[derive(Clone, Copy)]
struct ExtensionList<'a>(&'a [u8]);

struct Extension<'a> {
    kind: u16,
    data: &'a [u8],
    whole: &'a [u8],
}

impl<'a> ExtensionList<'a> {
    fn get(mut self, kind: u16) -> Option<&'a [u8]> {
        self.find(|each| each.kind == kind).map(|each| each.data)
    }

    /// None may come twice (RFC 8446, section 4.2), and `ech_outer_extensions` not at all.
    fn check(self) -> Result<(), Alert> {
        let mut seen = vec![0u64; (1 << u16::BITS) / 64];
        for Extension { kind, .. } in self {
            let (word, bit) = (&mut seen[usize::from(kind / 64)], 1 << (kind % 64));
            if *word & bit != 0 || kind == OUTER_EXTENSIONS {
                return Err(IllegalParameter);
            }
            *word |= bit;
        }
        Ok(())
    }
}

impl<'a> Iterator for ExtensionList<'a> {
    type Item = Extension<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut reader = WireReader(self.0);
        let (kind, data) = (reader.number::<2>()? as u16, reader.vector::<2>()?.0);
        let whole = self.0.split_off(..self.0.len() - reader.0.len())?;
        Some(Extension { kind, data, whole })
    }
}

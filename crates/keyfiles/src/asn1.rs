//! Splits BER into elements, without copying or judging their contents.
//!
//! The typed decoders of the `der` family refuse a whole file over a field that a server never
//! reads, refuse the indefinite lengths that some PKCS#12 exporters write, and copy secrets into
//! buffers that are not wiped. So structures are walked here, and single fields go to them.

use const_oid::ObjectIdentifier;
use zeroize::Zeroizing;

pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const ENUMERATED: u8 = 0x0a;
pub const UTC_TIME: u8 = 0x17;
pub const GENERALIZED_TIME: u8 = 0x18;
pub const BMP_STRING: u8 = 0x1e;
pub const SEQUENCE: u8 = 0x30;
pub const EXPLICIT_0: u8 = 0xa0;
pub const EXPLICIT_3: u8 = 0xa3;

const CONSTRUCTED: u8 = 0x20;
const MAX_DEPTH: u8 = 24;

/// One tag, length and value.
#[derive(Clone, Copy)]
pub struct Tlv<'a> {
    pub tag: u8,
    pub value: &'a [u8],
    /// The whole encoding, header included.
    pub raw: &'a [u8],
}

impl<'a> Tlv<'a> {
    /// The element that `bytes` starts with.
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        Some(split(bytes, MAX_DEPTH)?.0)
    }

    /// The first element of `bytes`, and what follows it.
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        split(bytes, MAX_DEPTH)
    }

    /// The elements that make up the value, if it is nothing but elements.
    pub fn children(self) -> Option<Vec<Self>> {
        let mut children = Vec::new();
        let mut rest = self.value;
        while !rest.is_empty() {
            let (child, after) = Self::split(rest)?;
            children.push(child);
            rest = after;
        }
        Some(children)
    }

    /// The first element of the value: what an explicit tag or an OCTET STRING wraps.
    pub fn inner(self) -> Option<Self> {
        Self::first(self.value)
    }

    /// The parts of a SEQUENCE of an OID and an optional value, such as an AlgorithmIdentifier.
    pub fn typed(self) -> Option<(ObjectIdentifier, Option<Self>)> {
        let (oid, rest) = Self::split(self.value)?;
        Some((oid.oid()?, Self::first(rest)))
    }

    pub fn oid(self) -> Option<ObjectIdentifier> {
        (self.tag == OID).then(|| ObjectIdentifier::from_bytes(self.value).ok())?
    }

    /// The length in bits of a positive INTEGER that is not secret.
    pub fn significant_bits(self) -> Option<usize> {
        let zeros = self.value.iter().position(|&byte| byte != 0)?;
        Some(8 * (self.value.len() - zeros) - self.value.get(zeros)?.leading_zeros() as usize)
    }

    /// The bytes of a BIT STRING that has no unused bits.
    pub fn bits(self) -> Option<&'a [u8]> {
        self.value.strip_prefix(&[0])
    }

    /// The bytes of an OCTET STRING, which BER may cut into pieces (X.690 section 8.7.3).
    pub fn octets(self) -> Option<Zeroizing<Vec<u8>>> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(self.value.len()));
        self.append_octets(&mut bytes, MAX_DEPTH)?;
        Some(bytes)
    }

    fn append_octets(self, bytes: &mut Vec<u8>, depth: u8) -> Option<()> {
        if self.tag & CONSTRUCTED == 0 {
            bytes.extend_from_slice(self.value);
            return Some(());
        }
        let depth = depth.checked_sub(1)?;
        let mut pieces = self.children()?.into_iter();
        pieces.try_for_each(|piece| piece.append_octets(bytes, depth))
    }
}

fn split(bytes: &[u8], depth: u8) -> Option<(Tlv<'_>, &[u8])> {
    let (&[tag, length], body) = bytes.split_first_chunk()?;
    let (value, rest) = match length {
        0..0x80 => body.split_at_checked(length.into())?,
        0x80 if tag & CONSTRUCTED != 0 => split_indefinite(body, depth.checked_sub(1)?)?,
        0x81..=0x84 => {
            let (digits, body) = body.split_at_checked((length & 0x7f).into())?;
            body.split_at_checked(digits.iter().fold(0, |n, &d| n << 8 | usize::from(d)))?
        }
        _ => return None,
    };
    let raw = bytes.get(..bytes.len() - rest.len())?;
    Some((Tlv { tag, value, raw }, rest))
}

/// A value of indefinite length runs up to two zero bytes (X.690 section 8.1.3.6).
fn split_indefinite(body: &[u8], depth: u8) -> Option<(&[u8], &[u8])> {
    let mut rest = body;
    loop {
        if let Some(after) = rest.strip_prefix(&[0, 0]) {
            return Some((body.get(..body.len() - rest.len())?, after));
        }
        rest = split(rest, depth)?.1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_an_octet_string_of_indefinite_length() {
        let ber = [0x24, 0x80, 4, 2, 0, 0, 0x24, 0x80, 4, 1, 7, 0, 0, 0, 0, 9];
        let (element, rest) = Tlv::split(&ber).unwrap();
        assert_eq!(*element.octets().unwrap(), [0, 0, 7]);
        assert_eq!(rest, [9]);
    }

    #[test]
    fn endless_nesting_does_not_overflow_the_stack() {
        assert!(Tlv::first(&[0x30, 0x80].repeat(1 << 20)).is_none());
    }
}

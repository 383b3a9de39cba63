//! The header or trailer fields of a message.

use std::sync::{Arc, OnceLock};

pub(crate) const USUAL_FIELD_LEN: usize = 48;

/// Fields that describe one connection or its framing (RFC 9110, section 7.6.1). Each protocol
/// reads them on the way in and writes its own on the way out, so the model holds none.
#[derive(Clone, Copy)]
pub(crate) enum PerHop {
    Connection,
    ContentLength,
    Host,
    Te,
    TransferEncoding,
    Upgrade,
    /// One whose value means nothing to us.
    Other,
}

impl PerHop {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        let (kind, its_name) = match (name.len(), name.first()?.to_ascii_lowercase()) {
            (10, b'c') => (Self::Connection, "connection"),
            (14, b'c') => (Self::ContentLength, "content-length"),
            (4, b'h') => (Self::Host, "host"),
            (14, b'h') => (Self::Other, "http2-settings"),
            (10, b'k') => (Self::Other, "keep-alive"),
            (16, b'p') => (Self::Other, "proxy-connection"),
            (2, b't') => (Self::Te, "te"),
            (17, b't') => (Self::TransferEncoding, "transfer-encoding"),
            (7, b'u') => (Self::Upgrade, "upgrade"),
            _ => return None,
        };
        is_same(name, its_name).then_some(kind)
    }
}

/// Fields in their order, with names in their own letter case. They are kept as HTTP/1.1 writes
/// them and searched in line: there are few, and so no peer chooses the keys of a hash table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields {
    text: Vec<u8>,
    /// The lengths of each name and value.
    lengths: Vec<(u32, u32)>,
    /// The [`name_bit`] of each. Most searches are for a name that is not here.
    names: u64,
    prepared: Option<Arc<Prepared>>,
}

/// The first fields of many messages.
#[derive(Debug, Default, PartialEq, Eq)]
struct Prepared {
    count: usize,
    /// By [`FieldCoding`], once a message has needed that.
    encoded: [OnceLock<Encoded>; 2],
}

/// As many of those as are the same on any connection.
#[derive(Debug, Default, PartialEq, Eq)]
struct Encoded {
    bytes: Vec<u8>,
    count: usize,
    text_len: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum FieldCoding {
    Hpack,
    Qpack,
}

impl Fields {
    /// With room for `count` fields of `bytes` in all, and for the few that a proxy adds.
    pub(crate) fn with_capacity(count: usize, bytes: usize) -> Self {
        Self {
            text: Vec::with_capacity(bytes + 128),
            lengths: Vec::with_capacity(count + 4),
            ..Self::default()
        }
    }

    /// Has HTTP/2 and 3 encode these fields only once, for all copies. A copy keeps that as it gains
    /// fields, until it loses any.
    pub fn prepare(&mut self) {
        self.prepared = Some(Arc::new(Prepared {
            count: self.lengths.len(),
            ..Prepared::default()
        }));
    }

    /// Appends those that are [prepared](Self::prepare) to `out`, and returns the others. They end before
    /// the first that `encode` leaves out, as it must if its bytes depend on the connection.
    #[inline]
    pub(crate) fn put_prepared(
        &self,
        coding: FieldCoding,
        encode: fn(&[u8], &[u8], &mut Vec<u8>),
        out: &mut Vec<u8>,
    ) -> impl Iterator<Item = (&[u8], &[u8])> + use<'_> {
        let Some(prepared) = &self.prepared else {
            return self.iter_from(0, 0);
        };
        let encoded = prepared.encoded[coding as usize].get_or_init(|| {
            let mut encoded = Encoded::default();
            for (name, value) in self.iter().take(prepared.count) {
                let len = encoded.bytes.len();
                encode(name, value, &mut encoded.bytes);
                if encoded.bytes.len() == len {
                    break;
                }
                encoded.count += 1;
                encoded.text_len += name.len() + value.len() + 4;
            }
            encoded
        });
        out.extend_from_slice(&encoded.bytes);
        self.iter_from(encoded.count, encoded.text_len)
    }

    /// A copy, with room for the few fields that are added on the way out.
    pub fn clone_with_room(&self) -> Self {
        let mut copy = Self::with_capacity(self.lengths.len(), self.text.len());
        copy.text.extend_from_slice(&self.text);
        copy.lengths.extend_from_slice(&self.lengths);
        (copy.names, copy.prepared) = (self.names, self.prepared.clone());
        copy
    }

    /// Whether `text` is a token, as the name of a field must be.
    pub fn is_name(text: &str) -> bool {
        http::HeaderName::from_bytes(text.as_bytes()).is_ok()
    }

    /// Whether `name` is not that of a field which the protocols manage.
    pub fn is_end_to_end(name: &str) -> bool {
        !is_per_hop(name.as_bytes())
    }

    /// Adds a field. `name` must be a token. A line break or NUL in `value` becomes a space, as
    /// RFC 9110, section 5.5, allows, so that no value can start a field of its own.
    pub fn push(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.push_bytes(name.as_ref(), value.as_ref());
    }

    fn push_bytes(&mut self, name: &[u8], value: &[u8]) {
        self.text.reserve(name.len() + value.len() + 4);
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(b": ");
        match may_break_line(value) {
            false => self.text.extend_from_slice(value),
            true => self.text.extend(value.iter().map(|&byte| match byte {
                b'\r' | b'\n' | 0 => b' ',
                _ => byte,
            })),
        }
        self.text.extend_from_slice(b"\r\n");
        self.lengths.push((name.len() as u32, value.len() as u32));
        self.names |= name_bit(name);
    }

    /// Every name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.iter_from(0, 0)
    }

    /// From the field at `position`, whose text begins at `start`.
    #[inline]
    fn iter_from(&self, position: usize, start: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.text[start..];
        self.lengths[position..]
            .iter()
            .map(move |&(name_len, value_len)| {
                let (name, after_name) = rest.split_at(name_len as usize);
                let (value, after_value) = after_name[2..].split_at(value_len as usize);
                rest = &after_value[2..];
                (name, value)
            })
    }

    /// The values of the fields called `name`, in any letter case.
    #[inline]
    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let (mut end, may_be_here) = (0, self.may_have(name));
        let lengths = if may_be_here { &self.lengths[..] } else { &[] };
        lengths.iter().filter_map(move |&lengths| {
            let (start, name_len, value_len) = (end, lengths.0 as usize, lengths.1 as usize);
            end += name_len + value_len + 4;
            (name_len == name.len() && is_same(&self.text[start..][..name_len], name))
                .then(|| &self.text[start + name_len + 2..][..value_len])
        })
    }

    #[inline]
    fn may_have(&self, name: &str) -> bool {
        self.names & name_bit(name.as_bytes()) != 0
    }

    /// The first value of `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.may_have(name).then(|| self.values(name).next())?
    }

    /// All values of `name` as one, with `separator` between them.
    #[inline]
    pub fn joined(&self, name: &str, separator: &str) -> Option<Vec<u8>> {
        self.may_have(name).then(|| self.join(name, separator))?
    }

    fn join(&self, name: &str, separator: &str) -> Option<Vec<u8>> {
        let mut values = self.values(name);
        let mut joined = values.next()?.to_vec();
        for value in values {
            joined.extend_from_slice(separator.as_bytes());
            joined.extend_from_slice(value);
        }
        Some(joined)
    }

    /// Removes every field whose name `is_unwanted`.
    pub fn remove_where(&mut self, is_unwanted: impl Fn(&[u8]) -> bool) {
        if self.iter().any(|(name, _)| is_unwanted(name)) {
            let mut kept = Self::with_capacity(self.lengths.len(), self.text.len());
            for (name, value) in self.iter().filter(|(name, _)| !is_unwanted(name)) {
                kept.push(name, value);
            }
            *self = kept;
        }
    }

    /// Removes every field called `name`.
    #[inline]
    pub fn remove(&mut self, name: &str) {
        if self.get(name).is_some() {
            self.remove_where(|its_name| is_same(its_name, name));
        }
    }

    /// Whether there is no field.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.lengths.len()
    }

    /// A line for each field.
    pub(crate) fn as_lines(&self) -> &[u8] {
        &self.text
    }
}

pub(crate) fn is_per_hop(name: &[u8]) -> bool {
    PerHop::named(name).is_some()
}

/// The same in any letter case. It tells most of the usual names apart.
#[inline]
pub(crate) const fn name_hash(name: &[u8]) -> u8 {
    let ([first, .., last] | [first @ last]) = name else {
        return 0;
    };
    let parts = [name.len() as u8, *first | 0x20, *last | 0x20, 0];
    (u32::from_le_bytes(parts).wrapping_mul(0x9e37_79b1) >> 24) as u8
}

#[inline]
fn name_bit(name: &[u8]) -> u64 {
    1 << (name_hash(name) >> 2)
}

/// Whether `text` is `name`, in any letter case.
#[inline]
pub(crate) fn is_same(text: &[u8], name: &str) -> bool {
    let name = name.as_bytes();
    // Where they differ, it must be in the case bit of a letter.
    let agree = |a: u64, b: u64| a == b || (a ^ b) & !case_bits(b) == 0;
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    let ends = |bytes: &[u8]| {
        let ends = [bytes.first_chunk()?, bytes.last_chunk()?];
        let [first, last] = ends.map(|end| u64::from(u32::from_ne_bytes(*end)));
        Some(first << 32 | last)
    };
    if text.len() != name.len() {
        false
    } else if let Some(last) = text.last_chunk().zip(name.last_chunk()) {
        let mut words = text.as_chunks().0.iter().zip(name.as_chunks().0);
        agree(word(last.0), word(last.1)) && words.all(|(a, b)| agree(word(a), word(b)))
    } else if let Some((a, b)) = ends(text).zip(ends(name)) {
        agree(a, b)
    } else {
        text.eq_ignore_ascii_case(name)
    }
}

/// 0x20 in each byte that is a letter. Each sum has a byte's top bit set if its low seven reach so far.
#[inline]
fn case_bits(word: u64) -> u64 {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let reaches = |letter: u8| (word & each(0x7f) | each(0x20)) + each(0x80 - letter);
    (reaches(b'a') & !reaches(b'z' + 1) & !word & each(0x80)) >> 2
}

fn may_break_line(value: &[u8]) -> bool {
    has_any(value, |byte| byte <= b'\r')
}

/// Whether any byte `is_wanted`, which must not branch. This is done on vectors, however short the text.
#[inline(always)]
pub(crate) fn has_any(text: &[u8], is_wanted: impl Fn(u8) -> bool) -> bool {
    let is_in = |block: &[u8; 16]| (block.iter()).fold(false, |found, &it| found | is_wanted(it));
    if let Some(end) = text.last_chunk() {
        is_in(end) || text.as_chunks().0.iter().any(is_in)
    } else if let Some((start, end)) = text.first_chunk::<8>().zip(text.last_chunk::<8>()) {
        let [start, end] = [start, end].map(|half| u128::from(u64::from_ne_bytes(*half)));
        is_in(&(start << 64 | end).to_ne_bytes())
    } else {
        text.iter().any(|&byte| is_wanted(byte))
    }
}

/// The members of a comma-separated list, without the empty ones (RFC 9110, section 5.6.1).
pub(crate) fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|member| !member.is_empty())
}

/// A `content-length`: digits and nothing else.
pub(crate) fn parse_length(text: &[u8]) -> Option<u64> {
    let append = |len: u64, &byte: &u8| {
        let digit = char::from(byte).to_digit(10)?;
        len.checked_mul(10)?.checked_add(digit.into())
    };
    let len = text.iter().try_fold(0, append)?;
    (!text.is_empty() && len < 1 << 63).then_some(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_compared_and_searched_as_their_bytes_would_be() {
        for len in 1..20 {
            for (position, byte) in (0..len).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                for usual in ["a", "Z", "-", "@", "[", "`", "{"] {
                    let name = usual.repeat(len);
                    let mut text = name.clone().into_bytes();
                    text[position] = byte;
                    let expected = text.eq_ignore_ascii_case(name.as_bytes());
                    assert_eq!(is_same(&text, &name), expected, "{text:?}");
                    assert!(!is_same(&text[1..], &name));
                    let mut fields = Fields::default();
                    fields.push(&text, "");
                    assert_eq!(fields.clone_with_room().get(&name).is_some(), expected);
                    assert_eq!(may_break_line(&text), byte <= b'\r', "{text:?}");
                }
            }
        }
    }

    #[test]
    fn prepared_fields_are_encoded_once_and_never_outlive_a_change() {
        let encoded = |fields: &Fields, encode: fn(&[u8], &[u8], &mut Vec<u8>)| {
            let mut out = Vec::new();
            let others = fields.put_prepared(FieldCoding::Qpack, encode, &mut out);
            others.for_each(|(_, value)| out.extend(value.to_ascii_uppercase()));
            String::from_utf8(out).unwrap()
        };
        let mut first = Fields::default();
        first.push("one", "a");
        first.push("two", "b");
        first.prepare();
        let mut copy = first.clone_with_room();
        copy.push("three", "c");
        assert_eq!(encoded(&copy, |_, value, out| out.extend(value)), "abC");
        assert_eq!(encoded(&first, |_, _, _| panic!("again")), "ab");
        first.prepare();
        first.push("three", "c");
        let only_a = |_: &_, value: &[u8], out: &mut Vec<u8>| {
            out.extend(value.iter().filter(|&&byte| byte != b'b'));
        };
        assert_eq!(encoded(&first, only_a), "aBC");
        copy.remove("one");
        assert_eq!(encoded(&copy, |_, _, _| panic!("stale")), "BC");
    }

    #[test]
    fn a_length_is_digits_that_fit() {
        let most = i64::MAX as u64;
        for len in [0, 7, 1024, most] {
            assert_eq!(parse_length(format!("00{len}").as_bytes()), Some(len));
        }
        for text in [
            "",
            "+1",
            "1 ",
            "0x1",
            &(most + 1).to_string(),
            &"9".repeat(20),
        ] {
            assert_eq!(parse_length(text.as_bytes()), None, "{text}");
        }
    }
}

//! The header or trailer fields of a message.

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
}

impl Fields {
    /// With room for `count` fields of `bytes` in all, and for the few that a proxy adds.
    pub(crate) fn with_capacity(count: usize, bytes: usize) -> Self {
        Self {
            text: Vec::with_capacity(bytes + 128),
            lengths: Vec::with_capacity(count + 4),
        }
    }

    /// A copy, with room for the few fields that are added on the way out.
    pub fn clone_with_room(&self) -> Self {
        let mut copy = Self::with_capacity(self.lengths.len(), self.text.len());
        copy.text.extend_from_slice(&self.text);
        copy.lengths.extend_from_slice(&self.lengths);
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
    }

    /// Every name and value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = &self.text[..];
        self.lengths.iter().map(move |&(name_len, value_len)| {
            let (name, after_name) = rest.split_at(name_len as usize);
            let (value, after_value) = after_name[2..].split_at(value_len as usize);
            rest = &after_value[2..];
            (name, value)
        })
    }

    /// The values of the fields called `name`, in any letter case.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let mut end = 0;
        self.lengths.iter().filter_map(move |&lengths| {
            let (start, name_len, value_len) = (end, lengths.0 as usize, lengths.1 as usize);
            end += name_len + value_len + 4;
            (name_len == name.len() && is_same(&self.text[start..][..name_len], name))
                .then(|| &self.text[start + name_len + 2..][..value_len])
        })
    }

    /// The first value of `name`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// All values of `name` as one, with `separator` between them.
    pub fn joined(&self, name: &str, separator: &str) -> Option<Vec<u8>> {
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

/// Whether `text` is `name`, in any letter case.
pub(crate) fn is_same(text: &[u8], name: &str) -> bool {
    let name = name.as_bytes();
    let agree = |(a, b): (&[u8; 4], &[u8; 4])| {
        let [a, b] = [a, b].map(|bytes| u32::from_ne_bytes(*bytes));
        lower_case(a) == lower_case(b)
    };
    let Some(ends) = text.last_chunk().zip(name.last_chunk()) else {
        return text.eq_ignore_ascii_case(name);
    };
    let mut words = text.as_chunks().0.iter().zip(name.as_chunks().0);
    text.len() == name.len() && agree(ends) && words.all(agree)
}

/// Of four bytes at once. Each sum has a byte's top bit set if its low seven reach that letter.
fn lower_case(word: u32) -> u32 {
    let each = |byte: u8| u32::from_ne_bytes([byte; 4]);
    let reaches = |letter: u8| (word & each(0x7f)) + each(0x80 - letter);
    let is_capital = reaches(b'A') & !reaches(b'Z' + 1) & !word & each(0x80);
    word | is_capital >> 2
}

/// Whether any byte is CR or less. Eight are tried at once: the subtraction sets a top bit that
/// was clear only if one of them borrows.
fn may_break_line(value: &[u8]) -> bool {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let has_one = |bytes: &[u8; 8]| {
        let word = u64::from_ne_bytes(*bytes);
        word.wrapping_sub(each(b'\r' + 1)) & !word & each(0x80) != 0
    };
    match value.last_chunk() {
        Some(end) => has_one(end) || value.as_chunks().0.iter().any(has_one),
        None => value.iter().any(|&byte| byte <= b'\r'),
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
                    assert_eq!(may_break_line(&text), byte <= b'\r', "{text:?}");
                }
            }
        }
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

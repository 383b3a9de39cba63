//! The header or trailer fields of a message.

/// Fields that describe one connection or its framing (RFC 9110, section 7.6.1). Each protocol
/// reads them on the way in and writes its own on the way out, so the model holds none.
const PER_HOP: [&str; 9] = [
    "connection",
    "content-length",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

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
        let (name, value) = (name.as_ref(), value.as_ref());
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(b": ");
        let harmless = |&byte| {
            if matches!(byte, b'\r' | b'\n' | 0) {
                b' '
            } else {
                byte
            }
        };
        self.text.extend(value.iter().map(harmless));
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
        let named = self
            .iter()
            .filter(|(its_name, _)| its_name.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| value)
    }

    /// The first value of `name`.
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.values(name).next()
    }

    /// All values of `name` as one, with `separator` between them.
    pub fn joined(&self, name: &str, separator: &str) -> Option<Vec<u8>> {
        let values: Vec<_> = self.values(name).collect();
        (!values.is_empty()).then(|| values.join(separator.as_bytes()))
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
        self.remove_where(|its_name| its_name.eq_ignore_ascii_case(name.as_bytes()));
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
    PER_HOP
        .iter()
        .any(|per_hop| name.eq_ignore_ascii_case(per_hop.as_bytes()))
}

/// The members of a comma-separated list, without the empty ones (RFC 9110, section 5.6.1).
pub(crate) fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',')
        .map(<[u8]>::trim_ascii)
        .filter(|member| !member.is_empty())
}

/// A `content-length`: digits and nothing else.
pub(crate) fn parse_length(text: &[u8]) -> Option<u64> {
    let is_digits = text.iter().all(u8::is_ascii_digit);
    str::from_utf8(text)
        .ok()
        .filter(|_| is_digits)?
        .parse()
        .ok()
        .filter(|&len| len < 1 << 63)
}

//! What HPACK (RFC 7541) and QPACK (RFC 9204) have in common: integers, strings and static tables.

mod huffman;

use crate::fields::{is_same, name_hash};

/// RFC 7541, section 5.1, up to 62 bits. It starts in the low `bits` of the first byte.
pub(crate) fn integer(input: &mut &[u8], bits: u32) -> Option<usize> {
    let full = (1u64 << bits) - 1;
    let mut value = u64::from(*input.split_off_first()?) & full;
    if value < full {
        return Some(value as usize);
    }
    for shift in (0..63).step_by(7) {
        let byte = *input.split_off_first()?;
        value += u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value.try_into().ok();
        }
    }
    None
}

#[inline]
pub(crate) fn put_integer(flags: u8, bits: u32, value: usize, out: &mut Vec<u8>) {
    let full = (1 << bits) - 1;
    out.push(flags | value.min(full) as u8);
    if let Some(mut rest) = value.checked_sub(full) {
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }
}

/// Section 5.2. The length starts in the low `bits` of the first byte.
pub(crate) fn string<'a: 'b, 'b>(
    input: &mut &'a [u8],
    bits: u32,
    space: &'b mut Vec<u8>,
) -> Option<&'b [u8]> {
    let is_coded = input.first()? >> bits & 1 != 0;
    let len = integer(input, bits)?;
    let text = input.split_off(..len)?;
    if !is_coded {
        return Some(text);
    }
    space.clear();
    huffman::decode(text, space)?;
    Some(space)
}

/// In Huffman code, if it is long and that is shorter.
pub(crate) fn put_string(text: &[u8], out: &mut Vec<u8>) {
    /// Coding a date or an entity tag saves a few bytes, and costs more than sealing the whole head.
    const LONGEST_PLAIN: usize = 40;
    let coded_len = (text.len() > LONGEST_PLAIN).then(|| huffman::coded_len(text));
    if let Some(coded_len) = coded_len.filter(|&len| len < text.len()) {
        put_integer(0x80, 7, coded_len, out);
        huffman::encode(text, out);
    } else {
        put_integer(0, 7, text.len(), out);
        out.extend_from_slice(text);
    }
}

/// Names and values that both ends know, counted from 0.
pub(crate) struct StaticTable {
    entries: &'static [(&'static str, &'static str)],
    /// For each [`name_hash`], the first entry that has it. An index beyond the entries is none.
    first: [u8; 256],
    /// For each entry, the next that has its hash.
    next: [u8; 128],
}

impl StaticTable {
    pub(crate) const fn new(entries: &'static [(&'static str, &'static str)]) -> Self {
        let (mut first, mut next, mut index) = ([u8::MAX; _], [u8::MAX; _], entries.len());
        while index > 0 {
            index -= 1;
            let hash = name_hash(entries[index].0.as_bytes()) as usize;
            (next[index], first[hash]) = (first[hash], index as u8);
        }
        Self {
            entries,
            first,
            next,
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<(&'static [u8], &'static [u8])> {
        let (name, value) = self.entries.get(index)?;
        Some((name.as_bytes(), value.as_bytes()))
    }

    /// The index of an entry for `name`, in any letter case, and whether it has `value` too.
    #[inline]
    pub(crate) fn find(&self, name: &[u8], value: &[u8]) -> Option<(usize, bool)> {
        let (mut index, mut named) = (self.first[usize::from(name_hash(name))].into(), None);
        while let Some((its_name, its_value)) = self.entries.get::<usize>(index) {
            let has_value = its_value.as_bytes() == value;
            if (has_value || named.is_none()) && is_same(name, its_name) {
                if has_value {
                    return Some((index, true));
                }
                named = Some((index, false));
            }
            index = self.next[index].into();
        }
        named
    }
}

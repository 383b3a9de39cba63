//! What HPACK (RFC 7541) and QPACK (RFC 9204) have in common: integers, strings and static tables.

mod huffman;

use crate::fields::is_same;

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
    /// For each length of name, a bit for each entry that has it.
    by_length: [u128; 33],
    /// Likewise for the low bits of its first byte, which are the same in either case.
    by_initial: [u128; 32],
}

impl StaticTable {
    pub(crate) const fn new(entries: &'static [(&'static str, &'static str)]) -> Self {
        let (mut by_length, mut by_initial, mut index) = ([0; 33], [0; 32], 0);
        while index < entries.len() {
            let name = entries[index].0.as_bytes();
            by_length[name.len()] |= 1 << index;
            by_initial[name[0] as usize % 32] |= 1 << index;
            index += 1;
        }
        Self {
            entries,
            by_length,
            by_initial,
        }
    }

    pub(crate) fn get(&self, index: usize) -> Option<(&'static [u8], &'static [u8])> {
        let (name, value) = self.entries.get(index)?;
        Some((name.as_bytes(), value.as_bytes()))
    }

    /// The index of an entry for `name`, in any letter case, and whether it has `value` too.
    pub(crate) fn find(&self, name: &[u8], value: &[u8]) -> Option<(usize, bool)> {
        let by_initial = self.by_initial[usize::from(*name.first()?) % 32];
        let (mut candidates, mut named) = (self.by_length.get(name.len())? & by_initial, None);
        while candidates != 0 {
            let index = candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            let (its_name, its_value) = self.entries[index];
            let has_value = its_value.as_bytes() == value;
            if (has_value || named.is_none()) && is_same(name, its_name) {
                if has_value {
                    return Some((index, true));
                }
                named = named.or(Some((index, false)));
            }
        }
        named
    }
}

//! Field sections in QPACK (RFC 9204), with no dynamic table. No I/O.
//!
//! So no stream waits for another, a connection keeps no state, and the size of one field says
//! nothing of another's value.

use super::table::{self, TABLE};
use super::{Code, huffman};

/// What starts a section that needs no dynamic table (section 4.5.1).
pub const PREFIX: [u8; 2] = [0, 0];

/// Gives `take` each name and value of `section`, which are yet to be checked.
pub fn decode(section: &[u8], take: impl FnMut(&[u8], &[u8])) -> Result<(), Code> {
    decode_lines(section, take).ok_or(Code::DecompressionFailed)
}

/// Appends a field line, with its name in lower case.
pub fn encode(name: &[u8], value: &[u8], out: &mut Vec<u8>) {
    match table::find(name, value) {
        Some((index, true)) => return put_integer(0b1100_0000, 6, index, out),
        Some((index, false)) => put_integer(0b0101_0000, 4, index, out),
        None => {
            put_integer(0b0010_0000, 3, name.len(), out);
            out.extend(name.iter().map(u8::to_ascii_lowercase));
        }
    }
    put_integer(0, 7, value.len(), out);
    out.extend_from_slice(value);
}

fn decode_lines(mut input: &[u8], mut take: impl FnMut(&[u8], &[u8])) -> Option<()> {
    let input = &mut input;
    // With no inserts, a negative base is the only one that is wrong (section 4.5.1.2).
    if integer(input, 8)? != 0 || input.first()? & 0x80 != 0 {
        return None;
    }
    integer(input, 7)?;
    let (mut name_space, mut value_space) = (Vec::new(), Vec::new());
    while let Some(&first) = input.first() {
        // Sections 4.5.2, 4.5.4 and 4.5.6. Every other form refers to the dynamic table.
        let name = match first >> 4 {
            0b1100..=0b1111 => {
                let (name, value) = TABLE.get(integer(input, 6)?)?;
                take(name.as_bytes(), value.as_bytes());
                continue;
            }
            0b0101 | 0b0111 => TABLE.get(integer(input, 4)?)?.0.as_bytes(),
            0b0010 | 0b0011 => string(input, 3, &mut name_space)?,
            _ => return None,
        };
        take(name, string(input, 7, &mut value_space)?);
    }
    Some(())
}

/// Section 4.1.2. The length starts in the low `bits` of the first byte.
fn string<'a: 'b, 'b>(input: &mut &'a [u8], bits: u32, space: &'b mut Vec<u8>) -> Option<&'b [u8]> {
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

/// Section 4.1.1, up to 62 bits.
fn integer(input: &mut &[u8], bits: u32) -> Option<usize> {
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

fn put_integer(flags: u8, bits: u32, value: usize, out: &mut Vec<u8>) {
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

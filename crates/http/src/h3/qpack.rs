//! Field sections in QPACK (RFC 9204), with no dynamic table. No I/O.
//!
//! So no stream waits for another, a connection keeps no state, and the size of one field says
//! nothing of another's value.

use super::Code;
use super::table::{CONTENT_LENGTH, STATUS_200, TABLE};
use crate::coding::{integer, put_integer, string};
use itoa::Buffer;

/// What starts a section that needs no dynamic table (section 4.5.1).
pub const PREFIX: [u8; 2] = [0, 0];

const USUAL_VALUE_LEN: usize = 256;

/// Gives `take` each name and value of `section`, which are yet to be checked.
pub fn decode(section: &[u8], take: impl FnMut(&[u8], &[u8])) -> Result<(), Code> {
    decode_lines(section, take).ok_or(Code::DecompressionFailed)
}

/// The coded length of `:path`, if the `start` of a section that is too long to keep shows it.
pub fn path_len(mut start: &[u8]) -> Option<usize> {
    let (input, space) = (&mut start, &mut Vec::new());
    integer(input, 8).and(integer(input, 7))?;
    loop {
        match line_start(input, space)? {
            (b":path", None) => return integer(input, 7),
            (_, None) => {
                let len = integer(input, 7)?;
                input.split_off(..len)?;
            }
            (_, Some(_)) => {}
        }
    }
}

/// Appends a field line, with its name in lower case.
pub fn encode(name: &[u8], value: &[u8], out: &mut Vec<u8>) {
    match TABLE.find(name, value) {
        Some((index, true)) => return put_integer(0b1100_0000, 6, index, out),
        Some((index, false)) => put_integer(0b0101_0000, 4, index, out),
        None => {
            put_integer(0b0010_0000, 3, name.len(), out);
            out.extend(name.iter().map(u8::to_ascii_lowercase));
        }
    }
    put_value(value, out);
}

/// Like [`encode`] for the status, whose commonest needs no search.
pub(super) fn encode_status(status: u16, out: &mut Vec<u8>) {
    match status {
        200 => put_integer(0b1100_0000, 6, STATUS_200, out),
        _ => encode(b":status", Buffer::new().format(status).as_bytes(), out),
    }
}

/// Likewise for `content-length`.
pub(super) fn encode_length(len: u64, out: &mut Vec<u8>) {
    put_integer(0b0101_0000, 4, CONTENT_LENGTH, out);
    put_value(Buffer::new().format(len).as_bytes(), out);
}

fn put_value(value: &[u8], out: &mut Vec<u8>) {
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
    let (mut name_space, mut value_space) = (Vec::new(), Vec::with_capacity(USUAL_VALUE_LEN));
    while !input.is_empty() {
        match line_start(input, &mut name_space)? {
            (name, Some(value)) => take(name, value),
            (name, None) => take(name, string(input, 7, &mut value_space)?),
        }
    }
    Some(())
}

/// The name of a field line, and its value unless that follows as a string.
#[inline]
fn line_start<'a: 'b, 'b>(
    input: &mut &'a [u8],
    space: &'b mut Vec<u8>,
) -> Option<(&'b [u8], Option<&'static [u8]>)> {
    // Sections 4.5.2, 4.5.4 and 4.5.6. Every other form refers to the dynamic table.
    match input.first()? >> 4 {
        0b1100..=0b1111 => (TABLE.get(integer(input, 6)?)).map(|(name, value)| (name, Some(value))),
        0b0101 | 0b0111 => Some((TABLE.get(integer(input, 4)?)?.0, None)),
        0b0010 | 0b0011 => Some((string(input, 3, space)?, None)),
        _ => None,
    }
}

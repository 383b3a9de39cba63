//! QUIC's variable-length integers (RFC 9000, section 16), and reading that cannot overrun.

use bytes::BufMut;

/// The largest that can be written.
pub const MAX_VARINT: u64 = (1 << 62) - 1;

/// The bytes that [`put_varint`] writes.
#[inline(always)]
pub fn varint_len(number: u64) -> usize {
    match number {
        ..0x40 => 1,
        0x40..0x4000 => 2,
        0x4000..0x4000_0000 => 4,
        _ => 8,
    }
}

/// Appends `number`, which is at most [`MAX_VARINT`], in its shortest form.
#[inline(always)]
pub fn put_varint(number: u64, out: &mut impl BufMut) {
    match varint_len(number) {
        1 => out.put_u8(number as u8),
        2 => out.put_u16(1 << 14 | number as u16),
        4 => out.put_u32(2 << 30 | number as u32),
        _ => out.put_u64(3 << 62 | number),
    }
}

#[inline(always)]
pub(crate) fn put_varints<const COUNT: usize>(numbers: [u64; COUNT], out: &mut impl BufMut) {
    for number in numbers {
        put_varint(number, out);
    }
}

/// Appends `bytes` behind their length.
pub(crate) fn put_vector(bytes: &[u8], out: &mut impl BufMut) {
    put_varint(bytes.len() as u64, out);
    out.put_slice(bytes);
}

/// What is left of some input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WireReader<'a>(pub(crate) &'a [u8]);

impl<'a> WireReader<'a> {
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub(crate) fn array<const LEN: usize>(&mut self) -> Option<[u8; LEN]> {
        self.bytes(LEN)?.try_into().ok()
    }

    pub(crate) fn varint(&mut self) -> Option<u64> {
        let first = self.byte()?;
        let rest = self.bytes((1 << (first >> 6)) - 1)?;
        let add = |number, &byte| number << 8 | u64::from(byte);
        Some(rest.iter().fold(u64::from(first & 0x3f), add))
    }

    /// Bytes behind a number that gives their length.
    pub(crate) fn vector(&mut self) -> Option<&'a [u8]> {
        let len = self.varint()?.try_into().ok()?;
        self.bytes(len)
    }

    /// Bytes behind one that gives their length.
    pub(crate) fn short_vector(&mut self) -> Option<&'a [u8]> {
        let len = self.byte()?.into();
        self.bytes(len)
    }
}

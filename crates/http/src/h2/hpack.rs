//! Field blocks in HPACK (RFC 7541). No I/O.

mod table;

use super::frame::Code;
use crate::coding::{StaticTable, integer, put_integer, put_string, string};
use crate::fields::{FieldCoding, Fields};
use itoa::Buffer;
use table::{CONTENT_LENGTH, DynamicTable, FIRST_CAPACITY, STATIC, STATUS_200, size_of_entry};

/// The only fields that we put in the dynamic table: those that repeat, and hold no secret. Whoever
/// shares a connection with a user can test guesses at what is in the table (section 7.1).
static INDEXED: StaticTable = StaticTable::new(&[
    ("accept-ranges", ""),
    ("access-control-allow-credentials", ""),
    ("access-control-allow-headers", ""),
    ("access-control-allow-methods", ""),
    ("access-control-allow-origin", ""),
    ("access-control-expose-headers", ""),
    ("alt-svc", ""),
    ("cache-control", ""),
    ("content-encoding", ""),
    ("content-language", ""),
    ("content-security-policy", ""),
    ("content-type", ""),
    ("cross-origin-embedder-policy", ""),
    ("cross-origin-opener-policy", ""),
    ("cross-origin-resource-policy", ""),
    ("date", ""),
    ("grpc-accept-encoding", ""),
    ("grpc-encoding", ""),
    ("grpc-status", ""),
    ("permissions-policy", ""),
    ("pragma", ""),
    ("referrer-policy", ""),
    ("server", ""),
    ("strict-transport-security", ""),
    ("timing-allow-origin", ""),
    ("trailer", ""),
    ("vary", ""),
    ("via", ""),
    ("x-content-type-options", ""),
    ("x-frame-options", ""),
    ("x-xss-protection", ""),
]);

/// A proxy that passes these on may not index them either (section 7.1.3).
static NEVER_INDEXED: StaticTable = StaticTable::new(&[
    ("authentication-info", ""),
    ("authorization", ""),
    ("proxy-authenticate", ""),
    ("set-cookie", ""),
    ("www-authenticate", ""),
]);

#[derive(Default)]
pub(super) struct HpackDecoder {
    table: DynamicTable,
}

impl HpackDecoder {
    /// Gives `take` each name and value of `block`, which are yet to be checked, and returns their
    /// size. Two bytes can make us copy a whole table, so it gives up beyond a size of `most`.
    pub(super) fn decode(
        &mut self,
        mut block: &[u8],
        most: usize,
        mut take: impl FnMut(&[u8], &[u8]),
    ) -> Result<usize, Code> {
        self.resize(&mut block).ok_or(Code::CompressionError)?;
        let (mut spaces, mut size) = Default::default();
        while !block.is_empty() {
            let take = |name: &[u8], value: &[u8]| {
                size += size_of_entry(name, value);
                take(name, value);
            };
            (self.field(&mut block, &mut spaces, take)).ok_or(Code::CompressionError)?;
            if size > most {
                return Err(Code::EnhanceYourCalm);
            }
        }
        Ok(size)
    }

    /// Sections 4.2 and 6.3.
    fn resize(&mut self, block: &mut &[u8]) -> Option<()> {
        while let [0x20..0x40, ..] = block {
            let capacity = integer(block, 5).filter(|&it| it <= FIRST_CAPACITY)?;
            self.table.resize(capacity);
        }
        Some(())
    }

    /// Sections 6.1 and 6.2.
    fn field(
        &mut self,
        block: &mut &[u8],
        [name_space, value_space]: &mut [Vec<u8>; 2],
        take: impl FnOnce(&[u8], &[u8]),
    ) -> Option<()> {
        match block.first()? {
            0x80.. => {
                let (name, value) = self.table.get(integer(block, 7)?)?;
                take(name, value);
            }
            0x40.. => {
                let name = match integer(block, 6)? {
                    0 => string(block, 7, name_space)?,
                    // The insertion may evict the entry that has this name.
                    index => {
                        self.table.get(index)?.0.clone_into(name_space);
                        name_space
                    }
                };
                let value = string(block, 7, value_space)?;
                take(name, value);
                self.table.insert(name, value);
            }
            0x20.. => return None,
            _ => {
                let name = match integer(block, 4)? {
                    0 => string(block, 7, name_space)?,
                    index => self.table.get(index)?.0,
                };
                take(name, string(block, 7, value_space)?);
            }
        }
        Some(())
    }
}

#[derive(Default)]
pub(super) struct HpackEncoder {
    /// The newest entries of the client's table, with names in the case in which they were given.
    table: DynamicTable,
    owes_capacity: bool,
}

impl HpackEncoder {
    /// The client's table may take no more than this. It never grows again, so one update is
    /// enough for any series of settings (section 4.2).
    pub(super) fn limit(&mut self, capacity: usize) {
        if capacity < self.table.capacity() {
            self.table.resize(capacity);
            self.owes_capacity = true;
        }
    }

    pub(super) fn holds_memory(&self) -> bool {
        self.table.holds_memory()
    }

    /// The client need not be told: indices count from the newest entry, and the oldest go first.
    pub(super) fn forget(&mut self) {
        self.table = DynamicTable::new(self.table.capacity());
    }

    pub(super) fn begin_block(&mut self, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.owes_capacity) {
            put_integer(0x20, 5, self.table.capacity(), out);
        }
    }

    /// This and [`Self::encode_length`] need no search in the usual case.
    pub(super) fn encode_status(&mut self, status: u16, out: &mut Vec<u8>) {
        match status {
            200 => put_integer(0x80, 7, STATUS_200, out),
            _ => self.encode(b":status", Buffer::new().format(status).as_bytes(), out),
        }
    }

    pub(super) fn encode_length(&self, len: u64, out: &mut Vec<u8>) {
        put_integer(0, 4, CONTENT_LENGTH, out);
        put_string(Buffer::new().format(len).as_bytes(), out);
    }

    /// Appends them, with their names in lower case.
    pub(super) fn encode_fields(&mut self, fields: &Fields, out: &mut Vec<u8>) {
        let without_table = |name: &_, value: &_, out: &mut _| put_field(name, value, None, out);
        let others = fields.put_prepared(FieldCoding::Hpack, without_table, out);
        others.for_each(|(name, value)| self.encode(name, value, out));
    }

    #[inline]
    fn encode(&mut self, name: &[u8], value: &[u8], out: &mut Vec<u8>) {
        match self.table.find(name, value) {
            Some(index) => put_integer(0x80, 7, index, out),
            None => put_field(name, value, Some(&mut self.table), out),
        }
    }
}

/// For one that is not in the dynamic `table`. It is put there if it is fit for that, or left out
/// if there is none.
fn put_field(name: &[u8], value: &[u8], table: Option<&mut DynamicTable>, out: &mut Vec<u8>) {
    let name_index = match STATIC.find(name, value) {
        Some((position, true)) => return put_integer(0x80, 7, position + 1, out),
        Some((position, false)) => position + 1,
        None => 0,
    };
    let is_among = |names: &StaticTable| names.find(name, b"").is_some();
    let table = match (is_among(&INDEXED), table) {
        (true, None) => return,
        (is_fit, table) => {
            table.filter(|it| is_fit && size_of_entry(name, value) <= it.capacity() / 2)
        }
    };
    if let Some(table) = table {
        table.insert(name, value);
        put_integer(0x40, 6, name_index, out);
    } else {
        let flags = if is_among(&NEVER_INDEXED) { 0x10 } else { 0 };
        put_integer(flags, 4, name_index, out);
    }
    if name_index == 0 {
        put_string(&name.to_ascii_lowercase(), out);
    }
    put_string(value, out);
}

//! HPACK's two tables, under one series of indices (RFC 7541, sections 2.3 and 4).

use crate::coding::StaticTable;
use crate::field_section::FIELD_OVERHEAD;

/// What both ends start with, and the most that we allow or use.
pub(super) const FIRST_CAPACITY: usize = 4096;

/// An idle connection keeps its table, so the text grows by this much and does not double.
const GROWTH: usize = 128;

pub(super) struct DynamicTable {
    /// The names and values, the oldest first.
    text: Vec<u8>,
    /// Likewise.
    entries: Vec<TableEntry>,
    /// The bytes that have left the front of `text`. It wraps.
    evicted: u16,
    capacity: u16,
}

#[derive(Clone, Copy)]
struct TableEntry {
    /// Counted like `evicted`.
    start: u16,
    /// Of its name and its value.
    lengths: [u16; 2],
}

impl Default for DynamicTable {
    fn default() -> Self {
        Self::new(FIRST_CAPACITY)
    }
}

impl DynamicTable {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            text: Vec::new(),
            entries: Vec::new(),
            evicted: 0,
            capacity: capacity.min(FIRST_CAPACITY) as u16,
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity.into()
    }

    pub(super) fn holds_memory(&self) -> bool {
        self.text.capacity() > 0
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        match index.checked_sub(FIRST_DYNAMIC) {
            Some(age) => Some(self.field(self.entries.iter().nth_back(age)?)),
            None => STATIC.get(index.checked_sub(1)?),
        }
    }

    /// The index of a dynamic entry that is just this.
    #[inline]
    pub(super) fn find(&self, name: &[u8], value: &[u8]) -> Option<usize> {
        let lengths: [u16; 2] = [name.len().try_into().ok()?, value.len().try_into().ok()?];
        let mut rest = &self.entries[..];
        loop {
            let position = rest.iter().rposition(|entry| entry.lengths == lengths)?;
            if self.field(&rest[position]) == (name, value) {
                return Some(FIRST_DYNAMIC + self.entries.len() - 1 - position);
            }
            rest = &rest[..position];
        }
    }

    /// An entry that is larger than the table empties it (section 4.4).
    pub(super) fn insert(&mut self, name: &[u8], value: &[u8]) {
        let Some(room) = self.capacity().checked_sub(size_of_entry(name, value)) else {
            return self.evict_down_to(0);
        };
        self.evict_down_to(room);
        self.entries.push(TableEntry {
            start: self.evicted.wrapping_add(self.text.len() as u16),
            lengths: [name.len() as u16, value.len() as u16],
        });
        let len = self.text.len() + name.len() + value.len();
        (self.text).reserve_exact(len.next_multiple_of(GROWTH) - self.text.len());
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(value);
    }

    pub(super) fn resize(&mut self, capacity: usize) {
        self.capacity = capacity.min(FIRST_CAPACITY) as u16;
        self.evict_down_to(self.capacity());
    }

    fn evict_down_to(&mut self, size: usize) {
        let (mut gone, mut kept) = (0, &self.entries[..]);
        while self.text.len() - gone + kept.len() * FIELD_OVERHEAD > size
            && let Some(oldest) = kept.split_off_first()
        {
            gone += usize::from(oldest.lengths[0] + oldest.lengths[1]);
        }
        self.entries.drain(..self.entries.len() - kept.len());
        self.text.drain(..gone);
        self.evicted = self.evicted.wrapping_add(gone as u16);
    }

    #[inline]
    fn field(&self, entry: &TableEntry) -> (&[u8], &[u8]) {
        let start = usize::from(entry.start.wrapping_sub(self.evicted));
        let [name_len, value_len] = entry.lengths.map(usize::from);
        self.text[start..][..name_len + value_len].split_at(name_len)
    }
}

/// Section 4.1.
pub(super) fn size_of_entry(name: &[u8], value: &[u8]) -> usize {
    name.len() + value.len() + FIELD_OVERHEAD
}

pub(super) static STATIC: StaticTable = StaticTable::new(&ENTRIES);

pub(super) const STATUS_200: usize = 8;
pub(super) const CONTENT_LENGTH: usize = 28;
const FIRST_DYNAMIC: usize = 1 + ENTRIES.len();

/// Appendix A, from index 1 on.
const ENTRIES: [(&str, &str); 61] = [
    (":authority", ""),
    (":method", "GET"),
    (":method", "POST"),
    (":path", "/"),
    (":path", "/index.html"),
    (":scheme", "http"),
    (":scheme", "https"),
    (":status", "200"),
    (":status", "204"),
    (":status", "206"),
    (":status", "304"),
    (":status", "400"),
    (":status", "404"),
    (":status", "500"),
    ("accept-charset", ""),
    ("accept-encoding", "gzip, deflate"),
    ("accept-language", ""),
    ("accept-ranges", ""),
    ("accept", ""),
    ("access-control-allow-origin", ""),
    ("age", ""),
    ("allow", ""),
    ("authorization", ""),
    ("cache-control", ""),
    ("content-disposition", ""),
    ("content-encoding", ""),
    ("content-language", ""),
    ("content-length", ""),
    ("content-location", ""),
    ("content-range", ""),
    ("content-type", ""),
    ("cookie", ""),
    ("date", ""),
    ("etag", ""),
    ("expect", ""),
    ("expires", ""),
    ("from", ""),
    ("host", ""),
    ("if-match", ""),
    ("if-modified-since", ""),
    ("if-none-match", ""),
    ("if-range", ""),
    ("if-unmodified-since", ""),
    ("last-modified", ""),
    ("link", ""),
    ("location", ""),
    ("max-forwards", ""),
    ("proxy-authenticate", ""),
    ("proxy-authorization", ""),
    ("range", ""),
    ("referer", ""),
    ("refresh", ""),
    ("retry-after", ""),
    ("server", ""),
    ("set-cookie", ""),
    ("strict-transport-security", ""),
    ("transfer-encoding", ""),
    ("user-agent", ""),
    ("vary", ""),
    ("via", ""),
    ("www-authenticate", ""),
];

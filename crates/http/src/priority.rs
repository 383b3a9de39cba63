//! The priority of a response (RFC 9218).

use crate::Fields;
use manyshake_quic_proto::Rank;
use sfv::{Dictionary, ListEntry, Parser};

/// A longer field is ignored. It could take long to parse, and a few bytes of HPACK can stand for it.
pub(crate) const MAX_PRIORITY_LEN: usize = 124;

/// Section 4. A parameter that is left out, or is not valid, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    urgency: Option<u8>,
    incremental: Option<bool>,
}

impl Priority {
    /// From the `priority` header.
    pub(crate) fn of(fields: &Fields) -> Self {
        fields
            .joined("priority", ",")
            .filter(|text| text.len() <= MAX_PRIORITY_LEN)
            .map_or(Self::default(), |text| Self::parse(&text))
    }

    /// From the value of that header, or of a PRIORITY_UPDATE.
    pub fn parse(text: &[u8]) -> Self {
        let dictionary: Dictionary = Parser::new(text).parse().unwrap_or_default();
        let item = |key: &str| match dictionary.get(key)? {
            ListEntry::Item(item) => Some(&item.bare_item),
            ListEntry::InnerList(_) => None,
        };
        let urgency = item("u").and_then(|item| u8::try_from(i64::from(item.as_integer()?)).ok());
        Self {
            urgency: urgency.filter(|&urgency| urgency <= 7),
            incremental: item("i").and_then(|item| item.as_boolean()),
        }
    }

    /// A server's parameters override the client's, one by one (section 8).
    pub fn over(self, client: Self) -> Self {
        Self {
            urgency: self.urgency.or(client.urgency),
            incremental: self.incremental.or(client.incremental),
        }
    }

    /// 0 is the most urgent, and 7 the least.
    pub fn urgency(self) -> u8 {
        self.urgency.unwrap_or(3)
    }

    /// Whether the client can use the response before it is whole.
    pub fn is_incremental(self) -> bool {
        self.incremental.unwrap_or(false)
    }
}

/// All that has been said of one response.
#[derive(Default)]
pub(crate) struct StreamPriority {
    pub(crate) by_header: Priority,
    /// It replaces the header, even if it came first (section 7).
    pub(crate) by_update: Option<Priority>,
    pub(crate) by_server: Priority,
}

impl StreamPriority {
    /// The first urgency is left to HTTP/3's control stream.
    pub(crate) fn rank(&self) -> Rank {
        let priority = (self.by_server).over(self.by_update.unwrap_or(self.by_header));
        Rank {
            urgency: priority.urgency() + 1,
            is_incremental: priority.is_incremental(),
        }
    }
}

/// Updates for streams that have not been opened yet.
#[derive(Default)]
pub(crate) struct PendingUpdates(Vec<(u64, Priority)>);

impl PendingUpdates {
    /// Returns whether there was room, with at most `limit` streams.
    pub(crate) fn insert(&mut self, id: u64, priority: Priority, limit: u32) -> bool {
        self.0.retain(|&(stream, _)| stream != id);
        let has_room = self.0.len() < limit as usize;
        self.0.extend(has_room.then_some((id, priority)));
        has_room
    }

    /// Stream `id` has been opened, so no earlier one can be.
    pub(crate) fn open(&mut self, id: u64) -> StreamPriority {
        let due = self.0.extract_if(.., |&mut (stream, _)| stream <= id);
        StreamPriority {
            by_update: due.filter(|it| it.0 == id).last().map(|it| it.1),
            ..StreamPriority::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Priority {
        Priority::parse(text.as_bytes())
    }

    #[test]
    fn what_is_not_valid_is_ignored() {
        for (text, expected) in [
            ("u=0, i", (0, true)),
            ("i=?0, u=7;x=1, other=(1 2)", (7, false)),
            ("u=1, u=5", (5, false)),
            ("u=8, i", (3, true)),
            ("u=-1, i=1", (3, false)),
            ("u=1,, i", (3, false)),
        ] {
            assert_eq!(
                (read(text).urgency(), read(text).is_incremental()),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_long_header_is_ignored() {
        let mut fields = Fields::default();
        fields.push("priority", "u=1");
        assert_eq!(Priority::of(&fields).urgency(), 1);
        fields.push("priority", "a".repeat(MAX_PRIORITY_LEN));
        assert_eq!(Priority::of(&fields), Priority::default());
    }

    #[test]
    fn a_server_overrides_only_what_it_names() {
        assert_eq!(read("u=1").over(read("u=5, i")), read("u=1, i"));
    }
}

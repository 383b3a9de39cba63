//! The priority of a response (RFC 9218).

use crate::{Fields, Request, Response};
use manyshake_quic_proto::Rank;
use sfv::{Dictionary, ListEntry, Parser};

/// A longer field is ignored. It could take long to parse, and a few bytes of HPACK can stand for it.
pub(crate) const MAX_PRIORITY_LEN: usize = 124;

/// A response beyond this length does not hold up requests that come after it has begun, whatever
/// their urgency. A browser asks for a download as urgently as for a page.
const BULK_LEN: u32 = 2 << 20;

/// Section 4. A parameter that is left out, or is not valid, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    urgency: Option<u8>,
    incremental: Option<bool>,
}

impl Priority {
    const INCREMENTAL: Self = Self {
        urgency: None,
        incremental: Some(true),
    };

    /// From the `priority` header, if there is one.
    fn of(fields: &Fields) -> Option<Self> {
        let text = fields.joined("priority", ",")?;
        Some(Self::parse(if text.len() <= MAX_PRIORITY_LEN {
            &text
        } else {
            b""
        }))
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

/// All that is known of one response's priority.
#[derive(Default)]
pub(crate) struct StreamPriority {
    by_header: Priority,
    /// It replaces the header, even if it came first (section 7).
    by_update: Option<Priority>,
    by_server: Priority,
    is_bulk: bool,
    /// Its announced length, or else what it has had so far.
    len: u32,
    has_length: bool,
    /// The connection's count of requests when it began.
    began_at: u32,
}

impl StreamPriority {
    /// The first urgency is left to HTTP/3's control stream.
    pub(crate) fn rank(&self) -> Rank {
        let priority = (self.by_server).over(self.by_update.unwrap_or(self.by_header));
        Rank {
            is_bulk: self.is_bulk,
            urgency: priority.urgency() + 1,
            is_incremental: priority.is_incremental(),
        }
    }

    /// A request has come since the response began. Returns whether that changes its rank.
    pub(crate) fn overtake(&mut self) -> bool {
        self.len > BULK_LEN && !std::mem::replace(&mut self.is_bulk, true)
    }
}

/// What the priorities of a connection's streams depend on.
#[derive(Default)]
pub(crate) struct ConnectionPriorities {
    /// Updates for streams that have not been opened yet.
    pending: Vec<(u64, Priority)>,
    requests: u32,
    /// The client has sent a priority. One that never does cannot say what it needs first, so its
    /// responses are interleaved.
    has_signalled: bool,
    /// Some response will be bulk once another request comes.
    has_long_response: bool,
}

impl ConnectionPriorities {
    /// Stream `id` has been opened, so no earlier one can be.
    pub(crate) fn open(&mut self, id: u64) -> StreamPriority {
        self.requests = self.requests.wrapping_add(1);
        let due = self.pending.extract_if(.., |&mut (stream, _)| stream <= id);
        StreamPriority {
            by_update: due.filter(|it| it.0 == id).last().map(|it| it.1),
            ..StreamPriority::default()
        }
    }

    /// Whether a new request must [overtake](StreamPriority::overtake) the open streams.
    pub(crate) fn take_long_response(&mut self) -> bool {
        std::mem::take(&mut self.has_long_response)
    }

    pub(crate) fn on_request(&mut self, stream: &mut StreamPriority, request: &Request) {
        let header = Priority::of(&request.fields);
        self.has_signalled |= header.is_some();
        // A tunnel has no end to wait for (section 11).
        stream.by_header = match self.has_signalled && request.upgrade.is_none() {
            true => header.unwrap_or_default(),
            false => Priority::INCREMENTAL.over(header.unwrap_or_default()),
        };
    }

    pub(crate) fn on_update(&mut self, stream: &mut StreamPriority, priority: Priority) {
        (self.has_signalled, stream.by_update) = (true, Some(priority));
    }

    /// For a stream that is not open yet. Returns whether there was room, with at most `limit`.
    pub(crate) fn on_early_update(&mut self, id: u64, priority: Priority, limit: u32) -> bool {
        self.has_signalled = true;
        self.pending.retain(|&(stream, _)| stream != id);
        let has_room = self.pending.len() < limit as usize;
        self.pending.extend(has_room.then_some((id, priority)));
        has_room
    }

    /// For the final response.
    pub(crate) fn on_response(&mut self, stream: &mut StreamPriority, response: &Response) {
        stream.by_server = Priority::of(&response.fields).unwrap_or_default();
        stream.began_at = self.requests;
        if let Some(len) = response.length {
            self.on_data(stream, usize::try_from(len).unwrap_or(usize::MAX));
            stream.has_length = true;
        }
    }

    /// The response has `len` more bytes.
    pub(crate) fn on_data(&mut self, stream: &mut StreamPriority, len: usize) {
        if stream.has_length || stream.is_bulk {
            return;
        }
        stream.len = (stream.len).saturating_add(len.try_into().unwrap_or(u32::MAX));
        self.has_long_response |= stream.len > BULK_LEN;
        stream.is_bulk = stream.len > BULK_LEN && stream.began_at != self.requests;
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
        assert_eq!(Priority::of(&fields).unwrap().urgency(), 1);
        fields.push("priority", "a".repeat(MAX_PRIORITY_LEN));
        assert_eq!(Priority::of(&fields), Some(Priority::default()));
    }

    #[test]
    fn a_server_overrides_only_what_it_names() {
        assert_eq!(read("u=1").over(read("u=5, i")), read("u=1, i"));
    }
}

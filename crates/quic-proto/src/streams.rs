//! A connection's streams and their flow control (RFC 9000, sections 2 to 4), as the application
//! sees them. A call for a stream that has ended does nothing.

mod arrivals;
mod departures;
mod incoming;
mod outgoing;
mod table;
mod window;

pub(crate) use departures::{FullFrames, Notice};

use crate::parameters::Parameters;
use crate::{Chunk, Limits};
use bytes::Bytes;
use incoming::Incoming;
use outgoing::Outgoing;
use std::collections::VecDeque;
use table::{incoming, outgoing};
use window::Window;

/// A stream's number, whose low bits say who opened it and which way it goes (section 2.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64);

impl StreamId {
    /// Its place among the streams of its kind.
    pub fn index(self) -> u64 {
        self.0 >> 2
    }

    /// Which way it goes.
    pub fn direction(self) -> Direction {
        match self.0 & 2 {
            0 => Direction::TwoWay,
            _ => Direction::OneWay,
        }
    }

    fn is_ours(self) -> bool {
        self.0 & 1 != 0
    }

    fn of_client(direction: Direction, index: u64) -> Self {
        Self(index << 2 | (direction as u64) << 1)
    }
}

/// Whether both ends send on a stream, or only the one that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Direction {
    TwoWay,
    OneWay,
}

/// What a stream has for its reader.
#[derive(Debug, PartialEq, Eq)]
pub enum Next<T> {
    /// Its next part.
    Item(T),
    /// Nothing yet. An [`Event::Readable`] will follow.
    Blocked,
    /// All has been read.
    End,
    /// It was cut short.
    Reset,
}

/// A change that the application has waited for, or must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A read is no longer blocked.
    Readable(StreamId),
    /// As little is unsent as [`Streams::watch`] asked for.
    Drained(StreamId),
    /// The client wants no more of it, and it must be [reset](Streams::reset).
    Stopped(StreamId),
}

/// All streams of one connection.
pub struct Streams {
    /// In order.
    open: Vec<(StreamId, Box<Stream>)>,
    events: VecDeque<Event>,

    /// How many streams the client may open, for each [`Direction`].
    counts: [Window; 2],
    accepted: [u64; 2],
    /// How many bytes it may send on them together.
    window: Window,
    stream_window: u32,

    /// The client's limits. It raises `max_data` and `one_way_streams` as it goes.
    peer: PeerLimits,
    own_one_way_streams: u64,
    /// The bytes of all streams that have been sent at least once.
    sent: u64,
    /// The part of those that must still be kept.
    held: u64,
    /// The part that has been acknowledged, with no gap before it.
    acknowledged: u64,
    /// The streams that have new bytes to send and the window for some, by rank.
    line: VecDeque<(u32, StreamId)>,
    /// What the first in line has sent in its turn.
    turn: usize,
    wants_refill: bool,
    /// The streams that may have something to send that needs no window: lost bytes, or an end.
    repairs: VecDeque<StreamId>,
    /// None stands in it twice.
    notices: VecDeque<Notice>,
}

#[derive(Default)]
struct PeerLimits {
    max_data: u64,
    two_way_window: u64,
    one_way_window: u64,
    one_way_streams: u64,
}

/// It is dropped when neither half is left.
struct Stream {
    incoming: Option<Incoming>,
    outgoing: Option<Outgoing>,
}

impl Streams {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            open: Vec::new(),
            events: VecDeque::new(),
            counts: [limits.two_way_streams, limits.one_way_streams].map(Window::new),
            accepted: [0; 2],
            window: Window::new(limits.connection_window),
            stream_window: limits.stream_window,
            peer: PeerLimits::default(),
            own_one_way_streams: 0,
            sent: 0,
            held: 0,
            acknowledged: 0,
            line: VecDeque::new(),
            turn: 0,
            wants_refill: false,
            repairs: VecDeque::new(),
            notices: VecDeque::new(),
        }
    }

    /// It comes before any stream is opened.
    pub(crate) fn set_peer_limits(&mut self, parameters: &Parameters) {
        self.peer = PeerLimits {
            max_data: parameters.max_data,
            two_way_window: parameters.two_way_window,
            one_way_window: parameters.one_way_window,
            one_way_streams: parameters.one_way_streams,
        };
    }

    /// The next event. A stream has at most one of each kind waiting.
    pub fn poll(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Whether [`Self::poll`] has something.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// The next stream that the client has opened.
    pub fn accept(&mut self, direction: Direction) -> Option<StreamId> {
        let index = self.accepted[direction as usize];
        (index < self.counts[direction as usize].used).then(|| {
            self.accepted[direction as usize] += 1;
            StreamId::of_client(direction, index)
        })
    }

    /// Opens a stream to the client, if it allows another.
    pub fn open_one_way(&mut self) -> Option<StreamId> {
        (self.own_one_way_streams < self.peer.one_way_streams).then(|| {
            let id = StreamId(self.own_one_way_streams << 2 | 0b11);
            self.own_one_way_streams += 1;
            self.insert(id, None, Some(Outgoing::new(self.peer.one_way_window)));
            id
        })
    }

    /// Up to `most` bytes, which the client may then replace. After its end, a stream seems reset.
    pub fn read(&mut self, id: StreamId, most: usize) -> Next<Bytes> {
        let next = self.change_incoming(id, |incoming| incoming.read(most));
        next.unwrap_or(Next::Reset)
    }

    /// Drops what has come and what will, and asks the client to send no more.
    pub fn stop(&mut self, id: StreamId, code: u32) {
        if self.change_incoming(id, |incoming| incoming.stop(code)) == Some(true) {
            self.notify(Notice::Stop(id));
        }
    }

    /// Queues `chunk`, however much is queued: the caller bounds that with [`Self::unsent`].
    pub fn write(&mut self, id: StreamId, chunk: Chunk) {
        self.change_outgoing(id, |outgoing| outgoing.write(chunk));
    }

    /// The stream ends with what is queued.
    pub fn finish(&mut self, id: StreamId) {
        self.change_outgoing(id, Outgoing::finish);
    }

    /// Drops what is queued or unacknowledged, and tells the client that it is cut short.
    pub fn reset(&mut self, id: StreamId, code: u32) {
        if self.change_outgoing(id, |outgoing| outgoing.reset(code)) == Some(true) {
            self.line.retain(|&(_, it)| it != id);
            self.notify(Notice::Reset(id));
        }
    }

    /// The lowest rank is sent first, and equals take turns. A new stream has 0.
    pub fn set_rank(&mut self, id: StreamId, rank: u32) {
        if let Some(outgoing) = outgoing(&mut self.open, id).filter(|it| it.rank != rank) {
            outgoing.rank = rank;
            if outgoing.is_in_line {
                self.line.retain(|&(_, it)| it != id);
                departures::join(&mut self.line, rank, id);
            }
        }
    }

    /// The bytes that are queued, and have never been sent.
    pub fn unsent(&mut self, id: StreamId) -> u64 {
        outgoing(&mut self.open, id).map_or(0, |outgoing| outgoing.outbox.unsent())
    }

    /// Asks for an [`Event::Drained`] once sending leaves no more than `level` bytes unsent. If the
    /// stream then runs dry, the batch ends, so that it can be refilled before others get a turn.
    pub fn watch(&mut self, id: StreamId, level: u64) {
        if let Some(outgoing) = outgoing(&mut self.open, id) {
            outgoing.watched_level = Some(level);
        }
    }

    /// Whether there has been an [`Event::Stopped`].
    pub fn is_stopped(&mut self, id: StreamId) -> bool {
        outgoing(&mut self.open, id).is_some_and(|outgoing| outgoing.is_stopped)
    }

    /// Whether some two-way stream has yet to be ended by us, or that to be acknowledged.
    pub fn is_answering(&self) -> bool {
        let mut two_way = self.open.iter().filter(|(id, _)| !id.is_ours());
        two_way.any(|(_, stream)| stream.outgoing.is_some())
    }

    /// The two-way streams that are open, or still hold bytes that we have written.
    pub fn two_way_count(&self) -> usize {
        let count = &self.counts[Direction::TwoWay as usize];
        (count.used - count.freed) as usize
    }

    /// How much more the client's window allows on a stream, beyond what is queued.
    pub(crate) fn room(&mut self, id: StreamId) -> u64 {
        outgoing(&mut self.open, id).map_or(0, |it| it.limit.saturating_sub(it.outbox.end))
    }

    /// The bytes of all streams that have been sent so far, without repeats.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// It grows whenever the client takes some of any stream.
    pub fn progress(&self) -> u64 {
        self.acknowledged
    }

    /// Frees the room that busier times have left.
    pub(crate) fn trim(&mut self) {
        self.open.shrink_to_fit();
        self.events.shrink_to_fit();
        self.line.shrink_to_fit();
        self.repairs.shrink_to_fit();
        self.notices.shrink_to_fit();
        let sending = self
            .open
            .iter_mut()
            .filter_map(|(_, it)| it.outgoing.as_mut());
        sending.for_each(|outgoing| outgoing.outbox.trim());
    }
}

//! A connection's streams and their flow control (RFC 9000, sections 2 to 4), as the application
//! sees them. A call for a stream that has ended does nothing.

mod autotune;
mod flow_control;
mod on_frame;
mod recv_stream;
mod send_stream;
mod table;
mod transmit;

use crate::recovery::ControlFrame;
use crate::scheduler::{Rank, Scheduler};
use crate::transport_parameters::TransportParameters;
use crate::{Chunk, Dir, StreamId, StreamLimits};
use autotune::Autotuner;
use bytes::Bytes;
use flow_control::FlowControl;
use recv_stream::RecvStream;
use send_stream::SendStream;
use std::collections::VecDeque;
use std::time::Instant;
use table::{find_recv, find_send};

/// What a stream has for its reader.
#[derive(Debug, PartialEq, Eq)]
pub enum StreamRead<T> {
    /// Its next part.
    Item(T),
    /// Nothing yet. A [`StreamEvent::Readable`] will follow.
    Blocked,
    /// All has been read.
    End,
    /// It was cut short.
    Reset,
}

/// A change that the application has waited for, or must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamEvent {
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
    open: Vec<(StreamId, Box<StreamHalves>)>,
    events: VecDeque<StreamEvent>,

    /// How many streams the client may open, for each [`Dir`].
    counts: [FlowControl; 2],
    accepted: [u64; 2],
    /// How many bytes it may send on them together.
    window: FlowControl,
    tuner: Autotuner,

    /// The client's limits. It raises `max_data` and `uni_streams` as it goes.
    peer: PeerLimits,
    /// Whether it has been told that those two hold us back.
    is_data_blocked: bool,
    is_streams_blocked: bool,
    local_uni_streams: u64,
    /// The bytes of all streams that have been sent at least once.
    sent: u64,
    /// The part of those that must still be kept.
    held: u64,
    /// The part that has been acknowledged, with no gap before it.
    acknowledged: u64,
    scheduler: Scheduler,
    wants_refill: bool,
    is_at_rest: bool,
    /// The streams that may have something to send that needs no window: lost bytes, or an end.
    retransmits: VecDeque<StreamId>,
    /// None stands in it twice.
    controls: VecDeque<ControlFrame>,
}

#[derive(Default)]
struct PeerLimits {
    max_data: u64,
    bidi_window: u64,
    uni_window: u64,
    uni_streams: u64,
}

/// It is dropped when neither half is left.
struct StreamHalves {
    recv: Option<RecvStream>,
    send: Option<SendStream>,
}

impl Streams {
    pub(crate) fn new(limits: &StreamLimits, now: Instant) -> Self {
        Self {
            open: Vec::new(),
            events: VecDeque::new(),
            counts: [limits.bidi_streams, limits.uni_streams].map(FlowControl::new),
            accepted: [0; 2],
            window: FlowControl::new(limits.connection_window),
            tuner: Autotuner::new(limits, now),
            peer: PeerLimits::default(),
            is_data_blocked: false,
            is_streams_blocked: false,
            local_uni_streams: 0,
            sent: 0,
            held: 0,
            acknowledged: 0,
            scheduler: Scheduler::default(),
            wants_refill: false,
            is_at_rest: false,
            retransmits: VecDeque::new(),
            controls: VecDeque::new(),
        }
    }

    /// It comes before any stream is opened.
    pub(crate) fn set_peer_limits(&mut self, parameters: &TransportParameters) {
        self.is_streams_blocked = false;
        self.peer = PeerLimits {
            max_data: parameters.max_data,
            bidi_window: parameters.bidi_window,
            uni_window: parameters.uni_window,
            uni_streams: parameters.uni_streams,
        };
    }

    /// The next event. A stream has at most one of each kind waiting.
    pub fn poll(&mut self) -> Option<StreamEvent> {
        self.events.pop_front()
    }

    /// Whether [`Self::poll`] has something.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// The next stream that the client has opened.
    pub fn accept(&mut self, direction: Dir) -> Option<StreamId> {
        let index = self.accepted[direction as usize];
        (index < self.counts[direction as usize].used).then(|| {
            self.accepted[direction as usize] += 1;
            StreamId::of_client(direction, index)
        })
    }

    /// The first stream that [`Self::open_uni`] has opened.
    pub fn first_uni(&self) -> Option<StreamId> {
        (self.local_uni_streams > 0).then_some(StreamId(0b11))
    }

    /// Opens a stream to the client, if it allows another. That can be as soon as its hello is read,
    /// and what is written then leaves with our first flight, to a client that is not authenticated.
    pub fn open_uni(&mut self) -> Option<StreamId> {
        if self.local_uni_streams == self.peer.uni_streams {
            if !std::mem::replace(&mut self.is_streams_blocked, true) {
                self.queue_control(ControlFrame::StreamsBlocked);
            }
            return None;
        }
        let id = StreamId(self.local_uni_streams << 2 | 0b11);
        self.local_uni_streams += 1;
        self.insert(id, None, Some(SendStream::new(self.peer.uni_window)));
        Some(id)
    }

    /// Up to `most` bytes, which the client may then replace. After its end, a stream seems reset.
    pub fn read(&mut self, id: StreamId, most: usize) -> StreamRead<Bytes> {
        let round = self.tuner.round;
        let next = self.change_recv(id, |recv| recv.read(most, round));
        if let Some(StreamRead::Item(bytes)) = &next {
            self.tuner.meter.add(round, 0, bytes.len());
        }
        next.unwrap_or(StreamRead::Reset)
    }

    /// Drops what has come and what will, and asks the client to send no more.
    pub fn stop(&mut self, id: StreamId, code: u32) {
        if self.change_recv(id, |recv| recv.stop(code)) == Some(true) {
            self.queue_control(ControlFrame::StopSending(id));
        }
    }

    /// Queues `chunk`, however much is queued: the caller bounds that with [`Self::unsent`].
    pub fn write(&mut self, id: StreamId, chunk: Chunk) {
        self.change_send(id, |send| send.write(chunk));
    }

    /// The stream ends with what is queued.
    pub fn finish(&mut self, id: StreamId) {
        self.change_send(id, SendStream::finish);
    }

    /// Drops what is queued or unacknowledged, and tells the client that it is cut short.
    pub fn reset(&mut self, id: StreamId, code: u32) {
        if self.change_send(id, |send| send.reset(code)) == Some(true) {
            self.scheduler.remove(id.0);
            self.queue_control(ControlFrame::ResetStream(id));
        }
    }

    /// A new stream has the first rank.
    pub fn set_rank(&mut self, id: StreamId, rank: Rank) {
        if let Some(send) = find_send(&mut self.open, id).filter(|it| it.rank != rank) {
            send.rank = rank;
            if send.is_scheduled {
                self.scheduler.remove(id.0);
                self.scheduler.push(rank, id.0);
            }
        }
    }

    /// The bytes that are queued, and have never been sent.
    pub fn unsent(&mut self, id: StreamId) -> u64 {
        find_send(&mut self.open, id).map_or(0, |send| send.buffer.unsent())
    }

    /// Asks for a [`StreamEvent::Drained`] once sending leaves no more than `level` bytes unsent. If the
    /// stream then runs dry, the batch ends, so that it can be refilled before others get a turn.
    pub fn watch(&mut self, id: StreamId, level: u64) {
        if let Some(send) = find_send(&mut self.open, id) {
            send.watched_level = Some(level);
        }
    }

    /// Whether its end, or its reset, has yet to be sent or acknowledged.
    pub fn is_sending(&mut self, id: StreamId) -> bool {
        find_send(&mut self.open, id).is_some()
    }

    /// Whether there has been a [`StreamEvent::Stopped`].
    pub fn is_stopped(&mut self, id: StreamId) -> bool {
        find_send(&mut self.open, id).is_some_and(|send| send.is_stopped)
    }

    /// Whether some bidirectional stream has yet to be ended by us, or that to be acknowledged.
    pub fn is_answering(&self) -> bool {
        let mut bidi = self.open.iter().filter(|(id, _)| !id.is_ours());
        bidi.any(|(_, stream)| stream.send.is_some())
    }

    /// The bidirectional streams that are open, or still hold bytes that we have written.
    pub fn bidi_count(&self) -> usize {
        let count = &self.counts[Dir::Bi as usize];
        (count.used - count.freed) as usize
    }

    /// How much more the client's window allows on a stream, beyond what is queued.
    pub(crate) fn room(&mut self, id: StreamId) -> u64 {
        find_send(&mut self.open, id).map_or(0, |it| it.limit.saturating_sub(it.buffer.end))
    }

    /// The bytes of all streams that have been sent so far, without repeats.
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// It grows whenever the client takes some of any stream.
    pub fn progress(&self) -> u64 {
        self.acknowledged
    }

    /// Whether a timeout has found nothing to do, and no stream has been opened since. The
    /// application may then free its own spare room.
    pub fn is_at_rest(&self) -> bool {
        self.is_at_rest
    }

    /// Frees the room that busier times have left.
    pub(crate) fn trim(&mut self) {
        self.is_at_rest = true;
        self.open.shrink_to_fit();
        self.events.shrink_to_fit();
        self.scheduler.trim();
        self.retransmits.shrink_to_fit();
        self.controls.shrink_to_fit();
        let sending = self.open.iter_mut().filter_map(|(_, it)| it.send.as_mut());
        sending.for_each(|send| send.buffer.trim());
    }
}

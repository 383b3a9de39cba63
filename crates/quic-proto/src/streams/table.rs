//! Finds a stream, and keeps the connection's accounts and queues in step with each change to it.

use super::incoming::Incoming;
use super::outgoing::Outgoing;
use super::{Event, Notice, Stream, StreamId, Streams, departures};

impl Streams {
    pub(super) fn insert(
        &mut self,
        id: StreamId,
        incoming: Option<Incoming>,
        outgoing: Option<Outgoing>,
    ) {
        let position = self.open.partition_point(|(it, _)| *it < id);
        self.open
            .insert(position, (id, Box::new(Stream { incoming, outgoing })));
    }

    /// Applies `change`, and then does what follows from it for the connection.
    pub(super) fn change_incoming<T>(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut Incoming) -> T,
    ) -> Option<T> {
        let position = position(&self.open, id)?;
        let half = &mut self.open[position].1.incoming;
        let incoming = half.as_mut()?;
        let freed_before = incoming.window.freed;
        let result = change(incoming);
        self.window.freed += incoming.window.freed - freed_before;
        if incoming.take_news() {
            self.events.push_back(Event::Readable(id));
        }
        if incoming.is_done() {
            *half = None;
            self.reap(position);
        } else if incoming.wants_more() {
            self.notify(Notice::StreamWindow(id));
        }
        if self.window.is_due() {
            self.notify(Notice::Window);
        }
        Some(result)
    }

    /// Likewise.
    #[inline]
    pub(super) fn change_outgoing<T>(
        &mut self,
        id: StreamId,
        change: impl FnOnce(&mut Outgoing) -> T,
    ) -> Option<T> {
        let position = position(&self.open, id)?;
        let half = &mut self.open[position].1.outgoing;
        let outgoing = half.as_mut()?;
        let held_before = outgoing.outbox.held();
        let result = change(outgoing);
        self.held = self.held + outgoing.outbox.held() - held_before;
        if !outgoing.is_in_line && outgoing.sendable() > 0 {
            outgoing.is_in_line = true;
            departures::join(&mut self.line, outgoing.rank, id);
        }
        if !outgoing.is_in_repair && outgoing.next_repair().is_some() {
            outgoing.is_in_repair = true;
            self.repairs.push_back(id);
        }
        if outgoing.is_done() {
            *half = None;
            self.reap(position);
        }
        Some(result)
    }

    fn reap(&mut self, position: usize) {
        let (id, stream) = &self.open[position];
        let id = *id;
        if stream.incoming.is_some() || stream.outgoing.is_some() {
            return;
        }
        self.open.remove(position);
        if !id.is_ours() {
            let count = &mut self.counts[id.direction() as usize];
            count.freed += 1;
            if count.is_due() {
                self.notify(Notice::Count(id.direction()));
            }
        }
    }

    pub(super) fn notify(&mut self, notice: Notice) {
        if !self.notices.contains(&notice) {
            self.notices.push_back(notice);
        }
    }
}

#[inline]
fn position(open: &[(StreamId, Box<Stream>)], id: StreamId) -> Option<usize> {
    open.binary_search_by_key(&id, |(id, _)| *id).ok()
}

#[inline]
pub(super) fn outgoing(
    open: &mut [(StreamId, Box<Stream>)],
    id: StreamId,
) -> Option<&mut Outgoing> {
    open[position(open, id)?].1.outgoing.as_mut()
}

pub(super) fn incoming(
    open: &mut [(StreamId, Box<Stream>)],
    id: StreamId,
) -> Option<&mut Incoming> {
    open[position(open, id)?].1.incoming.as_mut()
}
